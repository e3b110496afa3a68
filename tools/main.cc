// The command line. Only this file includes CLI11, which is slow to compile.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>
#include <iostream>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

#include "gloo/common/string.h"
#include "gloo/config.h"
#include "tools/bench/bench.h"
#include "tools/quantity.h"
#include "tools/run/launch.h"
#include "tools/store/serve.h"

namespace regloo::tools {

namespace {

using Words = std::vector<std::string>;

constexpr int kUsageStatus = 2;
constexpr int kMaxLocalRanks = 4096;
constexpr int kMaxThreads = 1024;
constexpr int kMaxFactor = 1024;

std::string longName(const std::string& names) {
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

CLI::Range atLeast(int least) {
  return {least, std::numeric_limits<int>::max()};
}

// The value from `first` to `last` that `gloo::toString` spells as `text`.
template <typename Enum>
Enum parseName(const std::string& text, Enum first, Enum last) {
  Words names;
  for (int value = static_cast<int>(first); value <= static_cast<int>(last); value++) {
    names.emplace_back(gloo::toString(static_cast<Enum>(value)));
    if (names.back() == text) {
      return static_cast<Enum>(value);
    }
  }
  throw std::invalid_argument("'" + text + "' is not one of " + gloo::MakeString(names, ", "));
}

gloo::DataType parseType(const std::string& text) {
  return parseName(text, gloo::DataType::Bool, gloo::DataType::Float64);
}

gloo::Op parseOp(const std::string& text) {
  return parseName(text, gloo::Op::Sum, gloo::Op::BitXor);
}

std::string parseTransport(const std::string& text) {
  if (text == "auto" || text == "shm" || text == "tcp" || text == "tls") {
    return text;
  }
  const bool known = text == "ibverbs";
  throw std::invalid_argument("'" + text + (known ? "' is not in this build" : "' is unknown") +
                              "; the transports are auto, shm, tcp and tls");
}

// Breaks a paragraph at spaces, for the help.
std::string wrap(std::string text) {
  constexpr size_t kWidth = 90;
  for (size_t start = 0; text.size() - start > kWidth;) {
    start = text.rfind(' ', start + kWidth);
    text[start++] = '\n';
  }
  return text;
}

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
    app_.add_flag_callback(
        "--no-labels", [this] { options_.labels = false; }, "Pass output through untouched");
    addParsed(app_, "--grace", "TIME", options_.grace, parseDuration,
              "From SIGTERM to SIGKILL (3s)");
    app_.footer("The command follows the options:\n  regloo run -n 4 -- ./train --epochs 3\n\n" +
                wrap("Each rank gets RANK, WORLD_SIZE, LOCAL_RANK, LOCAL_WORLD_SIZE and "
                     "REGLOO_STORE, which is all that gloo::connect() needs. When a rank fails, or "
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

class StoreCommand {
 public:
  explicit StoreCommand(CLI::App& parent)
      : app_(*parent.add_subcommand("store", "Serve a TCP store, where the ranks of jobs meet")) {
    addParsed(app_, "--listen", "HOST:PORT", where_, parseListenAddress,
              "Port 0 picks a free one (127.0.0.1:0)");
    addParsed(app_, "--max-value", "SIZE", limits_.maxValueBytes, parseSize, "Largest value (16M)");
    addParsed(app_, "--max-total", "SIZE", limits_.maxTotalBytes, parseSize,
              "All keys and values together (256M)");
    app_.add_option("--max-clients", limits_.maxClients, "Connections at once; others queue (512)")
        ->check(atLeast(1).description(""));
    app_.footer(
        wrap("It prints the URL to give the ranks as REGLOO_STORE, and serves until SIGINT "
             "or SIGTERM. With REGLOO_SECRET set, it admits only ranks that have the same."));
  }

  bool chosen() const { return app_.parsed(); }
  int execute() const { return serveStore(where_, limits_); }

 private:
  CLI::App& app_;
  ListenAddress where_;
  gloo::rendezvous::TcpStoreLimits limits_{.maxClients = 512};
};

class BenchCommand {
 public:
  explicit BenchCommand(CLI::App& parent)
      : app_(*parent.add_subcommand("bench", "Time a collective and verify its results")) {
    app_.set_help_flag("--help", "Print this help message and exit");
    app_.option_defaults()->take_last();
    app_.add_option("name", settings_.name, "The benchmark (allreduce)")
        ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
    addRankOptions();
    addCallOptions();
    addMeasurementOptions();
    addGlooOptions();
    addAbsentOptions();
    app_.footer(wrap("Benchmarks: " + benchmarkNames(Dialect::Native)) + "\n\n" +
                wrap("Gloo's benchmarks: " + benchmarkNames(Dialect::Gloo)) +
                "\n\nFor example:\n  regloo bench allreduce -n 2 -b 1K -e 16M -f 4");
  }

  bool chosen() const { return app_.parsed(); }

  int execute(const Words& arguments) {
    finishSettings();
    const Benchmark& benchmark = chooseBenchmark(settings_);
    if (!given("--ranks") || given("--launched")) {
      return runSweep(benchmark, settings_, joinRanks(settings_), std::cout);
    }
    // What can be found wrong here is said once, and not by every rank.
    checkRanks(benchmark, settings_, launch_.ranks);
    if (!settings_.jsonPath.empty()) {
      checkWritable(settings_.jsonPath);
    }
    launch_.labels = false;
    launch_.command = {std::filesystem::read_symlink("/proc/self/exe")};
    launch_.command.insert(launch_.command.end(), arguments.begin(), arguments.end());
    launch_.command.emplace_back("--launched");
    return launch(launch_);
  }

 private:
  void addRankOptions() {
    app_.option_defaults()->group("Ranks");
    app_.add_option("-n,--ranks", launch_.ranks, "Start this many here; otherwise join a launcher")
        ->check(CLI::Range(1, kMaxLocalRanks));
    app_.add_flag("--bind", launch_.bind, "Pin them to the allowed cores in turn")
        ->needs("--ranks");
    app_.add_flag("--launched")->group("");
    addParsed(app_, "-t,--transport", "NAME", settings_.transport, parseTransport,
              "auto, shm, tcp or tls");
    addParsed(app_, "--timeout", "TIME", settings_.timeout, parseDuration,
              "For connecting and for each call; 0 waits for ever");
  }

  void addCallOptions() {
    app_.option_defaults()->group("Calls");
    addParsed(app_, "-b,--min-bytes", "SIZE", sizes_.first, parseSize, "First size (8)");
    addParsed(app_, "-e,--max-bytes", "SIZE", sizes_.last, parseSize, "Last size (128M)");
    app_.add_option("-f,--factor", sizes_.factor, "From one size to the next (2)")
        ->check(CLI::Range(2, kMaxFactor));
    addParsed(app_, "-d,--dtype", "TYPE", settings_.type, parseType, "Element type (float32)");
    addParsed(app_, "-o,--op", "OP", settings_.op, parseOp, "Reduction (sum)");
    addParsed(app_, "-a,--algorithm", "NAME", settings_.algorithm, gloo::parseAlgorithm,
              "Force an algorithm (auto)");
    addNumber("--base", settings_.base, 2, "Radix of bcube (2)");
    addNumber("--root", settings_.root, 0, "Root rank (0)");
    app_.add_flag("--in-place", settings_.inPlace, "Share one buffer between input and output");
    app_.add_option("--threads", settings_.threads, "Callers on each rank, a context each (1)")
        ->check(CLI::Range(1, kMaxThreads));
  }

  void addMeasurementOptions() {
    app_.option_defaults()->group("Measurement");
    addNumber("-w,--warmup-iters", settings_.warmupCalls, 0, "Untimed calls at each size (5)");
    addNumber("-i,--iteration-count", settings_.calls, 1, "Timed calls at each size");
    addParsed(app_, "--iteration-time", "TIME", settings_.time, parseDuration,
              "Or time at each size (100ms; 2s in Gloo's dialect)");
    app_.add_option("--json", settings_.jsonPath, "Also write the results here")->type_name("FILE");
    app_.add_flag("--nanos", settings_.nanoseconds, "Print nanoseconds");
    app_.add_flag("--show-all-errors", settings_.showAllErrors,
                  "List every wrong element of the first bad call");
  }

  void addGlooOptions() {
    app_.option_defaults()->group("From Gloo's benchmark program");
    addNumber("-s,--size", settings_.ranks, 1, "Number of ranks, started one by one")
        ->excludes("--ranks");
    addNumber("-r,--rank", settings_.rank, 0, "This process's rank")->excludes("--ranks");
    app_.add_option("--shared-path", settings_.sharedPath, "Where the ranks meet")
        ->type_name("DIR");
    app_.add_option("-h,--redis-host", settings_.redisHost, "Or meet in this Redis server");
    app_.add_option("-p,--redis-port", settings_.redisPort, "Its port (6379)")
        ->check(CLI::Range(1, UINT16_MAX).description(""));
    app_.add_option("-x,--prefix", settings_.prefix, "Tells apart runs that meet in one place");
    app_.add_option("--tcp-device", settings_.interface, "Interface; of a list, the first");
    app_.add_option("--pkey", settings_.tlsKey, "For --transport tls: the private key");
    app_.add_option("--cert", settings_.tlsCertificate, "Its certificate");
    app_.add_option("--ca-file", settings_.tlsCaFile, "The authorities to trust");
    app_.add_option("--ca-path", settings_.tlsCaPath, "Or a directory of them");
    addParsed(app_, "--elements", "COUNT", settings_.elements, parseSize, "Measure only this count")
        ->excludes("--min-bytes", "--max-bytes", "--factor");
    addNumber("--inputs", settings_.inputs, 1, "Local buffers, where the call takes several (1)");
    addNumber("--destinations", settings_.destinations, 1, "Of pairwise_exchange (1)");
    addNumber("--messages", settings_.messages, 1, "Of the stress benchmarks (10000)");
    app_.add_flag("--halfprecision")->description("--dtype float16")->excludes("--dtype");
    app_.add_option("--sync", sync_, "No effect: the waiting thread always does the work");
    app_.add_option("--busy-poll", busyPoll_, "No effect: waiting spins before it sleeps");
    app_.add_flag("--no-verify")->description("No effect: verifying is never part of the time");
  }

  void addAbsentOptions() {
    app_.option_defaults()->group("");
    const auto refuse = [this](const std::string& names, const std::string& feature) {
      const auto fail = [=](const std::string& /*value*/) {
        throw CLI::ValidationError(longName(names), feature + " is not in this build");
      };
      app_.add_option_function<std::string>(names, fail)->expected(0, 1);
    };
    refuse("--gpudirect", "GPUDirect");
    // These only tune a transport, and choosing that is what is refused.
    for (const char* names : {"--ib-device", "--ib-port", "--ib-index"}) {
      app_.add_option_function<std::string>(names, [](const std::string& /*value*/) {});
    }
  }

  template <typename Number>
  CLI::Option* addNumber(const std::string& names, Number& value, int least,
                         const std::string& help) {
    return app_.add_option(names, value, help)->check(atLeast(least).description(""));
  }

  bool given(const std::string& option) const { return app_.count(option) > 0; }

  void finishSettings() {
    if (given("--size") || given("--rank") || given("--elements")) {
      settings_.dialect = Dialect::Gloo;
    }
    if (given("--halfprecision")) {
      settings_.type = gloo::DataType::Float16;
    }
    if (given("--redis-host") && GLOO_USE_REDIS == 0) {
      throw CLI::ValidationError("--redis-host: Redis is not in this build; use --shared-path");
    }
    if (busyPoll_ && !sync_) {
      throw CLI::ValidationError("--busy-poll needs --sync=true");
    }
    settings_.interface = settings_.interface.substr(0, settings_.interface.find(','));

    if (!given("--max-bytes")) {
      sizes_.last = std::max(sizes_.first, sizes_.last);
    } else if (!given("--min-bytes")) {
      sizes_.first = std::min(sizes_.first, sizes_.last);
    } else if (sizes_.first > sizes_.last) {
      throw CLI::ValidationError("--min-bytes must not be more than --max-bytes");
    }
    if (given("--min-bytes") || given("--max-bytes") || given("--factor")) {
      settings_.sizes = sizes_;
    }
  }

  CLI::App& app_;
  BenchSettings settings_;
  LaunchOptions launch_;
  SizeRange sizes_;
  bool sync_ = false;
  bool busyPoll_ = false;
};

int complain(const CLI::App& app, const std::exception& error) {
  const auto chosen = app.get_subcommands();
  std::cerr << gloo::MakeString("regloo: ", error.what(), "\nSee 'regloo ",
                                chosen.empty() ? "" : chosen.front()->get_name() + " ",
                                "--help'.\n");
  return kUsageStatus;
}

int dispatch(const Words& arguments) {
  CLI::App app("Launch and measure programs that use the regloo collective library.", "regloo");
  app.set_version_flag("--version", "regloo " REGLOO_VERSION);
  app.require_subcommand(0, 1);
  RunCommand run(app);
  BenchCommand bench(app);
  StoreCommand store(app);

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
    return regloo::tools::dispatch({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << gloo::MakeString("regloo: ", error.what(), "\n");  // Ranks may share the stream.
    return EXIT_FAILURE;
  }
}
