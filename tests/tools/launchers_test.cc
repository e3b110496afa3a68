// The real launchers. They listen on every interface, so all of them run on test hosts.

#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>

#include "rendezvous/store/torch_store.h"
#include "tests/support/hosts.h"
#include "tests/support/ranks.h"
#include "tests/tools/shell.h"

namespace regloo::tools {
namespace {

using namespace std::chrono_literals;
using test::Hosts;
using testing::HasSubstr;

// Where scripts/test puts PyTorch.
constexpr const char* kFindTorch = "PATH=~/.cache/regloo/torch/bin:$PATH\n";
constexpr const char* kThreeRanks = "0/3 3\n1/3 3\n2/3 3\n";
constexpr const char* kTwoRanks = "0/2 1\n1/2 1\n";

#define SKIP_WITHOUT(program)                                                   \
  if (shell(kFindTorch + std::string("command -v ") + (program)).status != 0) { \
    GTEST_SKIP() << (program) << " is missing";                                 \
  }

class Launchers : public testing::Test {
 protected:
  void SetUp() override {
    REGLOO_SKIP_WITHOUT_HOSTS();
    hosts_.emplace(2);
  }

  void onHosts(int count, const std::function<void(int)>& body) {
    test::Processes processes(count, [&](int host) {
      hosts_->enter(host);
      ::setenv("HOST", std::to_string(host).c_str(), 1);
      ::setenv("FIRST", Hosts::name(0).c_str(), 1);
      ::setenv("SECOND", Hosts::name(1).c_str(), 1);
      ::setenv("SHARED", shared_.path().c_str(), 1);
      body(host);
    });
    for (int host = 0; host < count; host++) {
      EXPECT_EQ(processes.wait(host), 0) << "host " << host;
    }
  }

  static Outcome run(const std::string& script) {
    return shell(kFindTorch + std::string("mkdir tmp; export TMPDIR=$PWD/tmp\n") +
                 "set -eo pipefail; { " + script + "\n} | sort");
  }

  /// Runs the script on that many hosts, whose lines together must be `expected`.
  void expectLines(int hosts, const std::string& script, const std::string& expected) {
    onHosts(hosts, [&](int host) {
      const Outcome outcome = run(script);
      EXPECT_EQ(outcome.status, 0) << outcome.err;
      std::ofstream(shared_.path() / gloo::MakeString("out", host)) << outcome.out;
    });
    EXPECT_EQ(shell("cd " + shared_.path().string() + "; sort out*; rm out*").out, expected);
  }

  void expectFailure(const std::string& script, const std::string& text) {
    onHosts(1, [&](int /*host*/) {
      const Outcome outcome = run(script);
      EXPECT_NE(outcome.status, 0);
      EXPECT_THAT(outcome.err, HasSubstr(text));
    });
  }

  /// Makes $SHARED/rsh, which runs a command on the second host while the result lives.
  test::Processes serveRemoteShell() {
    const auto rsh = shared_.path() / "rsh";
    std::ofstream(rsh) << "#!/bin/bash\nshift; cd " << shared_.path() << R"sh(
        until [[ -s pid ]]; do sleep 0.01; done
        exec nsenter -t "$(<pid)" -n -u -m env -i PATH="$PATH" sh -c "$*")sh";
    std::filesystem::permissions(rsh, std::filesystem::perms::owner_all);
    return test::Processes(1, [&](int /*process*/) {
      hosts_->enter(1);
      std::ofstream(shared_.path() / "pid") << ::getpid();
      ::pause();
    });
  }

