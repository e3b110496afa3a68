#include "gloo/common/logging.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <type_traits>

#include "common/errors.h"

namespace regloo {
namespace {

using gloo::EnforceNotMet;
using testing::EndsWith;
using testing::Eq;
using testing::MatchesRegex;
using testing::ThrowsMessage;

static_assert(!std::is_base_of_v<std::runtime_error, EnforceNotMet>);
static_assert(std::is_copy_constructible_v<EnforceNotMet>);

/// What the check threw, or "passed".
std::string outcomeOf(const std::function<void()>& check) {
  try {
    check();
    return "passed";
  } catch (const EnforceNotMet& error) {
    return error.what();
  }
}

TEST(Enforce, NamesThePlaceTheConditionAndTheMessage) {
  EXPECT_THAT(outcomeOf([] { GLOO_ENFORCE(1 > 2, "rank ", 3); }),
              MatchesRegex(R"(\[enforce fail at .*logging_test.cc:[0-9]+\] 1 > 2\. rank 3)"));
  EXPECT_THAT(outcomeOf([] { GLOO_ENFORCE(false); }), EndsWith("] false. "));
  EXPECT_EQ(outcomeOf([] { GLOO_ENFORCE(true); }), "passed");
}

TEST(Enforce, ComparesAndShowsBothOperands) {
  for (const int x : {1, 2, 3}) {
    const auto expect = [x](bool passes, const std::string& op, const std::string& outcome) {
      EXPECT_THAT(outcome,
                  EndsWith(passes ? "passed" : gloo::MakeString("x ", op, " 2. ", x, " vs 2")));
    };
    expect(x == 2, "==", outcomeOf([x] { GLOO_ENFORCE_EQ(x, 2); }));
    expect(x != 2, "!=", outcomeOf([x] { GLOO_ENFORCE_NE(x, 2); }));
    expect(x <= 2, "<=", outcomeOf([x] { GLOO_ENFORCE_LE(x, 2); }));
    expect(x < 2, "<", outcomeOf([x] { GLOO_ENFORCE_LT(x, 2); }));
    expect(x >= 2, ">=", outcomeOf([x] { GLOO_ENFORCE_GE(x, 2); }));
    expect(x > 2, ">", outcomeOf([x] { GLOO_ENFORCE_GT(x, 2); }));
  }
}

TEST(Enforce, EvaluatesOperandsOnceAndTheMessageOnlyOnFailure) {
  int calls = 0;
  const auto next = [&] { return ++calls; };
  GLOO_ENFORCE_EQ(next(), 1, next());
  EXPECT_THAT(outcomeOf([&] { GLOO_ENFORCE_EQ(next(), 0, "call ", next()); }),
              EndsWith("2 vs 0. call 3"));
  EXPECT_EQ(calls, 3);
}

TEST(Enforce, TakesNamedChecks) {
  EXPECT_THAT(outcomeOf([] { GLOO_ENFORCE_THAT(Less(2, 1), "order"); }),
              EndsWith("Less(2, 1). 2 vs 1. order"));
  EXPECT_EQ(outcomeOf([] { GLOO_ENFORCE_THAT(EnforceOK()); }), "passed");
}

TEST(Errors, ABadArgumentIsItsMessageAlone) {
  EXPECT_THAT([] { throwBadArgument("No rank 9."); },
              ThrowsMessage<EnforceNotMet>(Eq("No rank 9.")));
  const EnforceNotMet error("No rank 9.");
  EXPECT_EQ(error.msg(), "No rank 9.");
  EXPECT_EQ(error.msg_stack(), std::vector<std::string>{"No rank 9."});
}

TEST(Errors, DescribeErrno) {
  EXPECT_EQ(errnoText(ENOENT), "No such file or directory");
}

TEST(MakeString, StreamsAndJoins) {
  EXPECT_EQ(gloo::MakeString(), "");
  EXPECT_EQ(gloo::MakeString("rank ", 3, '/', 4.5), "rank 3/4.5");
  EXPECT_EQ(gloo::MakeString(std::vector<int>{1, 2}), "1 2");
  EXPECT_EQ(gloo::MakeString(std::vector<int>{1, 2}, ", "), "1, 2");
}

TEST(Log, WritesALineInOnePiece) {
  // In packet mode, a read returns what one write wrote.
  std::array<int, 2> pipe{};
  ASSERT_EQ(::pipe2(pipe.data(), O_DIRECT), 0);
  const int original = ::dup(STDERR_FILENO);
  ::dup2(pipe[1], STDERR_FILENO);
  GLOO_LOG_MSG("NOTE", "rank ", 3);
  ::dup2(original, STDERR_FILENO);

  std::array<char, 100> packet{};
  EXPECT_GT(::read(pipe[0], packet.data(), packet.size() - 1), 0);
  EXPECT_STREQ(packet.data(), "[regloo NOTE] rank 3\n");
  for (const int descriptor : {pipe[0], pipe[1], original}) {
    ::close(descriptor);
  }
}

[[noreturn]] void logAtEveryLevel(const char* setting) {
  setting == nullptr ? ::unsetenv("GLOO_LOG_LEVEL") : ::setenv("GLOO_LOG_LEVEL", setting, 1);
  GLOO_ERROR("e");
  GLOO_WARN("w");
  GLOO_INFO("i");
  GLOO_DEBUG("d");
  std::_Exit(0);
}

TEST(LogDeathTest, FollowsTheLevelInTheEnvironment) {
  // The level is read once, so each case needs a new process.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const std::string error = "[regloo ERROR] e\n";
  const std::string warn = error + "[regloo WARN] w\n";
  const std::string info = warn + "[regloo INFO] i\n";
  const std::string debug = info + "[regloo DEBUG] d\n";
  const std::vector<std::pair<const char*, std::string>> cases = {
      {nullptr, warn}, {"WARN", warn}, {"INFO", info}, {"DEBUG", debug}, {"other", error}};
  for (const auto& [setting, output] : cases) {
    EXPECT_EXIT(logAtEveryLevel(setting), testing::ExitedWithCode(0), Eq(output));
  }
}

}  // namespace
}  // namespace regloo
