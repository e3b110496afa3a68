#pragma once

#include <CLI/CLI.hpp>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

namespace regloo::tools {

using Words = std::vector<std::string>;

inline constexpr int kMaxLocalRanks = 4096;

// Adds an option whose value goes through `parse`, which throws to reject it.
template <typename Value, typename Parse>
CLI::Option* addParsed(CLI::App& app, const std::string& names, const std::string& typeName,
                       Value& value, const Parse& parse, const std::string& help) {
  const auto store = [names, &value, parse = std::decay_t<Parse>(parse)](const std::string& text) {
    try {
      value = parse(text);
    } catch (const std::exception& error) {
      throw CLI::ValidationError(names.substr(names.find("--")), error.what());
    }
  };
  return app.add_option_function<std::string>(names, store, help)->type_name(typeName);
}

inline CLI::Range atLeast(int least) {
  return {least, std::numeric_limits<int>::max()};
}

// CLI11 would take 010 for 8.
inline void readIntegersAsDecimal(CLI::App& app) {
  const auto withoutLeadingZeros = [](const std::string& text) {
    return text.empty() ? text
                        : text.substr(std::min(text.find_first_not_of('0'), text.size() - 1));
  };
  for (CLI::App* const command : app.get_subcommands({})) {
    for (CLI::Option* const option : command->get_options()) {
      if (const std::string type = option->get_type_name();
          type.starts_with("INT") || type.starts_with("UINT")) {
        option->transform(withoutLeadingZeros);
      }
    }
  }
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

}  // namespace regloo::tools
