#include "tools/bench/bench.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <future>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "tests/support/certificates.h"
#include "tests/support/environment.h"
#include "tests/support/redis_server.h"
#include "tests/tools/shell.h"
#include "tools/bench/join.h"
#include "tools/bench/layout.h"
#include "tools/run/system.h"

namespace regloo::tools {
namespace {

using Json = nlohmann::json;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;

// Runs a short sweep that must succeed, and returns its JSON.
Json bench(const std::string& arguments) {
  const Outcome outcome =
      shell("regloo bench -w 1 -i 2 --json out.json " + arguments + " >&2 && cat out.json");
  EXPECT_EQ(outcome.status, 0) << arguments << "\n" << outcome.err;
  return Json::parse(outcome.out);
}

template <typename T>
std::vector<T> column(const Json& result, const char* name) {
  std::vector<T> values;
  for (const Json& row : result.at("rows")) {
    values.push_back(row.at(name).get<T>());
  }
  return values;
}

void expectRight(const std::string& arguments) {
  EXPECT_THAT(column<int>(bench(arguments), "wrong"),
              testing::AllOf(testing::Each(0), testing::Not(testing::IsEmpty())))
      << arguments;
}

std::string nameOf(const testing::TestParamInfo<Benchmark>& info) {
  return info.param.name;
}

class NativeBench : public testing::TestWithParam<Benchmark> {};

TEST_P(NativeBench, Verifies) {
  const std::string name = GetParam().name;
  expectRight(name + " -n 3 -b 0 -e 300K -f 23 --root 1");
  expectRight(name + " -n 2 -b 100K -e 100K -t tcp --threads 2 --dtype bfloat16");
  if (!name.starts_with("alltoall") && name != "sendrecv") {
    expectRight(name + " -n 4 -b 16 -e 300K -f 23 --root 2 --in-place");
    expectRight(name + " -n 3 -b 100K -e 1M -f 10 --allocate");
  }
}

INSTANTIATE_TEST_SUITE_P(Every, NativeBench, testing::ValuesIn(nativeBenchmarks()), nameOf);

class GlooBench : public testing::TestWithParam<Benchmark> {};

TEST_P(GlooBench, Verifies) {
  const std::string name = GetParam().name;
  const std::string ranks = GetParam().collective ? " -n 3" : " -n 2";
  expectRight(name + ranks + " --elements 20001 --inputs 2 --messages 9 --root 1");
  expectRight(name + " -n 2 --elements 100 --halfprecision --threads 2 --messages 9 -t tcp");
}

INSTANTIATE_TEST_SUITE_P(Every, GlooBench, testing::ValuesIn(glooBenchmarks()), nameOf);

TEST(Bench, VerifiesEveryTypeAndOperator) {
  using gloo::DataType;
  using gloo::Op;
  for (auto type = DataType::Bool; type <= DataType::Float64; type = DataType(int(type) + 1)) {
    for (auto op = Op::Sum; op <= Op::BitXor; op = Op(int(op) + 1)) {
      if ((op < Op::BitAnd || type < DataType::Float16) &&
          (op != Op::Avg || type != DataType::Bool)) {
        expectRight(
            gloo::MakeString("-n 3 -b 8K -e 8K -d ", gloo::toString(type), " -o ", toString(op)));
      }
    }
  }
}

TEST(Bench, GivesTheErrorOfSumsOfGradients) {
  for (const char* name : {"reduce_scatter -o avg", "alltoallv", "allreduce --zero-rows 0.3"}) {
    expectRight(std::string(name) + " -n 3 -b 100K -e 100K --compression auto");
  }
  // A ring rounds at each step.
  const Json ring = bench("-n 4 -b 100K -e 100K -d bfloat16 -a ring --compression none");
  EXPECT_THAT(column<int>(ring, "wrong"), ElementsAre(0));
  EXPECT_THAT(column<double>(ring, "error"),
              ElementsAre(testing::AllOf(testing::Gt(1e-3), testing::Lt(1e-2))));
  EXPECT_THAT(shell("regloo bench broadcast -n 2 --compression int8").err,
              HasSubstr("is for reductions"));
}

TEST(Bench, PrintsARowForEachSize) {
  const Outcome outcome = shell("regloo bench allreduce -n 2 -e 32 --iteration-time 5ms -a ring");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
  const std::string figures = " +ring +shm( +[0-9]+\\.[0-9]+){4} +0\n";
  EXPECT_THAT(outcome.out,
              testing::MatchesRegex("# allreduce: 2 ranks, float32 sum\n"
                                    " +size .* algorithm +link +p50 .* p99 .* algbw .* busbw .* "
                                    "wrong\n +8" +
                                    figures + " +16" + figures + " +32" + figures));
}

TEST(Bench, ReadsSizes) {
  EXPECT_THAT(column<size_t>(bench("-n 1 -b 1k -e 1MiB -f 32"), "bytes"),
              ElementsAre(1024, 32768, 1048576));
  EXPECT_THAT(column<size_t>(bench("-n 1 -b 0 -e 8"), "bytes"), ElementsAre(0, 4, 8));
  // A size is that of the whole output, cut down to a whole number of elements for each rank.
  EXPECT_THAT(column<size_t>(bench("allgather -n 3 -e 32"), "bytes"), ElementsAre(12, 24));
}

TEST(Bench, WritesBandwidthsAsNcclTestsDefinesThem) {
  for (const auto& [name, factor] :
       {std::pair{"allreduce", 1.5}, {"allgather", 0.75}, {"broadcast", 1.0}}) {
    const Json result = bench(std::string(name) + " -n 4 -b 4K -e 4K -t tcp");
    EXPECT_EQ(result["benchmark"], name);
    EXPECT_EQ(result["ranks"], 4);
    const Json& row = result["rows"][0];
    EXPECT_EQ(row["link"], "tcp");
    EXPECT_EQ(row["calls"], 2);
    EXPECT_LE(row["p50_us"], row["p99_us"]);
    EXPECT_NEAR(row["algbw_gb_s"], 4.096 / row["p50_us"].get<double>(), 1e-9);
    EXPECT_NEAR(row["busbw_gb_s"], factor * row["algbw_gb_s"].get<double>(), 1e-9);
  }
}

TEST(Bench, JoinsALauncher) {
  const Outcome outcome = shell("regloo run -n 3 -- regloo bench barrier -i 1");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, testing::StartsWith("[rank 0] # barrier: 3 ranks\n"));
  expectUsageError("regloo bench barrier", "add -n N");
}

TEST(Bench, RunsAGlooScriptTwiceOnOnePath) {
  const Outcome outcome = shell(R"(set -e; mkdir shared
      rank() { regloo bench --size 2 --rank $1 --shared-path shared --prefix a/b --transport tcp \
        --tcp-device=lo --sync=true --busy-poll=false --elements 1000 --iteration-count 3 \
        --nanos --no-verify new_allreduce_ring; }
      for run in 1 2; do rank 1 & rank 0; wait $!; done; rmdir shared)");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, ContainsRegex("size \\(B\\) +elements +min \\(ns\\) .* iterations\n"
                                         " +4000 +1000( +[0-9]+){4} +[0-9.]+ +3\n"));
}

