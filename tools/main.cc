// The command line. Only this file includes CLI11, which is slow to compile.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

#include "tools/quantity.h"
#include "tools/run/launch.h"

namespace regloo::tools {

namespace {

using Words = std::vector<std::string>;

constexpr int kUsageStatus = 2;
constexpr int kMaxLocalRanks = 4096;

// Adds an option whose value goes through `parse`, which throws to reject it.
template <typename Value, typename Parse>
CLI::Option* addParsed(CLI::App& app, const std::string& names, Value& value, Parse parse,
                       const std::string& help) {
  const auto store = [names, &value, parse](const std::string& text) {
    try {
      value = parse(text);
    } catch (const std::exception& error) {
      throw CLI::ValidationError(names.substr(names.find("--")), error.what());
    }
  };
  return app.add_option_function<std::string>(names, store, help);
}

CLI::App* addRun(CLI::App& app, LaunchOptions& options) {
  CLI::App* run = app.add_subcommand("run", "Start the ranks of a program on this machine");
  run->prefix_command();
  run->add_option("-n,--ranks", options.ranks, "Number of ranks")
      ->required()
      ->check(CLI::Range(1, kMaxLocalRanks));
  run->add_flag("--bind", options.bind, "Pin the ranks to the allowed cores in turn");
  run->add_flag_callback(
      "--no-labels", [&options] { options.labels = false; }, "Pass output through untouched");
  addParsed(*run, "--grace", options.grace, parseDuration, "From SIGTERM to SIGKILL (3s)")
      ->type_name("TIME");
  run->footer(
      "The command follows the options:\n"
      "  regloo run -n 4 -- ./train --epochs 3\n\n"
      "Each rank gets RANK, WORLD_SIZE, LOCAL_RANK, LOCAL_WORLD_SIZE and REGLOO_STORE, which is\n"
      "all that gloo::connect() needs. When a rank fails, or on Ctrl-C, every rank is stopped\n"
      "with its children. The exit status is the first bad one: 128 + N for signal N, and 127\n"
      "for a missing command.");
  return run;
}

// `unparsed` starts at the first word that was not an option, and `tail` at the first "--".
Words commandOf(Words unparsed, const Words& tail) {
  if (!unparsed.empty() && unparsed.front().starts_with('-')) {
    throw CLI::ExtrasError({unparsed.front()});
  }
  const bool tailIsCommand = unparsed.empty() && !tail.empty();
  unparsed.insert(unparsed.end(), tail.begin() + (tailIsCommand ? 1 : 0), tail.end());
  if (unparsed.empty()) {
    throw CLI::RequiredError("A command, as in 'regloo run -n 2 -- ./program',");
  }
  return unparsed;
}

int dispatch(const Words& arguments) {
  CLI::App app("Launch and measure programs that use the regloo collective library.", "regloo");
  app.set_version_flag("--version", "regloo " REGLOO_VERSION);
  app.require_subcommand(0, 1);
  LaunchOptions launchOptions;
  CLI::App* run = addRun(app, launchOptions);

  try {
    // CLI11 never sees the user's command, as it would take "[a,b]" for a list.
    const auto tail = std::find(arguments.begin(), arguments.end(), "--");
    app.parse(Words(std::make_reverse_iterator(tail), arguments.rend()));
    if (run->parsed()) {
      launchOptions.command = commandOf(run->remaining(), Words(tail, arguments.end()));
      return launch(launchOptions);
    }
    std::cerr << app.help();
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    std::cerr << "regloo: " << error.what() << "\nSee 'regloo "
              << (chosen.empty() ? "" : chosen.front()->get_name() + " ") << "--help'.\n";
  }
  return kUsageStatus;
}

}  // namespace

}  // namespace regloo::tools

int main(int argc, char** argv) {
  try {
    return regloo::tools::dispatch({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "regloo: " << error.what() << "\n";
    return EXIT_FAILURE;
  }
}
