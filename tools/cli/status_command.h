#pragma once

#include <unistd.h>

#include <iostream>
#include <thread>

#include "tools/cli/options.h"
#include "tools/status/show.h"

namespace regloo::tools {

class StatusCommand {
 public:
  explicit StatusCommand(CLI::App& parent)
      : app_(*parent.add_subcommand("status", "Show what the ranks of your jobs are doing")) {
    app_.add_flag("--json", json_, "Print a line of JSON instead of text");
    app_.add_flag("--watch", watch_, "Ask again every 2 s, until interrupted");
    app_.footer(
        wrap("It finds your jobs that have a rank on this host, and asks all their ranks, on any "
             "host: which call each is in and for how long, who is being waited for, who is "
             "silent, each link's transport and rate, and which rank usually arrives last."));
  }

  bool chosen() const { return app_.parsed(); }

  int execute() const {
    constexpr std::chrono::seconds kInterval{2};
    for (;;) {
      const auto next = std::chrono::steady_clock::now() + kInterval;
      const std::vector<gloo::JobStatus> jobs = gloo::surveyJobs();
      if (watch_ && !json_) {
        std::cout << (::isatty(STDOUT_FILENO) != 0 ? "\033[H\033[2J" : "\n");
      }
      (json_ ? status::showJson : status::showText)(jobs, std::cout);
      if (!watch_ || !std::cout.flush()) {
        return 0;
      }
      std::this_thread::sleep_until(next);
    }
  }

 private:
  CLI::App& app_;
  bool json_ = false;
  bool watch_ = false;
};

}  // namespace regloo::tools
