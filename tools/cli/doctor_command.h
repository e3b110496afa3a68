#pragma once

#include <iostream>

#include "tools/cli/job_options.h"
#include "tools/cli/options.h"
#include "tools/doctor/doctor.h"
#include "tools/quantity.h"

namespace regloo::tools {

class DoctorCommand {
 public:
  explicit DoctorCommand(CLI::App& parent)
      : app_(*parent.add_subcommand("doctor", "Check this machine, or all the ranks of a job")) {
    app_.add_flag("--json", options_.json, "Print JSON instead of text");
    ownRanks_.addOptions(app_);
    app_.add_flag("--alone", options_.alone, "Check only this machine, even under a launcher")
        ->excludes("--ranks");
    addTransportOption(app_, options_.transport);
    addStoreOption(app_, options_.store);
    addParsed(app_, "--timeout", "TIME", options_.timeout, parseSeconds,
              "For meeting the other ranks and for each probe (30s)");
    app_.footer(
        wrap("It checks limits, RDMA NICs, libfabric, shared memory, interfaces, CUDA and "
             "settings, and prints a remedy beside each problem. Under a launcher it also shows "
             "what differs between ranks, and probes their links. The exit status is 1 if there "
             "is a problem; warnings leave it 0."));
  }

  bool chosen() const { return app_.parsed(); }

  int execute(const Words& arguments) {
    return ownRanks_.areToStart() ? ownRanks_.start(arguments) : doctor::run(options_, std::cout);
  }

 private:
  CLI::App& app_;
  doctor::Options options_;
  OwnRanks ownRanks_;
};

}  // namespace regloo::tools
