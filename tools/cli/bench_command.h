#pragma once

#include <algorithm>
#include <iostream>

#include "gloo/config.h"
#include "tools/bench/bench.h"
#include "tools/bench/join.h"
#include "tools/cli/job_options.h"
#include "tools/cli/options.h"
#include "tools/names.h"
#include "tools/quantity.h"

namespace regloo::tools {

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
    app_.footer(wrap("Benchmarks: " + benchmarkNames(Dialect::Native)) + "\n\n" +
                wrap("Gloo's benchmarks: " + benchmarkNames(Dialect::Gloo)) +
                "\n\nFor example:\n  regloo bench allreduce -n 2 -b 1K -e 16M -f 4");
  }

  bool chosen() const { return app_.parsed(); }

  int execute(const Words& arguments) {
    finishSettings();
    const Benchmark& benchmark = chooseBenchmark(settings_);
    if (!ownRanks_.areToStart()) {
      return runSweep(benchmark, settings_, joinRanks(settings_), std::cout);
    }
    // What can be found wrong here is said once, and not by every rank.
    checkRanks(benchmark, settings_, ownRanks_.options.ranks);
    if (!settings_.jsonPath.empty()) {
      checkWritable(settings_.jsonPath);
    }
    return ownRanks_.start(arguments);
  }

 private:
  static constexpr int kMaxThreads = 1024;
  static constexpr int kMaxFactor = 1024;

  void addRankOptions() {
    app_.option_defaults()->group("Ranks");
    ownRanks_.addOptions(app_);
    app_.add_flag("--bind", ownRanks_.options.bind, "Pin them to the allowed cores in turn")
        ->needs("--ranks");
    addTransportOption(app_, settings_.transport);
    addStoreOption(app_, settings_.store);
    addParsed(app_, "--timeout", "TIME", settings_.timeout, parseSeconds,
              "For connecting and for each call; 0 waits for ever");
  }

  void addCallOptions() {
    app_.option_defaults()->group("Calls");
    addParsed(app_, "-b,--min-bytes", "SIZE", sizes_.first, parseSize, "First size (8)");
    addParsed(app_, "-e,--max-bytes", "SIZE", sizes_.last, parseSize, "Last size (128M)");
    app_.add_option("-f,--factor", sizes_.factor, "From one size to the next (2)")
        ->check(CLI::Range(2, kMaxFactor));
    addParsed(app_, "--device", "NAME", settings_.memory, parseMemory,
              "Where the buffers are: cpu or cuda (cpu)");
    addParsed(app_, "-d,--dtype", "TYPE", settings_.type, parseType, "Element type (float32)");
    addParsed(app_, "-o,--op", "OP", settings_.op, parseOp, "Reduction (sum)");
    addParsed(app_, "-a,--algorithm", "NAME", settings_.algorithm, gloo::parseAlgorithm,
              "Force an algorithm (auto)");
    addParsed(app_, "--compression", "NAME", settings_.compression, parseCompression,
              "auto, none, bfloat16 or int8, on data like gradients");
    app_.add_option("--zero-rows", settings_.zeroRows, "Their share of that data, from 0 to 1 (0)")
        ->check(CLI::Range(0.0, 1.0).description(""))
        ->needs("--compression");
    addNumber("--base", settings_.base, 2, "Radix of bcube (2)");
    addNumber("--root", settings_.root, 0, "Root rank (0)");
    app_.add_flag("--in-place", settings_.inPlace, "Share one buffer between input and output");
    app_.add_flag("--allocate", settings_.sharedBuffers,
                  "Take host buffers from Context::allocate");
    app_.add_option("--threads", settings_.threads, "Callers on each rank, a context each (1)")
        ->check(CLI::Range(1, kMaxThreads));
  }

  void addMeasurementOptions() {
    app_.option_defaults()->group("Measurement");
    addNumber("-w,--warmup-iters", settings_.warmupCalls, 0, "Untimed calls at each size (5)");
    // Gloo's -1 leaves the count to the time.
    app_.add_option("-i,--iteration-count", settings_.calls, "Timed calls at each size")
        ->check([](const std::string& text) { return text == "-1" ? "" : atLeast(1)(text); });
    addParsed(app_, "--iteration-time", "TIME", settings_.time, parseSeconds,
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
        ->type_name("DIR")
        ->excludes("--store");
    app_.add_option("-h,--redis-host", settings_.redisHost, "Or meet in this Redis server")
        ->excludes("--store");
    app_.add_option("-p,--redis-port", settings_.redisPort, "Its port (6379)")
        ->check(CLI::Range(1, UINT16_MAX).description(""));
    app_.add_option("-x,--prefix", settings_.prefix, "Tells apart runs that meet in one place");
    app_.add_option("--tcp-device", settings_.interface, "Interface; of a list, the first");
    app_.add_option("--ib-device", settings_.nics, "RDMA NICs, with commas between them");
    app_.add_option("--ib-port", settings_.nicPort, "Its port; 0 is the first active one (0)")
        ->check(CLI::Range(0, UINT8_MAX).description(""));
    app_.add_option("--ib-index", settings_.gidIndex, "Index of its GID; 0 is automatic (0)")
        ->check(CLI::Range(0, UINT8_MAX).description(""));
    app_.add_option("--pkey", settings_.tlsKey, "For --transport tls: the private key");
    app_.add_option("--cert", settings_.tlsCertificate, "Its certificate");
    app_.add_option("--ca-file", settings_.tlsCaFile, "The authorities to trust");
    app_.add_option("--ca-path", settings_.tlsCaPath, "Or a directory of them");
    const auto parseCount = [](const std::string& text) {
      return text == "-1" ? std::nullopt : std::optional(parseSize(text));
    };
    addParsed(app_, "--elements", "COUNT", settings_.elements, parseCount,
              "Measure only this count; -1 measures all")
        ->excludes("--min-bytes", "--max-bytes", "--factor");
    addNumber("--inputs", settings_.inputs, 1, "Local buffers, where the call takes several (1)");
    addNumber("--destinations", settings_.destinations, 1, "Of pairwise_exchange (1)");
    addNumber("--messages", settings_.messages, 1, "Of the stress benchmarks (10000)");
    app_.add_flag("--halfprecision")->description("--dtype float16")->excludes("--dtype");
    app_.add_option("--sync", sync_, "No effect: the waiting thread always does the work");
    app_.add_option("--busy-poll", busyPoll_, "No effect: waiting spins before it sleeps");
    app_.add_flag("--gpudirect")->description("No effect: the library chooses how GPU data moves");
    app_.add_flag("--no-verify")->description("No effect: verifying is never part of the time");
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
    if (given("--gpudirect") && GLOO_USE_CUDA == 0) {
      throw CLI::ValidationError("--gpudirect: CUDA is not in this build");
    }
    if (busyPoll_ && !sync_) {
      throw CLI::ValidationError("--busy-poll needs --sync=true");
    }
    if (settings_.calls == -1) {
      settings_.calls.reset();
    }
    if (!settings_.interface.starts_with('^')) {
      settings_.interface = settings_.interface.substr(0, settings_.interface.find(','));
    }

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
  OwnRanks ownRanks_;
  SizeRange sizes_;
  bool sync_ = false;
  bool busyPoll_ = false;
};

}  // namespace regloo::tools
