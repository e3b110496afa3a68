// The real `regloo doctor`, on this machine.

#include <gmock/gmock.h>

#include <future>

#include "gloo/connect.h"
#include "tests/support/certificates.h"
#include "tests/support/reserved_port.h"
#include "tests/support/temp_directory.h"
#include "tests/support/wiring.h"
#include "tests/tools/shell.h"
#include "tools/doctor/probe.h"

namespace regloo::tools::doctor {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// Expects the script to print a match for each pattern, and returns all that it printed.
std::string expectReport(const std::string& script, int status,
                         std::initializer_list<const char*> patterns) {
  SCOPED_TRACE(script);
  const Outcome outcome = shell("unset ${!FI_@}; export REGLOO_IFNAME=lo\n" + script);
  EXPECT_EQ(outcome.status, status) << outcome.out << outcome.err;
  for (const char* pattern : patterns) {
    EXPECT_THAT(outcome.out, ContainsRegex(pattern)) << outcome.err;
  }
  return outcome.out + outcome.err;
}

// Runs `regloo doctor` on that many ranks. The last one first does `oddity`.
std::string ranksWith(int ranks, const std::string& oddity, const std::string& flags = "") {
  return gloo::MakeString("regloo run --no-labels -n ", ranks, " -- bash -c '((RANK < ", ranks - 1,
                          ")) || ", oddity, "; exec regloo doctor ", flags, "'");
}

TEST(Doctor, FindsThisMachineHealthy) {
  expectReport("regloo doctor", 0,
               {"locked memory", "ok +open files", "\nibverbs\n", "\nlibfabric\n", " fork ",
                "ok +link +works", "interface lo .*127.0.0.1",
                GLOO_USE_CUDA != 0 ? "has CUDA support" : "no CUDA support", "\n0 problems"});
}

TEST(Doctor, WarnsOfLimitsThatJobsCanLiveWith) {
  expectReport("ulimit -Sn 64; ulimit -f 100; regloo doctor", 0,
               {"warning +open files +64\n.*`ulimit -n 256`", "warning +link +fails\n.*ulimit"});
  expectReport("ulimit -f 100; regloo doctor -t shm", 1, {"problem +link +fails"});
}

TEST(Doctor, ReportsBadAndMisspeltSettings) {
  expectReport(
      "REGLOO_TRANPSORT=tcp regloo_log=info REGLOO_SOCKET_IFNAME=lo REGLOO_ZEBRA=1 REGLOO_LOG=or "
      "REGLOO_SHM=2 REGLOO_PINNED_MIB=1G REGLOO_ALGORITHM=best REGLOO_TRACE=absent/trace "
      "REGLOO_IFNAME=absent0 REGLOO_TRANSPORT=TLS REGLOO_RUN_ID=7 REGLOO_STRIPES=99 "
      "regloo doctor",
      1,
      {"problem +REGLOO_TRANPSORT[^>]*> Did you mean REGLOO_TRANSPORT",
       "regloo_log[^>]*> Did you mean REGLOO_LOG", "SOCKET_IFNAME[^>]*> Did you mean REGLOO_IFNAME",
       "warning +REGLOO_ZEBRA", "problem +REGLOO_LOG +or\n[^\n]*must be error, warn",
       "problem +REGLOO_SHM", "problem +REGLOO_PINNED_MIB", "problem +REGLOO_ALGORITHM",
       "problem +REGLOO_TRACE", "problem +peers call[^>]*> Network interface \"absent0\"",
       "problem +TLS files", "note +REGLOO_RUN_ID +7", "problem +REGLOO_STRIPES", "\n11 problems"});
}

TEST(Doctor, ShowsNoSecret) {
  const std::string output = expectReport(
      "export REGLOO_SECRET=hush REGLOO_SECERT=hush REGLOO_PASSWORD=hush\n"
      "REGLOO_STORE=redis://me:hush@localhost regloo doctor --json\n"
      "REGLOO_STORE=redis:/me:hush@localhost RANK=0 WORLD_SIZE=2 regloo doctor",
      1, {"redis://...@localhost", "problem +REGLOO_STORE", "mean REGLOO_SECRET"});
  EXPECT_THAT(output, Not(HasSubstr("hush")));
}

TEST(Doctor, ListsTheCopiesOfLibfabricOnTheSearchPath) {
  expectReport("mkdir a b; touch {a,b}/libfabric.so.1; LD_LIBRARY_PATH=$PWD/a:$PWD/b regloo doctor",
               0, {"/a/libfabric.so.1 +not loaded: on the search path.*/b/libfabric.so.1 +not"});
}

TEST(Doctor, AsksTheCudaDriver) {
  expectReport("export LD_LIBRARY_PATH='" REGLOO_FAKE_CUDA_DIR
               "':$LD_LIBRARY_PATH\n"
               "for result in 0 100 803; do CUDA_INIT_RESULT=$result regloo doctor; done",
               0,
               {"for CUDA 12.4\n +ok +devices +8\n", "note +devices +0\n",
                "warning +devices +[^\n]*DRIVER_MISMATCH .803."});
}

TEST(Doctor, ProbesNeighboursAtPowersOfTwo) {
  const std::string output = expectReport(
      "regloo doctor -n 5", 0,
      {"^5 ranks on ", "Nothing differs", "ok +shm +8 links verified; round trip [0-9.]+ us"});
  EXPECT_EQ(output.find("\nlimits\n"), output.rfind("\nlimits\n"));
}

TEST(Doctor, GroupsTheRanksThatAgreeAndGoesOnDespiteABadSetting) {
  expectReport(ranksWith(4, "export REGLOO_SHM=0 REGLOO_LOG=loud"), 1,
               {"ranks: shared memory, link\n +ok +ranks 0-2 +works\n +note +rank 3 +turned off",
                "REGLOO_LOG\n +note +ranks 0-2 +.none.\n +problem +rank 3 +loud", "shm +3 links",
                "tcp +2 links", "\n1 problem,"});
}

TEST(Doctor, PrintsOneJsonDocument) {
  expectReport(ranksWith(3, "export REGLOO_CARDS=$(printf \"\\377\")", "-t tcp --json") + R"( |
      python3 -c 'import json, sys
report = json.load(sys.stdin)
print(report["problems"], [(d["name"], d["groups"][0]["ranks"]) for d in report["differences"]])
print([(l["peer"], l["transport"], l["status"]) for l in report["ranks"][2]["links"]])')",
               0, {"^0 ..'REGLOO_CARDS', .0, 1...\n..1, 'tcp', 'ok'., .0, 'tcp', 'ok'..\n$"});
}

TEST(Doctor, ReportsALinkThatFailsWithItsCause) {
  expectReport(ranksWith(2, "export FI_PROVIDER=absent", "-t libfabric"), 1,
               {"ranks: settings, FI_PROVIDER", "\nlinks\n +problem .*(absent|without|loaded)"});
}

// The empty file keeps libfabric from loading, which takes seconds on an emulated processor.
TEST(Doctor, ProbesIbverbsAndExplainsALowLockLimit) {
  REGLOO_SKIP_WITHOUT(test::Wiring::Ibverbs);
  const std::string quick = "touch libfabric.so.1; export LD_LIBRARY_PATH=$PWD:$LD_LIBRARY_PATH\n";
  expectReport(quick + "regloo doctor -n 2 -t ibverbs", 0,
               {"ok +set-up +ibverbs starts", ", MTU [0-9]+.*GID", "ok +ibverbs +1 link verified"});
  expectReport(quick +
                   "ulimit -l 16; ((UID)) || drop='setpriv --bounding-set -ipc_lock'\n"
                   "$drop regloo doctor -t ibverbs",
               1, {"warning +locked memory +16 KiB", "problem +set-up.*16384.*memlock=-1"});
}

TEST(Doctor, MeetsOverTlsAtRankZerosStoreWithOnePortARank) {
  const test::Certificates files;
  const test::ReservedPort store;
  const test::ReservedPort ports[2];
  expectReport(
      gloo::MakeString("export WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=", store.number(),
                       " REGLOO_TRANSPORT=tls REGLOO_TLS_KEY=", files.path("key.pem"),
                       " REGLOO_TLS_CERT=", files.path("cert.pem"),
                       " REGLOO_TLS_CA_FILE=", files.path("ca.pem"),
                       "\nRANK=1 REGLOO_PORTS=", ports[1].number(), " regloo doctor &",
                       "\nRANK=0 REGLOO_PORTS=", ports[0].number(), " regloo doctor && wait $!"),
      0, {"ok +tls +1 link verified"});
}

TEST(Doctor, StillReportsWhenTheOthersNeverCome) {
  expectReport(
      "export RANK=0 WORLD_SIZE=2 REGLOO_STORE=file://$PWD\n"
      "regloo doctor --alone >/dev/null && regloo doctor --timeout 100ms",
      1, {"open files", "problem +this rank +cannot meet the others.*Never.*arrived"});
}

TEST(Doctor, NoticesAMessageThatArrivesChanged) {
  const test::TempDirectory directory;
  const auto join = [&](int rank) {
    return gloo::connect({rank, 2, "file://" + directory.path().string(), "shm"});
  };
  // This peer sends back what it got, in the place of its own message.
  auto echo = std::async(std::launch::async, [&] {
    const auto context = join(1);
    std::vector<char> bytes(size_t{1} << 20);
    for (size_t size = 0; size < bytes.size();) {
      size = context->recv(bytes.data(), bytes.size(), 0).bytes;
      context->send(bytes.data(), size, 0);
    }
  });
  const Probe probe = probeNeighbours(*join(0)).at(0);
  echo.get();
  EXPECT_EQ(probe.status, Status::Problem);
  EXPECT_THAT(probe.cause, HasSubstr("arrived changed"));
}

}  // namespace
}  // namespace regloo::tools::doctor
