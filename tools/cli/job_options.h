#pragma once

// The options of the commands that are themselves the ranks of a job.

#include <filesystem>

#include "gloo/common/string.h"
#include "tools/cli/options.h"
#include "tools/names.h"
#include "tools/run/launch.h"

namespace regloo::tools {

/// With `--ranks`, a command starts ranks that run its own command line.
class OwnRanks {
 public:
  void addOptions(CLI::App& app) {
    ranks_ = app.add_option("-n,--ranks", options.ranks,
                            "Start this many here; otherwise join a launcher")
                 ->check(CLI::Range(1, kMaxLocalRanks));
    launched_ = app.add_flag("--launched")->group("");
  }

  bool areToStart() const { return ranks_->count() > 0 && launched_->count() == 0; }

  int start(const Words& arguments) {
    options.labels = false;
    options.command = {std::filesystem::read_symlink("/proc/self/exe")};
    options.command.insert(options.command.end(), arguments.begin(), arguments.end());
    options.command.emplace_back("--launched");
    return launch(options);
  }

  LaunchOptions options;

 private:
  const CLI::Option* ranks_ = nullptr;
  const CLI::Option* launched_ = nullptr;
};

inline void addTransportOption(CLI::App& app, std::string& transport) {
  const Words names{"auto", "shm", "tcp", "tls", "ibverbs", "libfabric"};
  const std::string allowed =
      gloo::MakeString(Words(names.begin(), names.end() - 1), ", ") + " or " + names.back();
  const auto parse = [names, allowed](const std::string& text) {
    try {
      return parseChoice(text, names);
    } catch (const std::invalid_argument&) {
      throw std::invalid_argument("'" + text + "' is unknown; choose " + allowed);
    }
  };
  addParsed(app, "-t,--transport", "NAME", transport, parse, allowed);
}

inline void addStoreOption(CLI::App& app, std::string& url) {
  app.add_option("--store", url, "Where the ranks meet, in the place of REGLOO_STORE")
      ->type_name("URL");
}

}  // namespace regloo::tools
