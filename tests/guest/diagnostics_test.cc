// REGLOO_LOG and REGLOO_TRACE.

#include <sys/resource.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <set>

#include "gloo/common/logging.h"
#include "gloo/common/utils.h"
#include "tests/guest/scene.h"
#include "tests/support/shared_counter.h"

namespace regloo::test {
namespace {

std::string nameOf(int rank) {
  return gloo::MakeString("rank ", rank, " (", gloo::getHostname(), ")");
}

TEST(Log, InfoExplainsEachTransportAndEachShapeOnce) {
  const std::string log = play("sums", 3, {{"REGLOO_LOG", "Info"}, {"GLOO_LOG_LEVEL", "ERROR"}});
  for (int rank = 0; rank < 3; rank++) {
    for (const std::string& text : {
             " reaches " + nameOf((rank + 1) % 3) + " over shm because they share a host",
             std::string(" runs allreduce of 7 int32 (sum) as one_shot because the ranks are few"),
             std::string(" runs allreduce of 100000 int32 (sum) as two_shot because"),
         }) {
      EXPECT_EQ(countOf("[regloo INFO] " + nameOf(rank) + text, log), 1) << text << "\n" << log;
    }
  }
}

TEST(Log, NamesTheSettingsBehindAChoice) {
  const std::string log = play(
      "sums", 2, {{"GLOO_LOG_LEVEL", "INFO"}, {"REGLOO_SHM", "0"}, {"REGLOO_ALGORITHM", "ring"}});
  EXPECT_EQ(countOf("over tcp because the device of rank 1 has no shared memory", log), 1) << log;
  EXPECT_EQ(countOf("of 7 int32 (sum) as ring because REGLOO_ALGORITHM asks", log), 2) << log;
}

TEST(Log, IsSilentBelowInfo) {
  EXPECT_EQ(play("sums", 2), "");
  EXPECT_EQ(play("sums", 2, {{"REGLOO_LOG", "warn"}, {"GLOO_LOG_LEVEL", "DEBUG"}}), "");
}

/// Why no device can be made with this setting.
void expectRefusal(const char* setting, const std::string& value, const char* reason) {
  onProcesses(1, [&](int) {
    ::setenv(setting, value.c_str(), 1);
    const std::string error = errorOf<gloo::EnforceNotMet>([] { makeDevice(Wiring::Shm); });
    EXPECT_TRUE(error.starts_with(setting) && countOf(reason, error) == 1) << error;
  });
}

TEST(Log, RefusesAnUnknownLevel) {
  expectRefusal("REGLOO_LOG", "loud", "error, warn, info or debug");
}

class Tracing : public testing::Test {
 protected:
  struct Slice {
    std::string name;
    nlohmann::json arguments;
    int64_t begin;
    std::optional<int64_t> end;
  };

  Context connect(int rank, int size) const {
    ::setenv("REGLOO_TRACE", file_.c_str(), 1);
    return connectThrough(store_.path(), rank, size, Wiring::Shm);
  }

  /// The slices of a rank whose names start with `prefix`. No row may hold two at once.
  std::vector<Slice> slicesOf(int rank, const std::string& prefix) const {
    std::string text = contentsOf(file_);
    text.back() = ']';
    std::set<int> processes;
    std::map<int, size_t> open;
    std::vector<Slice> slices;
    for (const nlohmann::json& event : nlohmann::json::parse(text)) {
      const nlohmann::json& arguments = event["args"];
      if (arguments.value("name", "").starts_with("rank " + std::to_string(rank) + " of ")) {
        processes.insert(event["pid"].get<int>());
      }
      const bool ours = processes.contains(event["pid"]);
      if (ours && event["ph"] == "B") {
        EXPECT_TRUE(open.emplace(event["tid"], slices.size()).second) << event;
        slices.push_back({event["name"], arguments, event["ts"], {}});
      } else if (ours && event["ph"] == "E") {
        Slice& slice = slices[open.at(event["tid"])];
        slice.arguments.update(arguments);
        slice.end = event["ts"];
        open.erase(event["tid"].get<int>());
      }
    }
    std::erase_if(slices, [&](const Slice& slice) { return !slice.name.starts_with(prefix); });
    return slices;
  }