TEST(Bench, RunsGlooScriptsSideBySideOnOneRedis) {
  REGLOO_SKIP_WITHOUT_REDIS();
  const test::ReservedPort port;
  const test::RedisServer redis(port);
  const Outcome outcome = shell("port=" + std::to_string(port.number()) + R"(; set -e
      rank() { regloo bench -s 2 -r $1 -h 127.0.0.1 -p $port -x $2 --tcp-device=lo --elements $3 \
        --iteration-count 3 allreduce_ring; }
      job() { rank 1 "$@" & rank 0 "$@"; wait $!; }
      job a 100 >a & first=$!; job b 200 >b; wait $first; job a 300 >c; cat a b c)");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, ContainsRegex(" 400 +100 .* 800 +200 .* 1200 +300 "));
}

TEST(Bench, GloosNamesHaveGloosSizes) {
  const auto counts = column<size_t>(bench("new_allreduce_ring -n 1"), "count");
  ASSERT_EQ(counts.size(), 15);
  EXPECT_EQ(counts[1], 200);
  EXPECT_EQ(counts.back(), 5'000'000);
}

TEST(Bench, TakesNamesAsPeopleTypeThem) {
  const Outcome outcome =
      shell("regloo BENCH All_Reduce -np 2 -t TCP -d bf16 -o prod -e 8 -i 1 --timeout 1min");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  for (const char* word : {"allreduce", "2 ranks", "tcp", "bfloat16", "product"}) {
    EXPECT_THAT(outcome.out, testing::HasSubstr(word));
  }
  const Outcome gloos = shell(
      "regloo bench barrier_all_to_all -n 2 --elements -1 --iteration-count -1 --iteration-time "
      "0.01");
  EXPECT_EQ(gloos.status, 0) << gloos.err;
}

