// The command line. CLI11 is slow to compile, so the commands are headers that only this file
// includes.

#include <algorithm>
#include <iostream>
#include <stdexcept>

#include "gloo/common/string.h"
#include "tools/cli/bench_command.h"
#include "tools/cli/doctor_command.h"
#include "tools/cli/run_command.h"
#include "tools/cli/status_command.h"
#include "tools/cli/store_command.h"
#include "tools/names.h"
#include "tools/run/system.h"

namespace regloo::tools {

namespace {

constexpr int kUsageStatus = 2;

int complain(const CLI::App& app, const std::exception& error) {
  const auto chosen = app.get_subcommands();
  std::cerr << gloo::MakeString("regloo: ", error.what(), "\nSee 'regloo ",
                                chosen.empty() ? "" : chosen.front()->get_name() + " ",
                                "--help'.\n");
  return kUsageStatus;
}

int dispatch(const Words& arguments) {
  CLI::App app("Launch, measure and diagnose programs that use the regloo collective library.",
               "regloo");
  app.set_version_flag("--version", "regloo " REGLOO_VERSION);
  app.require_subcommand(0, 1);
  RunCommand run(app);
  BenchCommand bench(app);
  StoreCommand store(app);
  DoctorCommand doctor(app);
  StatusCommand status(app);
  readIntegersAsDecimal(app);

  // CLI11 never sees the command to run, as it would take "[a,b]" for a list.
  const auto separator = std::find(arguments.begin(), arguments.end(), "--");
  const Words tail(separator, arguments.end());
  Words reversed(std::make_reverse_iterator(separator), arguments.rend());
  if (!reversed.empty() && reversed.back() == "bench" && reversed.front() == "-h") {
    reversed.front() = "--help";  // With a value it is Gloo's flag for the Redis host.
  }

  try {
    app.parse(reversed);
    if (run.chosen()) {
      return run.execute(tail);
    }
    if (!tail.empty()) {
      throw CLI::ExtrasError(tail);
    }
    if (bench.chosen()) {
      return bench.execute(arguments);
    }
    if (store.chosen()) {
      return store.execute();
    }
    if (doctor.chosen()) {
      return doctor.execute(arguments);
    }
    if (status.chosen()) {
      return status.execute();
    }
    std::cerr << app.help();
    return kUsageStatus;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return complain(app, error);
  } catch (const std::invalid_argument& error) {
    return complain(app, error);
  }
}

}  // namespace

}  // namespace regloo::tools

int main(int argc, char** argv) {
  try {
    regloo::tools::fillStandardStreams();
    const int status = regloo::tools::dispatch(regloo::tools::respell({argv + 1, argv + argc}));
    if (!std::cout.flush()) {
      throw std::runtime_error("cannot write the output; is its disk full?");
    }
    return status;
  } catch (const std::exception& error) {
    std::cerr << gloo::MakeString("regloo: ", error.what(), "\n");  // Ranks may share the stream.
    return EXIT_FAILURE;
  }
}