  const TempDirectory store_;
  const TempDirectory output_;
  const std::filesystem::path file_ = output_.path() / "trace.json";
};

int64_t wallClock() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::microseconds>(now).count();
}

TEST_F(Tracing, AllRanksShareAFileAndAClock) {
  constexpr int kRanks = 4;
  constexpr size_t kCalls = 200;
  const int64_t start = wallClock();
  play("sums", 2, {{"REGLOO_TRACE", file_}});  // A later run adds to the file.
  onProcesses(kRanks, [&](int rank) {
    const Context context = connect(rank, kRanks);
    for (size_t call = 0; call < kCalls; call++) {
      expectSumWorks(context, 77);
    }
  });
  EXPECT_EQ(slicesOf(1, "allreduce of 100000 int32").size(), 2);
  const std::vector<Slice> first = slicesOf(0, "allreduce of 77 ");
  for (int rank = 0; rank < kRanks; rank++) {
    const std::vector<Slice> slices = slicesOf(rank, "allreduce of 77 ");
    ASSERT_EQ(slices.size(), kCalls);
    for (size_t call = 0; call < kCalls; call++) {
      EXPECT_EQ(slices[call].arguments, first[call].arguments);
      EXPECT_GE(slices[call].end, first[call].begin);
    }
    EXPECT_GT(slices.front().begin, start);
    EXPECT_LT(slices.back().end, wallClock());
  }
}

TEST_F(Tracing, ShowsOverlappingUnfinishedAndFailedCalls) {
  const SharedCounter posted;
  Processes ranks(2, [&](int rank) {
    const Context context = connect(rank, 2);
    std::array<int, 3> values{};
    for (int& value : values) {
      context->recvAsync(&value, 1, 1 - rank);
    }
    posted.add();
    posted.await(2);
    if (rank == 1) {
      ::raise(SIGKILL);
    }
    EXPECT_THROW(expectSumWorks(context, 5), gloo::IoException);
  });
  EXPECT_EQ(ranks.wait(0), 0);
  EXPECT_EQ(ranks.wait(1), 128 + SIGKILL);

  ASSERT_EQ(slicesOf(1, "recv of 4 bytes").size(), 3);
  for (const Slice& slice : slicesOf(1, "recv of 4 bytes")) {
    EXPECT_FALSE(slice.end);
  }
  ASSERT_EQ(slicesOf(0, "recv of 4 bytes").size(), 3);
  for (const Slice& slice : slicesOf(0, "recv of 4 bytes")) {
    EXPECT_GT(countOf(nameOf(1), slice.arguments.value("error", "")), 0) << slice.arguments;
  }
}

TEST_F(Tracing, EscapesTheTextOfAnError) {
  onProcesses(2, [&](int rank) {
    const Context context = connect(rank, 2);
    const gloo::ReduceFunction function = [](void*, const void*, const void*, size_t) {
      throw std::runtime_error("a \"quote\", a \\ and a\nbad byte \xff");
    };
    std::vector<uint32_t> data(9);
    gloo::Call call = sumOf(data);
    call.op = gloo::Op::Custom;
    call.function = &function;
    EXPECT_ANY_THROW(context->run(call));
  });
  const std::string error = slicesOf(0, "allreduce of 9 ").at(0).arguments.value("error", "");
  EXPECT_GT(countOf("a \"quote\", a \\ and a\nbad byte", error), 0) << error;
}

TEST_F(Tracing, AFileThatFillsUpEndsTheTraceButNotTheJob) {
  onProcesses(1, [&](int) {
    const Context context = connect(0, 1);
    const rlimit small{1000, 1000};
    ::setrlimit(RLIMIT_FSIZE, &small);
    testing::internal::CaptureStderr();
    for (int call = 0; call < 100; call++) {
      expectSumWorks(context, 1);
    }
    EXPECT_EQ(countOf("File too large", testing::internal::GetCapturedStderr()), 1);
  });
}

TEST_F(Tracing, RefusesAFileThatItCannotOrShouldNotWrite) {
  expectRefusal("REGLOO_TRACE", output_.path() / "missing" / "trace.json", "No such file");
  expectRefusal("REGLOO_TRACE", "/dev/null", "not a regular file");
  std::ofstream(file_) << "[1, 2]";
  expectRefusal("REGLOO_TRACE", file_, "something other than a trace");
  EXPECT_EQ(contentsOf(file_), "[1, 2]");
}

}  // namespace
}  // namespace regloo::test
