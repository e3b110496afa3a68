#pragma once

#include "tools/cli/options.h"
#include "tools/quantity.h"
#include "tools/run/launch.h"

namespace regloo::tools {

class RunCommand {
 public:
  explicit RunCommand(CLI::App& parent)
      : app_(*parent.add_subcommand("run", "Start the ranks of a program on this machine")) {
    app_.prefix_command();
    app_.add_option("-n,--ranks", options_.ranks, "Number of ranks")
        ->required()
        ->check(CLI::Range(1, kMaxLocalRanks));
    app_.add_flag("--bind", options_.bind, "Pin the ranks to the allowed cores in turn");
    app_.add_flag("--keep-going", options_.keepGoing, "Let the other ranks go on when one fails");
    app_.add_option("--restart", options_.restarts,
                    "Start failed ranks again as newcomers, this many times in all (0)")
        ->check(atLeast(0).description(""));
    app_.add_flag_callback(
        "--no-labels", [this] { options_.labels = false; }, "Pass output through untouched");
    addParsed(app_, "--grace", "TIME", options_.grace, parseSeconds,
              "From SIGTERM to SIGKILL (3s)");
    app_.footer("The command follows the options:\n  regloo run -n 4 -- ./train --epochs 3\n\n" +
                wrap("Each rank gets RANK, WORLD_SIZE, LOCAL_RANK, LOCAL_WORLD_SIZE and "
                     "REGLOO_STORE, which is all that gloo::connect() needs. SIGUSR1 and SIGUSR2 "
                     "are passed on. When a rank fails, or "
                     "on Ctrl-C, every rank is stopped with its children. The exit status is the "
                     "first bad one: 128 + N for signal N, and 127 for a missing command."));
  }

  bool chosen() const { return app_.parsed(); }

  // `tail` is the arguments from the first "--" on.
  int execute(const Words& tail) {
    Words& command = options_.command;
    command = app_.remaining();  // From the first word that is not an option.
    if (!command.empty() && command.front().starts_with('-')) {
      throw CLI::ExtrasError({command.front()});
    }
    const bool tailIsCommand = command.empty() && !tail.empty();
    command.insert(command.end(), tail.begin() + (tailIsCommand ? 1 : 0), tail.end());
    if (command.empty()) {
      throw CLI::RequiredError("A command, as in 'regloo run -n 2 -- ./program',");
    }
    return launch(options_);
  }

 private:
  CLI::App& app_;
  LaunchOptions options_;
};

}  // namespace regloo::tools
