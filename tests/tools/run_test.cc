// The scripts order events through named pipes, and `sleep 200` stands for work that never ends.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <string>
#include <vector>

#include "tests/tools/shell.h"
#include "tools/run/system.h"

namespace regloo::tools {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::StartsWith;

TEST(Command, HasVersionAndHelp) {
  EXPECT_THAT(shell("regloo --version").out, ContainsRegex("^regloo [0-9]+\\.[0-9]+\\.[0-9]+\n$"));
  const Outcome help = shell("regloo run --help");
  EXPECT_EQ(help.status, 0);
  EXPECT_THAT(help.out, HasSubstr("--bind"));
  EXPECT_THAT(shell("regloo help").out, HasSubstr("doctor"));
  expectUsageError("regloo", "Usage");
  expectUsageError("regloo walk", "walk");
}

TEST(Run, RejectsBadArguments) {
  expectUsageError("regloo run -- true", "--ranks is required");
  expectUsageError("regloo run -n 0 -- true", "1 to 4096");
  expectUsageError("regloo run -n two -- true", "two");
  expectUsageError("regloo run -n 2", "A command");
  expectUsageError("regloo run -n 2 --", "A command");
  expectUsageError("regloo run -n 2 --bond -- true", "--bond");
  expectUsageError("regloo run -n 2 --grace soon -- true", "--grace: 'soon' is not a duration");
}

TEST(Run, PassesTheCommandOnVerbatim) {
  const std::string words = R"(printf '<%s>' -n '[a,b]' '' -- --help 'x y')";
  for (const char* separator : {"-- ", ""}) {
    EXPECT_EQ(shell("regloo run -n 1 --no-labels " + (separator + words)).out,
              "<-n><[a,b]><><--><--help><x y>");
  }
}

TEST(Run, TakesMpirunsFlagOnlyForItself) {
  EXPECT_EQ(shell("regloo run -np 2 --no-labels echo -np 3").out, "-np 3\n-np 3\n");
}

TEST(Run, KeepsTheUsersStore) {
  EXPECT_EQ(shell("REGLOO_STORE=file:///mine regloo run -n 1 -- printenv REGLOO_STORE").out,
            "[rank 0] file:///mine\n");
}

TEST(Run, PassesUserSignalsToTheRanks) {
  for (const std::string signal : {"USR1", "USR2"}) {
    const Outcome outcome = shell("export signal=" + signal + R"(; mkfifo ready; exec 3<>ready
        regloo run -n 2 --no-labels -- sh -c '
          sleep 200 & trap "echo warned; kill $!; exit 0" $signal; echo >&3; wait' &
        read -r <&3; read -r <&3; kill -$signal $!; wait $!)");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(outcome.out, "warned\nwarned\n");
  }
}

TEST(Restart, StartsAFailedRankAgainAsANewcomerWithTheSameStore) {
  const Outcome outcome = shell(R"(mkfifo joined
      regloo run -n 2 --restart 2 -- sh -c 'store=${REGLOO_STORE#file://}
        [ $RANK = 1 ] && exec cat joined
        echo "<$REGLOO_JOIN>" >>$store/lives
        case $(wc -l <$store/lives) in 1) exit 7;; 2) kill -KILL $$;; esac
        echo $(cat $store/lives) >joined')");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "[rank 1] <> <1> <1>\n");
  EXPECT_THAT(outcome.err,
              ContainsRegex("rank 0 .* status 7; starting it again.*1 of 2.*signal 9.*2 of 2"));
}

