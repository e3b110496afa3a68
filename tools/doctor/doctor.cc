#include "tools/doctor/doctor.h"

#include <strings.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <random>
#include <utility>

#include "gloo/common/utils.h"
#include "gloo/connect.h"
#include "tools/doctor/json.h"
#include "tools/doctor/probe.h"
#include "tools/doctor/text.h"

namespace regloo::tools::doctor {

namespace {

// While others are still failing to connect, and then waiting for a message that never comes.
constexpr int kTimeoutsInAProbe = 3;

const Finding* find(const RankReport& report, const char* area, const char* name) {
  const auto found = std::ranges::find_if(
      report.findings, [&](const Finding& one) { return one.area == area && one.name == name; });
  return found != report.findings.end() ? &*found : nullptr;
}

// They have been reported, and would keep this rank from telling the others. A bad store or address
// stays, since without it the rank would call or listen where the user never asked it to.
void dropBadSettings(const RankReport& own) {
  for (const Finding& finding : own.findings) {
    if (finding.area == "settings" && finding.status == Status::Problem &&
        finding.name != "REGLOO_STORE" && finding.name != "REGLOO_FAMILY") {
      unsetenv(finding.name.c_str());
    }
  }
  unsetenv("REGLOO_TRACE");  // These calls do not belong in a job's trace.
}

// On rank 0; the others get none.
Reports gather(gloo::Context& context, const RankReport& own) {
  const std::string text = encode(own);
  const uint64_t size = text.size();
  std::vector<uint64_t> sizes(context.size);
  context.gather(&size, sizes.data(), 1, /*root=*/0);
  std::string all(std::accumulate(sizes.begin(), sizes.end(), size_t{0}), '\0');
  context.gatherv(text.data(), text.size(), all.data(), {sizes.begin(), sizes.end()}, /*root=*/0);
  Reports reports;
  for (size_t rank = 0, at = 0; context.rank == 0 && rank < sizes.size(); at += sizes[rank++]) {
    reports.push_back(decode(all.substr(at, sizes[rank])));
  }
  return reports;
}

// The library falls back to TCP by itself, so a link that works may still be the wrong one.
void flagFallbacks(Reports& reports) {
  const auto hasNics = [](const RankReport& report) {
    const Finding* const setUp = find(report, "cards", "set-up");
    return setUp != nullptr && setUp->status == Status::Ok;
  };
  for (RankReport& report : reports) {
    for (Probe& probe : report.probes) {
      if (probe.status == Status::Ok && probe.transport == "tcp" &&
          (hasNics(report) || hasNics(reports.at(probe.peer)))) {
        probe.status = Status::Warning;
        probe.cause =
            "TCP has taken the place of the NICs. Run this again with `--transport ibverbs` or "
            "`--transport libfabric` to see why";
      }
    }
  }
}

/// The ranks meet three times: to compare notes, to probe, and to report. Only the second meeting
/// uses the NICs. One context ends before the next begins, as a firewall may admit one port a
/// rank.
class Examination {
 public:
  Examination(const Options& options, std::ostream& out) : options_(options), out_(out) {}

  int run() {
    if (options_.alone || !gloo::isOneOfSeveralRanks()) {
      return conclude({own_});
    }
    dropBadSettings(own_);
    try {
      compareNotes();
      probe();
      return report();
    } catch (const std::exception& error) {
      if (!concluded_) {
        own_.failure += (own_.failure.empty() ? "" : "\n") + std::string(error.what());
        conclude({own_});
      }
      return EXIT_FAILURE;
    }
  }

 private:
  std::shared_ptr<gloo::Context> meet(const std::string& transport, const std::string& runId,
                                      int timeouts = 1) const {
    gloo::ConnectOptions options;
    options.transport = transport;
    options.runId = runId;
    options.timeout = options_.timeout * timeouts;
    return gloo::connect(options);
  }

  // A job that asks for TLS sends nothing in the clear.
  const char* plainestTransport() const {
    const Finding* const wanted = find(own_, "settings", "REGLOO_TRANSPORT");
    return wanted != nullptr && strcasecmp(wanted->value.c_str(), "tls") == 0 ? "tls" : "tcp";
  }

  void compareNotes() {
    const auto context = meet(plainestTransport(), "");
    own_.rank = context->rank;
    // A rank that fails at once goes on to the next meeting, so each needs a run id of its own.
    uint64_t id = std::random_device()();
    context->broadcast(&id, 1, /*root=*/0);
    runId_ = gloo::MakeString("doctor-", id);
    const Reports reports = gather(*context, own_);
    if (context->rank == 0) {
      printMachines(reports);  // Now, in case a provider aborts the process.
    }
    context->barrier();
  }

  void probe() {
    try {
      own_.probes = probeNeighbours(*meet("", runId_ + "-probe"));
    } catch (const std::exception& error) {
      own_.failure = error.what();
    }
  }

  int report() {
    const auto context = meet(plainestTransport(), runId_ + "-report", kTimeoutsInAProbe);
    Reports reports = gather(*context, own_);
    flagFallbacks(reports);
    int status = context->rank == 0 ? conclude(reports) : EXIT_SUCCESS;
    // Last, since a launcher stops rank 0 as soon as another rank fails.
    context->broadcast(&status, 1, /*root=*/0);
    return status;
  }

  void printMachines(const Reports& reports) {
    if (!options_.json && !std::exchange(printedMachines_, true)) {
      out_ << describeMachines(reports) << std::flush;
    }
  }

  int conclude(const Reports& reports) {
    concluded_ = true;
    printMachines(reports);
    out_ << (options_.json ? toJson(reports) : describeOutcome(reports)) << std::flush;
    return out_ && count(reports, Status::Problem) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
  }

  const Options& options_;
  std::ostream& out_;
  RankReport own_{std::nullopt, gloo::getHostname(), gloo::examineMachine()};
  std::string runId_;
  bool printedMachines_ = false;
  bool concluded_ = false;
};

}  // namespace

int run(const Options& options, std::ostream& out) {
  if (!options.transport.empty()) {
    setenv("REGLOO_TRANSPORT", options.transport.c_str(), /*replace=*/1);
  }
  if (!options.store.empty()) {
    setenv("REGLOO_STORE", options.store.c_str(), /*replace=*/1);
  }
  return Examination(options, out).run();
}

}  // namespace regloo::tools::doctor