TEST(Bench, AndTheDoctorMeetInTheStoreThatIsGiven) {
  for (const std::string command : {"regloo bench barrier -i 1", "regloo doctor"}) {
    EXPECT_EQ(shell("REGLOO_STORE=file:///absent " + command + " -n 2 --store file://$PWD").status,
              0)
        << command;
  }
}

TEST(Bench, HasHelp) {
  for (const char* command : {"regloo bench --help", "regloo bench -h", "regloo help bench"}) {
    EXPECT_THAT(shell(command).out, ContainsRegex("--dtype.*alltoallv.*new_allreduce_ring"));
  }
}

TEST(Bench, NamesWhatIsWrongAndWhatIsAllowed) {
  for (const auto& [arguments, text] : std::vector<std::pair<std::string, std::string>>{
           {"allreduse", "no benchmark 'allreduse'. There are allreduce, "},
           {"-b 1Q", "--min-bytes: '1Q' is not a size"},
           {"-b 2K -e 1K", "--min-bytes must not be more than --max-bytes"},
           {"-b 1 -e 2", "needs at least 4 bytes"},
           {"-f 1", "--factor"},
           {"-i 0", "--iteration-count"},
           {"--dtype real", "--dtype: 'real' is not one of bool, "},
           {"--op avg --dtype bool", "--op avg needs"},
           {"--algorithm fast", "ring"},
           {"alltoall --algorithm bcube", "alltoall has no bcube; it has auto, "},
           {"alltoall --in-place", "separate buffers"},
           {"broadcast --root 3", "no rank 3 among 3"},
           {"--transport udp", "auto, shm, tcp, tls, ibverbs or libfabric"},
           {"--inputs 2", "takes one buffer"},
           {"--size 2", "excludes"},
           {"--busy-poll=true", "needs --sync"},
           {"sendrecv_roundtrip", "exactly 2 ranks"},
           {"new_allreduce_ring --dtype int8", "float32 or float16"},
           {"--device tpu", "cpu, cuda"},
           {"--frobnicate", "--frobnicate"}}) {
    expectUsageError("regloo bench -n 3 " + arguments, text);
  }
}

TEST(Bench, SaysWhatIsNotInThisBuild) {
  if (!cudaBenchmarks().empty()) {
    GTEST_SKIP() << "This build has CUDA.";
  }
  for (const char* arguments : {"--gpudirect", "cuda_allreduce_bcube", "--device cuda"}) {
    expectUsageError(std::string("regloo bench -n 2 ") + arguments, "not in this build");
  }
}

TEST(Bench, LeavesItToTheLibraryToRefuseANic) {
  for (const std::string transport : {"ibverbs", "libfabric"}) {
    const Outcome outcome = shell("regloo bench -n 1 --ib-device absent -t " + transport);
    EXPECT_EQ(outcome.status, 1) << outcome.err;
    EXPECT_THAT(outcome.err, ContainsRegex("absent|built without|cannot be loaded"));
  }
}

TEST(Bench, TurnsGloosNicFlagsIntoSettings) {
  const auto exported = [](const char* before, const char* nics, int port, int index) {
    const test::ScopedEnvironment environment(
        {{"REGLOO_CARDS", before}, {"REGLOO_GID_INDEX", "unchanged"}});
    BenchSettings settings;
    settings.nics = nics;
    settings.nicPort = port;
    settings.gidIndex = index;
    exportDeviceFlags(settings);
    return gloo::MakeString(getenv("REGLOO_CARDS"), " ", getenv("REGLOO_GID_INDEX"));
  };
  EXPECT_EQ(exported("c:1", "", 0, 0), "c:1 unchanged");
  EXPECT_EQ(exported("c:1", "a", 0, 3), "a 3");
  EXPECT_EQ(exported("c:1", "a,b", 2, 0), "a:2,b:2 unchanged");
  EXPECT_EQ(exported("c:1,d", "", 2, 0), "c:2,d:2 unchanged");
  EXPECT_EQ(exported("", "", 2, 0), ":2 unchanged");
}