TEST(Restart, NeedsARestartLeftAndARankToJoin) {
  const Outcome spent = shell(R"(regloo run -n 2 --restart 1 -- sh -c '
      [ $RANK = 0 ] && exec sleep 200; exit 1$REGLOO_JOIN')");
  EXPECT_EQ(spent.status, 11);
  const Outcome alone = shell("regloo run -n 1 --restart 1 -- sh -c 'exit 1$REGLOO_JOIN'");
  EXPECT_EQ(alone.status, 1);
}

TEST(Restart, AJobThatHasOnlyNewcomersLeftFails) {
  for (const std::string flags : {"", "--keep-going"}) {
    const Outcome outcome =
        shell("mkfifo waiting; regloo run -n 2 --restart 5 " + flags + R"( -- sh -c '
        if [ "$REGLOO_JOIN" ]; then : >waiting; exec sleep 200; fi
        [ $RANK = 0 ] && exit 7; cat waiting; exit 8')");
    EXPECT_EQ(outcome.status, 8);
  }
}

TEST(Restart, ARankThatFailsBeforeTheJobHasStartedTakesItsOldPlace) {
  const Outcome outcome = shell(R"(regloo run -n 2 --restart 1 -- sh -c '
      [ $RANK$REGLOO_JOIN = 1 ] && exit 7; exec regloo bench -e 8 -i 1')");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST(Run, ReadsNumbersAsDecimal) {
  EXPECT_EQ(shell("regloo run -n 010 -- echo | wc -l").out, "10\n");
}

TEST(Restart, ANewcomerThatIsLeftWaitingIsStopped) {
  const Outcome outcome = shell(R"(mkfifo waiting
      regloo run -n 2 --restart 5 --grace 50ms -- sh -c '[ $RANK = 0 ] && exec cat waiting
        [ "$REGLOO_JOIN" ] || exit 7; : >waiting; exec sleep 200')");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("the job has ended; stopping the restarted ranks"));
}

TEST(Restart, ANewcomerThatFailsAfterTheJobDoesNotCount) {
  const Outcome outcome = shell(R"(mkfifo waiting
      regloo run -n 2 --restart 5 --grace 100s -- sh -c '
        if [ $RANK = 0 ]; then echo $$ >waiting; exit 0; fi
        [ "$REGLOO_JOIN" ] || exit 7
        tail -s 0.01 --pid $(cat waiting) -f /dev/null; exit 8')");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("status 8; it was restarted, and the job has ended"));
}

TEST(Restart, OneThatWasTakenInCountsAsAnyOtherRank) {
  const Outcome outcome = shell(R"(mkfifo waiting
      regloo run -n 2 --restart 5 -- sh -c '
        if [ $RANK = 0 ]; then echo $$ >waiting; exit 0; fi
        [ "$REGLOO_JOIN" ] || exit 7
        : >$REGLOO_LAUNCH_ADMISSION
        tail -s 0.01 --pid $(cat waiting) -f /dev/null; exit 8')");
  EXPECT_EQ(outcome.status, 8);
}

TEST(Run, TellsEachRankItsPlace) {
  const Outcome outcome = shell(R"(RANK=7 regloo run -n 2 -- sh -c '
      echo $RANK $WORLD_SIZE $LOCAL_RANK $LOCAL_WORLD_SIZE $REGLOO_IFNAME' | sort)");
  EXPECT_EQ(outcome.out, "[rank 0] 0 2 0 2 lo\n[rank 1] 1 2 1 2 lo\n");
  EXPECT_EQ(outcome.err, "");
}

TEST(Run, KeepsTheUsersInterface) {
  const std::string show = R"( regloo run -n 1 --no-labels -- sh -c 'echo "<$REGLOO_IFNAME>"')";
  EXPECT_EQ(shell("REGLOO_IFNAME=chosen" + show).out, "<chosen>\n");
  EXPECT_EQ(shell("GLOO_SOCKET_IFNAME=chosen" + show).out, "<>\n");
}

TEST(Run, SharesAPrivateStoreAndRemovesIt) {
  const Outcome outcome = shell(R"(
      TMPDIR=$PWD regloo run -n 2 --no-labels -- sh -c '
        store=${REGLOO_STORE#file://}; touch $store/$RANK; stat -c "%a %n" $store' | uniq -c
      echo left: *)");
  EXPECT_THAT(outcome.out, ContainsRegex("^ *2 700 /[^\n]*/regloo-[^\n]*\nleft: \\*\n$"));
}

TEST(Run, NamesAnUnusableTemporaryDirectory) {
  const Outcome outcome = shell("TMPDIR=$PWD/absent regloo run -n 1 -- true");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("absent (TMPDIR"));
}

TEST(Run, LabelsEachStreamAndFinishesTheLastLine) {
  const Outcome outcome =
      shell(R"(regloo run -n 1 -- sh -c 'printf "a\n\nb\r\n1%%\r2%%"; printf oops >&2')");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "[rank 0] a\n[rank 0] \n[rank 0] b\r\n[rank 0] 1%\r[rank 0] 2%\n");
  EXPECT_EQ(outcome.err, "[rank 0] oops\n");
}

TEST(Run, KeepsLongLinesWholeWhenStreamsShareAPipe) {
  const Outcome outcome = shell(R"(
      regloo run -n 3 -- sh -c 'line=$(printf %010000d $RANK)
        yes $line | head -n 100 & yes $line | head -n 100 >&2; wait' 2>&1 |
      sort | uniq -c | awk '{ print $1, $3, length($4), $4 + 0 }')");
  EXPECT_EQ(outcome.out, "200 0] 10000 0\n200 1] 10000 1\n200 2] 10000 2\n");
}

TEST(Run, DeliversALineBeforeTheRankEnds) {
  const Outcome outcome = shell(R"(mkfifo seen
      regloo run -n 1 -- sh -c 'echo first; cat seen' | { read -r line; echo "$line" >seen; cat; })");
  EXPECT_EQ(outcome.out, "[rank 0] [rank 0] first\n");
}

TEST(Run, OnlyRankZeroReadsTheInput) {
  EXPECT_EQ(shell("echo hello | regloo run -n 3 -- cat").out, "[rank 0] hello\n");
}

TEST(Run, KeepGoingReportsEachFailureAndReturnsTheFirst) {
  const Outcome outcome = shell(R"(mkfifo reported
      { regloo run -n 2 --keep-going -- sh -c '[ $RANK = 0 ] && exit 7; cat reported; exit 8' 2>&1
        echo status $?; } | { read -r line; echo "$line" >reported; cat; })");
  EXPECT_THAT(outcome.out,
              ContainsRegex("^\\[rank 1\\] regloo: rank 0 .* status 7; the other ranks go on\n"
                            "regloo: rank 1 .* status 8\nstatus 7\n$"));
}

TEST(Run, KeepGoingStillStopsOnASignal) {
  const Outcome outcome = shell(R"(mkfifo reported
      { regloo run -n 2 --keep-going -- sh -c '[ $RANK = 0 ] && exit 7
          cat reported; kill $PPID; exec sleep 200' 2>&1
        echo status $?; } | { read -r line; : >reported; cat; })");
  EXPECT_THAT(outcome.out, ContainsRegex("^regloo: stopping the ranks on [^\n]*\nstatus 7\n$"));
}

TEST(Run, AFailureStopsTheOthersAndTheirChildren) {
  const Outcome outcome = shell(R"(mkfifo ready
      regloo run -n 2 -- sh -c '
        if [ $RANK = 1 ]; then cat ready >child; echo my last words >&2; exit 7; fi
        trap "echo terminated; exit 9" TERM
        setsid sh -c "echo \$\$ >ready; exec sleep 200" & wait'
      echo status $?; kill -0 $(cat child) 2>/dev/null || echo child gone)");
  EXPECT_EQ(outcome.out, "[rank 0] terminated\nstatus 7\nchild gone\n");
  EXPECT_THAT(outcome.err, ContainsRegex("^\\[rank 1\\] my last words\nregloo: rank 1 \\(pid "
                                         "[0-9]+\\) exited with status 7; stopping the other"));
}

TEST(Run, ReportsADeathBySignal) {
  const Outcome outcome =
      shell("regloo run -n 3 -- sh -c '[ $RANK = 2 ] && kill -KILL $$; exec sleep 200'");
  EXPECT_EQ(outcome.status, 128 + SIGKILL);
  EXPECT_THAT(outcome.err, ContainsRegex("rank 2 .* was killed by signal 9 \\(Killed\\)"));
}

TEST(Run, KillsARankThatIgnoresTermination) {
  const Outcome outcome = shell(R"(mkfifo ready
      regloo run -n 2 --grace 50ms -- sh -c '
        if [ $RANK = 0 ]; then cat ready; exit 3; fi
        trap "" TERM; : >ready; sleep 200')");
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err, ContainsRegex("rank 1 .* still running 50 ms after SIGTERM"));
}

TEST(Run, StopsWhatSuccessfulRanksLeaveBehind) {
  const Outcome outcome = shell(R"(
      regloo run -n 1 -- sh -c 'sleep 200 & echo $! >child'
      echo status $?; kill -0 $(cat child) 2>/dev/null || echo child gone)");
  EXPECT_EQ(outcome.out, "status 0\nchild gone\n");
}

TEST(Run, ReportsACommandThatCannotRunOnce) {
  const Outcome missing = shell("regloo run -n 4 -- no-such-program");
  EXPECT_EQ(missing.status, 127);
  EXPECT_THAT(missing.err, ContainsRegex("^regloo: cannot run 'no-such-program'[^\n]*\n$"));
  EXPECT_EQ(shell("touch plain; regloo run -n 4 -- ./plain").status, 126);
}

class RunSignal : public testing::TestWithParam<int> {};

// Every process of the job holds the pipe `alive`, which therefore ends only when all are gone.
TEST_P(RunSignal, LeavesNoProcessOrFile) {
  const Outcome outcome = shell("signal=" + std::to_string(GetParam()) + R"(
      mkfifo alive; mkdir tmp
      TMPDIR=tmp regloo run -n 2 -- sh -c 'sleep 200 & echo >&3; wait' 3>alive &
      { read -r; read -r; kill -$signal $!; wait $!; echo $?; timeout 100 cat; echo $?; } <alive
      ls tmp)");
  EXPECT_EQ(outcome.out, std::to_string(128 + GetParam()) + "\n0\n");
  EXPECT_THAT(outcome.err, HasSubstr("regloo: stopping the ranks on signal"));
}

INSTANTIATE_TEST_SUITE_P(Launcher, RunSignal, testing::Values(SIGINT, SIGTERM, SIGKILL));

TEST(Run, StopsWhenItsReaderLeaves) {
  const Outcome outcome = shell("regloo run -n 2 -- yes | head -n 1; exit ${PIPESTATUS[0]}");
  EXPECT_EQ(outcome.status, 128 + SIGPIPE);
  EXPECT_THAT(outcome.out, StartsWith("[rank "));
  EXPECT_EQ(outcome.err, "");
}

TEST(Run, ObeysASignalWhileItsReaderStalls) {
  const Outcome outcome = shell(R"(mkfifo stalled ready; exec 4<>stalled
      regloo run -n 1 -- sh -c 'yes | head -c 60000; : >ready; yes' >stalled &
      cat ready; kill $!; wait $!)");
  EXPECT_EQ(outcome.status, 128 + SIGTERM);
}

TEST(Run, ReportsOutputThatCannotBeWritten) {
  const Outcome outcome = shell("regloo run -n 1 -- echo lost >/dev/full");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("cannot write the output: No space left"));
}

TEST(Run, DropsOutputForAClosedStream) {
  const std::string run = "timeout 100 regloo run -n 2 -- sh -c 'cat; echo a; echo b >&2; exit 7' ";
  for (const char* closed : {">&-", "2>&-", "<&- >&- 2>&-"}) {
    EXPECT_EQ(shell(run + closed).status, 7) << closed;
  }
}

TEST(Run, BindsRanksInTurn) {
  const std::vector<int> processors = allowedProcessors();
  std::string expected;
  for (size_t rank = 0; rank < 3; rank++) {
    expected += "[rank " + std::to_string(rank) + "] Cpus_allowed_list:\t" +
                std::to_string(processors[rank % processors.size()]) + "\n";
  }
  EXPECT_EQ(shell("regloo run -n 3 --bind -- grep Cpus_allowed_list /proc/self/status | sort").out,
            expected);
}

}  // namespace
}  // namespace regloo::tools
