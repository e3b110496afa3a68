#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/support/certificates.h"
#include "tests/support/hosts.h"
#include "tests/tools/shell.h"
#include "tools/status/summary.h"

namespace regloo::tools {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

// A network namespace keeps it from finding the jobs of other tests.
Outcome onOwnHost(const std::string& script) {
  return shell("unshare -n bash -ec 'ip link set lo up; export REGLOO_IFNAME=lo; " + script + "'");
}

TEST(StatusCommand, SaysWhenThereIsNoJob) {
  REGLOO_SKIP_WITHOUT_HOSTS();
  EXPECT_EQ(onOwnHost("regloo status; regloo status --json").out,
            "No job of this user has a connected rank on this host.\n{\"jobs\":[]}\n");
}

TEST(StatusCommand, NamesTheStoppedRankThatTheOthersWaitFor) {
  REGLOO_SKIP_WITHOUT_HOSTS();
  const Outcome outcome = onOwnHost(R"sh(
      regloo run -n 3 -- regloo bench barrier -i 2000000000 >/dev/null 2>&1 & job=$!
      trap "kill -CONT \$rank; kill $job" EXIT
      until rank=$(regloo status | grep -oP "rank 2 .*process \K[0-9]+"); do :; done
      kill -STOP $rank
      until regloo status --json >json && grep -qF "\"waiting_for\":[2],\"silent\":[2]" json; do :; done
      cat json; regloo status >&2)sh");
  const auto job = nlohmann::json::parse(outcome.out).at("jobs").at(0);
  EXPECT_EQ(job.at("ranks").at(0).at("links").at(0).at("transport"), "shm");
  EXPECT_THAT(outcome.err, HasSubstr("Waiting for: rank 2\n  Silent: rank 2\n"));
}

TEST(StatusCommand, TakesTheJobsOwnCertificates) {
  REGLOO_SKIP_WITHOUT_HOSTS();
  const test::Certificates certificates;
  const Outcome outcome = onOwnHost("(cd " + certificates.path("") + R"sh(
        export REGLOO_TLS_KEY=key.pem REGLOO_TLS_CERT=cert.pem REGLOO_TLS_CA_FILE=ca.pem
        exec regloo run -n 2 -- regloo bench barrier -t tls -i 2000000000) >/dev/null 2>&1 & job=$!
      trap "kill $job" EXIT
      until regloo status --json >json && grep -qF "\"transport\":\"tls\"" json; do kill -0 $job; done
      cat json)sh");
  const auto job = nlohmann::json::parse(outcome.out).at("jobs").at(0);
  EXPECT_EQ(job.at("ranks").size(), 2);
}

gloo::RankStatus rankThat(int rank, uint64_t calls, std::chrono::seconds waited,
                          const std::vector<int>& awaited) {
  gloo::RankStatus status;
  status.rank = rank;
  status.stats.calls.push_back({"allreduce", calls, 0, waited});
  if (!awaited.empty()) {
    status.calls.push_back({"allreduce", 1s, awaited});
  }
  return status;
}

TEST(StatusSummary, LooksPastRanksThatAreWaitingThemselves) {
  const status::Summary summary({0,
                                 "",
                                 {rankThat(0, 9, 8s, {1}), rankThat(1, 9, 7s, {2}),
                                  rankThat(2, 8, 6s, {}), rankThat(3, 8, 1s, {})}});
  EXPECT_THAT(summary.awaited, ElementsAre(2, 3));
  EXPECT_EQ(summary.usuallyLast, 3);
}

TEST(StatusSummary, NamesRanksThatWaitForEachOtherAndNoLaggardAmongEquals) {
  const status::Summary summary({0, "", {rankThat(0, 9, 8s, {1}), rankThat(1, 9, 7s, {0})}});
  EXPECT_THAT(summary.awaited, ElementsAre(0, 1));
  EXPECT_EQ(summary.usuallyLast, std::nullopt);
}

}  // namespace
}  // namespace regloo::tools
