#pragma once

#include <CLI/CLI.hpp>
#include <filesystem>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

#include "tools/run/launch.h"

namespace regloo::tools {

using Words = std::vector<std::string>;

inline constexpr int kMaxLocalRanks = 4096;
inline constexpr const char* kTransports = "auto, shm, tcp, tls, ibverbs or libfabric";

inline std::string longName(const std::string& names) {
  return names.substr(names.find("--"));
}

// Adds an option whose value goes through `parse`, which throws to reject it.
template <typename Value, typename Parse>
CLI::Option* addParsed(CLI::App& app, const std::string& names, const std::string& typeName,
                       Value& value, Parse parse, const std::string& help) {
  const auto store = [names, &value, parse](const std::string& text) {
    try {
      value = parse(text);
    } catch (const std::exception& error) {
      throw CLI::ValidationError(longName(names), error.what());
    }
  };
  return app.add_option_function<std::string>(names, store, help)->type_name(typeName);
}

inline CLI::Range atLeast(int least) {
  return {least, std::numeric_limits<int>::max()};
}

// Breaks a paragraph at spaces, for the help.
inline std::string wrap(std::string text) {
  constexpr size_t kWidth = 90;
  for (size_t start = 0; text.size() - start > kWidth;) {
    start = text.rfind(' ', start + kWidth);
    text[start++] = '\n';
  }
  return text;
}

inline std::string parseTransport(const std::string& text) {
  for (const char* name : {"auto", "shm", "tcp", "tls", "ibverbs", "libfabric"}) {
    if (text == name) {
      return text;
    }
  }
  throw std::invalid_argument("'" + text + "' is unknown; choose " + kTransports);
}

/// Starts ranks that run this same command line, with `--launched` added.
inline int relaunch(LaunchOptions options, const Words& arguments) {
  options.labels = false;
  options.command = {std::filesystem::read_symlink("/proc/self/exe")};
  options.command.insert(options.command.end(), arguments.begin(), arguments.end());
  options.command.emplace_back("--launched");
  return launch(options);
}

}  // namespace regloo::tools