TEST(Bench, RunsOverTls) {
  const test::Certificates files;
  const std::string flags =
      "-n 2 -e 64 -t tls --pkey " + files.path("key.pem") + " --cert " + files.path("cert.pem");
  EXPECT_EQ(bench(flags + " --ca-file " + files.path("ca.pem")).at("rows").at(0).at("link"), "tls");
  EXPECT_EQ(bench(flags + " --ca-path " + files.path("authorities")).at("rows").at(0).at("link"),
            "tls");
  EXPECT_THAT(shell("regloo bench " + flags).err, HasSubstr("TLS needs a CA file"));
}

TEST(Bench, IgnoresTheFlagsOfWhatIsNotChosen) {
  expectRight(
      "-n 2 --transport tcp --elements 10 --ib-device=mlx5_0 --ib-port 1 --ib-index 0 --pkey a "
      "--cert b --ca-file c --ca-path d --redis-port 6379 allreduce_ring");
}

TEST(Bench, ChecksTheJsonFileBeforeMeasuring) {
  const Outcome outcome = shell("regloo bench -n 2 --json absent/out.json");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.out, "");
  EXPECT_EQ(outcome.err, "regloo: cannot write absent/out.json: No such file or directory\n");
}

TEST(Bench, FailsIfItsTableCannotBeWritten) {
  const Outcome outcome = shell("regloo bench barrier -n 2 -i 1 >/dev/full");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("cannot write the output"));
}

// An allreduce whose result `fault(output, call)` may then spoil, on rank 1 alone.
template <void (*fault)(std::byte*, int)>
Operation faultyAllreduce(Workload& workload, const Benchmark& /*benchmark*/) {
  const Layout layout = layOut(workload, gloo::CollectiveKind::Allreduce);
  return {[&workload, layout, call = 0]() mutable {
    workload.context->allreduce(reinterpret_cast<const float*>(layout.input),
                                reinterpret_cast<float*>(layout.output), workload.count);
    if (workload.context->rank == 1) {
      fault(layout.output, call++);
    }
  }};
}

constexpr size_t kFaultyCount = 100;

void flipOneBitOnce(std::byte* output, int call) {
  output[42 * sizeof(float)] ^= call == 3 ? std::byte{1} : std::byte{0};
}

void repeatTheFirstResult(std::byte* output, int call) {
  static std::vector<std::byte> first;
  if (call == 0) {
    first.assign(output, output + kFaultyCount * sizeof(float));
  }
  std::memcpy(output, first.data(), first.size());
}

// Runs five calls on two ranks, expects both to fail, and returns rank 0's table and all errors.
Outcome runFaulty(const Benchmark& benchmark) {
  const TemporaryDirectory directory;
  const auto runRank = [&](int rank, std::ostream& out) {
    BenchSettings settings;
    settings.rank = rank;
    settings.ranks = 2;
    settings.sharedPath = directory.path();
    settings.elements = kFaultyCount;
    settings.warmupCalls = 1;
    settings.calls = 4;
    return runSweep(benchmark, settings, joinRanks(settings), out);
  };
  setenv("REGLOO_IFNAME", "lo", /*replace=*/1);
  testing::internal::CaptureStderr();
  std::ostringstream table;
  std::ostringstream silent;
  auto other = std::async(std::launch::async, runRank, 1, std::ref(silent));
  const int status = runRank(0, table);
  EXPECT_EQ(other.get(), status);
  return {status, table.str(), testing::internal::GetCapturedStderr()};
}

TEST(Bench, FailsOnOneWrongBitInOneCallOnOneRank) {
  const Outcome outcome = runFaulty({"faulty", {}, 0, faultyAllreduce<flipOneBitOnce>});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, testing::EndsWith(" 1\n"));
  EXPECT_THAT(outcome.err, HasSubstr("wrong result on rank 1: float32 element 42 has the bits"));
}

TEST(Bench, FailsOnAStaleResult) {
  const Outcome outcome = runFaulty({"faulty", {}, 0, faultyAllreduce<repeatTheFirstResult>});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("faulty gave 400 wrong elements"));
}

}  // namespace
}  // namespace regloo::tools
