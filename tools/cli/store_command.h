#pragma once

#include "tools/cli/options.h"
#include "tools/quantity.h"
#include "tools/store/serve.h"

namespace regloo::tools {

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

}  // namespace regloo::tools
