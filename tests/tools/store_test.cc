#include <gtest/gtest.h>

#include "tests/tools/shell.h"

namespace regloo::tools {
namespace {

// Starts `regloo store` with the function's arguments, and sets $server and $url.
const std::string kServe = R"(set -e
    serve() { rm -f url; mkfifo url; regloo store "$@" >url & server=$!; read -r url <url; }
    trap 'kill $server 2>/dev/null || true' EXIT
    )";

TEST(StoreCommand, ServesJobsAndEndsCleanlyOnASignal) {
  const Outcome outcome = shell(kServe + R"(export REGLOO_SECRET=word REGLOO_IFNAME=lo
      for signal in INT TERM; do
        serve; [[ $url == tcp://127.0.0.1:[1-9]* ]]
        regloo run -n 3 -- env REGLOO_STORE=$url regloo bench barrier -i 1
        kill -$signal $server; wait $server
      done)");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
}

TEST(StoreCommand, AppliesItsBounds) {
  const Outcome outcome = shell(kServe + R"(serve --max-value 1 --max-total 1K --max-clients 1
      regloo run -n 2 -- env REGLOO_STORE=$url regloo bench barrier -i 1)");
  EXPECT_NE(outcome.status, 0);
  EXPECT_NE(outcome.err.find("takes at most 1."), std::string::npos) << outcome.err;
}

TEST(StoreCommand, SaysThatThePortIsTaken) {
  const Outcome outcome = shell(kServe + "serve; regloo store --listen ${url#tcp://}");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_NE(outcome.err.find("Address already in use"), std::string::npos) << outcome.err;
}

TEST(StoreCommand, RejectsBadFlags) {
  for (const std::string address : {"localhost", ":1", "::1:0", "[::1]", "localhost:65536"}) {
    expectUsageError("regloo store --listen '" + address + "'", "is not HOST:PORT");
  }
  expectUsageError("regloo store --max-clients 0", "--max-clients");
  expectUsageError("regloo store --max-value 2G", "1 GiB");
}

}  // namespace
}  // namespace regloo::tools