  std::optional<Hosts> hosts_;
  test::TempDirectory shared_;
};

TEST_F(Launchers, PlainVariablesJoinTwoHosts) {
  expectLines(2, "RANK=$HOST WORLD_SIZE=2 MASTER_ADDR=$FIRST MASTER_PORT=29500 rank_sum",
              kTwoRanks);
}

// Each rank of these connects once.
const std::string kMeet = " regloo bench barrier -i 1 | sed -n 's/.*\\(2 ranks\\).*/\\1/p'";
constexpr const char* kMet = "2 ranks\n";
const std::string kPair = "export RANK=$HOST WORLD_SIZE=2 MASTER_PORT=29500; ";
const std::string kStep =
    "export SLURM_JOB_ID=4 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 REGLOO_SECRET=word; ";

TEST_F(Launchers, RankZeroNeedNotKnowOrReachTheAddressThatOthersDial) {
  hosts_->setHostsFile(1, Hosts::address(0) + " front\n");
  // On rank 0's host the name is first unknown, and then an address where nothing answers.
  const std::string command = kPair + "MASTER_ADDR=front" + kMeet;
  for (const char* names : {"", "10.77.9.9 front\n"}) {
    hosts_->setHostsFile(0, names);
    expectLines(2, command, kMet);
  }
}

TEST_F(Launchers, ATimeoutSaysThatRankZeroKeptToLoopback) {
  expectFailure(kPair + "MASTER_ADDR=localhost regloo bench --timeout 100ms",
                "so rank 0 listens on loopback only");
}

TEST_F(Launchers, ACableNeedsOnlyLinkLocalAddresses) {
  REGLOO_SKIP_WITHOUT_IPV6();
  for (const auto& [address, master] : {std::pair("169.254.7.%/16", "169.254.7.1"),
                                        std::pair("fe80::7:%/64 nodad", "fe80::7:1%eth0")}) {
    for (int host = 0; host < 2; host++) {
      std::string own = address;
      own.replace(own.find('%'), 1, std::to_string(host + 1));
      hosts_->configure(host, "address flush dev eth0\naddress add " + own + " dev eth0");
    }
    expectLines(2, gloo::MakeString(kPair, "MASTER_ADDR=", master, kMeet), kMet);
  }
}

TEST_F(Launchers, SlurmMayNumberItsNodesInAnotherOrderThanItListsThem) {
  expectLines(2,
              kStep + R"(SLURM_STEP_NODELIST=$FIRST,$SECOND SLURM_LOCALID=0 \
      SLURM_PROCID=$((1 - HOST)) SLURM_NODEID=$((1 - HOST)))" +
                  kMeet,
              kMet);
}

TEST_F(Launchers, SlurmIsAskedForANodeWhoseNameDoesNotResolve) {
  expectLines(2,
              kStep + R"(echo "echo NodeName=\$3 NodeAddr=$FIRST Port=6818" >scontrol
      chmod +x scontrol
      PATH=$PWD:$PATH SLURM_STEP_NODELIST=n[0-1] SLURMD_NODENAME=n$HOST SLURM_LOCALID=0 \
      SLURM_PROCID=$HOST)" +
                  kMeet,
              kMet);
}

TEST_F(Launchers, TasksOfOneNodeNeedNotShareATemporaryDirectory) {
  expectLines(1,
              kStep + R"(export SLURM_STEP_TASKS_PER_NODE=2 MASTER_ADDR=$FIRST; mkdir other
      SLURM_PROCID=1 TMPDIR=$PWD/other regloo bench barrier -i 1 &
      SLURM_PROCID=0)" +
                  kMeet + "; wait $!",
              kMet);
}

TEST_F(Launchers, TheDoctorComparesTwoHostsButNotTheirAddresses) {
  hosts_->configure(
      1, "link add extra0 type bridge\naddress add 198.18.9.1/32 dev extra0\nlink set extra0 up");
  expectLines(2, R"(RANK=$HOST WORLD_SIZE=2 MASTER_ADDR=$FIRST MASTER_PORT=29500 regloo doctor |
      sed -n '/^differs/p; s/.* tcp *\(1 link verified\).*/\1/p')",
              "1 link verified\ndiffers between ranks: network, interface extra0\n");
}

struct Mpi {
  const char* name;
  std::string program;
  std::string flags;
  std::string onBothHosts;
  std::string passStore;
};

void PrintTo(const Mpi& mpi, std::ostream* out) {
  *out << mpi.name;
}

class Mpirun : public Launchers, public testing::WithParamInterface<Mpi> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(GetParam().program);
    Launchers::SetUp();
  }

  const std::string mpirun_ = GetParam().program + " " + GetParam().flags + " ";
};

INSTANTIATE_TEST_SUITE_P(
    , Mpirun,
    testing::Values(
        Mpi{"Mpich", "mpirun.mpich", "",
            "-launcher rsh -launcher-exec $SHARED/rsh -hosts $FIRST:2,$SECOND:1",
            "-genv REGLOO_STORE "},
        Mpi{"OpenMpi", "mpirun.openmpi", "--allow-run-as-root --oversubscribe",
            "--mca plm_rsh_agent $SHARED/rsh --mca rtc ^hwloc --host $FIRST:2,$SECOND:1",
            "-x REGLOO_STORE="}),
    [](const auto& test) { return test.param.name; });

TEST_P(Mpirun, OneHostNeedsNoSettingAndLeavesNothing) {
  expectLines(1, mpirun_ + "-n 3 rank_sum; find tmp -name 'regloo*'", kThreeRanks);
}

TEST_P(Mpirun, TwoJobsAtOnceKeepApart) {
  // Each with its own session directory, which two mpiruns would race to make.
  const std::string job = "OMPI_MCA_orte_tmpdir_base=$(mktemp -d) " + mpirun_;
  expectLines(1, job + "-n 2 rank_sum >a & " + job + "-n 2 rank_sum >b; wait $!; cat a b",
              "0/2 1\n0/2 1\n1/2 1\n1/2 1\n");
}

TEST_P(Mpirun, StartsTheBenchmark) {
  expectLines(1, mpirun_ + "-n 2 regloo bench -e 8 -i 1 | grep -o '2 ranks'", "2 ranks\n");
}

TEST_P(Mpirun, StartsTheDoctor) {
  expectLines(1, mpirun_ + "-n 3 regloo doctor | grep -o '3 links verified'", "3 links verified\n");
}

TEST_P(Mpirun, TheInnermostLauncherWins) {
  expectLines(1, "regloo run -n 1 --no-labels -- " + mpirun_ + "-n 3 rank_sum", kThreeRanks);
  expectLines(1, "RANK=0 WORLD_SIZE=1 " + mpirun_ + "-n 3 rank_sum", kThreeRanks);
  expectLines(1, mpirun_ + "-n 1 regloo run -n 3 --no-labels -- rank_sum", kThreeRanks);
}

TEST_P(Mpirun, TwoHostsWorkWithTheSettingThatTheErrorNames) {
  const test::Processes remote = serveRemoteShell();
  const std::string start = mpirun_ + GetParam().onBothHosts + " -n 3 ";
  expectFailure(start + "rank_sum", "mpirun " + GetParam().passStore + "tcp://HOST:PORT");
  expectLines(1, start + GetParam().passStore + "tcp://$FIRST:29500 rank_sum", kThreeRanks);
}

TEST_F(Launchers, AnMpiContextConnectsOverMpi) {
  SKIP_WITHOUT("rank_over_mpi");
  for (const std::string mode : {"managed", "borrowed"}) {
    expectLines(1, "mpirun.mpich -n 3 rank_over_mpi " + mode, "passed\npassed\npassed\n");
  }
}

class Torchrun : public Launchers {
 protected:
  void SetUp() override {
    SKIP_WITHOUT("torchrun");
    Launchers::SetUp();
  }

  // At the first attempt rank 1 fails, and the others are stopped in the middle of a start-up.
  const std::string restartingRank_ = R"( --max-restarts 1 --no-python bash -c '
      [[ -e $SHARED/tried$RANK ]] && exec rank_sum
      touch $SHARED/tried$RANK
      rank_sum >/dev/null || echo "the first attempt failed"
      ((RANK != 1)) && exec rank_sum')";
};

TEST_F(Torchrun, StaticRendezvousSurvivesARestart) {
  expectLines(1, "torchrun --nproc-per-node 3 --master-port 29500" + restartingRank_, kThreeRanks);
}

// Only the node whose rank failed counts a restart.
TEST_F(Torchrun, C10dRendezvousSurvivesARestartOnTwoHosts) {
  expectLines(2, "torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint $FIRST" + restartingRank_,
              kTwoRanks);
}

TEST_F(Torchrun, ItsStoreKeepsOurKeysButIsNoTcpStoreOfOurs) {
  onHosts(1, [](int /*host*/) {
    const std::vector<char> first{'a', 0, 'b'};
    const std::vector<char> second(100000, 'x');
    TorchStore store("127.0.0.1", 29500, 120s);
    gloo::ReusableKeys& keys = *store.reusableKeys();
    EXPECT_THROW(keys.peek("key", 0ms), gloo::StoreUnreachable);

    const std::string serve = kFindTorch + std::string(R"py(exec python -c "if True:
        import sys, torch.distributed
        store = torch.distributed.TCPStore('127.0.0.1', 29500, is_master=True)
        sys.stdin.read()")py");
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> server(::popen(serve.c_str(), "w"), ::pclose);
    store.set("key", first);
    EXPECT_THROW(store.set("key", second), gloo::EnforceNotMet);
    EXPECT_EQ(store.get("key"), first);
    keys.replace("key", second);
    keys.removeIf("key", first);
    EXPECT_EQ(keys.peek("key", 0ms), second);
    keys.removeIf("key", second);
    keys.removeIf("never", second);
    EXPECT_TRUE(keys.peek("key", 5ms).empty());
    EXPECT_THAT(test::errorOf<gloo::IoException>([&] {
                  store.wait({"key", "never"}, 5ms);
                }),
                HasSubstr("\"key\", \"never\""));
    store.set("key", first);

    const Outcome plain =
        run("RANK=0 WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 "
            "regloo bench --timeout 1s");
    EXPECT_THAT(plain.err, HasSubstr("not held by anything else, such as torch.distributed"));
    EXPECT_EQ(store.get("key"), first);

    server.reset();
    EXPECT_THROW(keys.peek("key", 0ms), gloo::StoreUnreachable);
  });
}

}  // namespace
}  // namespace regloo::tools
