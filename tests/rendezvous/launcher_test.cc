#include "rendezvous/launcher/launcher.h"

#include <gmock/gmock.h>

#include <sstream>

#include "rendezvous/launcher/meeting_point.h"
#include "tests/support/environment.h"
#include "tests/support/ranks.h"

namespace regloo::test {
namespace {

using Kind = Launcher::Kind;
using Place = MeetingPoint::Kind;
using tcp_store::Hosting;
using testing::HasSubstr;

// Later words replace earlier ones.
Environment parse(const std::string& text) {
  Environment environment;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    environment[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }
  return environment;
}

// Slurm 22.05's, for the last task of `srun -N2 -n3 --mpi=pmi2` and for `sbatch -n3`.
const std::string kSrun = R"(
    PMI_FD=10 PMI_JOBID=3.0 PMI_RANK=2 PMI_SIZE=3 SLURM_JOB_ID=3 SLURM_JOB_NODELIST=node[1-2]
    SLURM_LOCALID=0 SLURM_NODEID=1 SLURM_NODELIST=node[1-2] SLURM_NTASKS=3 SLURM_PROCID=2
    SLURM_STEPID=0 SLURM_STEP_ID=0 SLURM_STEP_LAUNCHER_PORT=44863 SLURM_STEP_NODELIST=node[1-2]
    SLURM_STEP_NUM_NODES=2 SLURM_STEP_NUM_TASKS=3 SLURM_STEP_TASKS_PER_NODE=2,1
    SLURM_TASKS_PER_NODE=2,1 )";
const std::string kSbatch = R"(
    SLURM_JOB_ID=7 SLURM_JOB_NODELIST=node1 SLURM_LOCALID=0 SLURM_NODEID=0 SLURM_NODELIST=node1
    SLURM_NTASKS=3 SLURM_PROCID=0 SLURM_TASKS_PER_NODE=3 )";

const std::string kPlain = " RANK=1 WORLD_SIZE=4 ";
const std::string kMaster = " MASTER_ADDR=head MASTER_PORT=29500 ";
const std::string kTorchrun = kPlain + kMaster + R"(LOCAL_WORLD_SIZE=2 TORCHELASTIC_RUN_ID=none
    TORCHELASTIC_RESTART_COUNT=0 TORCHELASTIC_USE_AGENT_STORE=True )";
const std::string kOpenMpi = R"( OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4
    OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_NAMESPACE=246808577 )";
const std::string kMpich = " PMI_RANK=1 PMI_SIZE=4 MPI_LOCALNRANKS=2 ";

Kind kindUnder(const std::string& variables) {
  const ScopedEnvironment environment(parse(variables));
  return findLauncher().kind;
}

std::string idUnder(const std::string& variables, int size, const std::string& given = "") {
  const ScopedEnvironment environment(parse(variables));
  return runIdFor(given, size);
}

MeetingPoint pointUnder(const std::string& variables) {
  const ScopedEnvironment environment(parse(variables));
  const Launcher launcher = findLauncher();
  return findMeetingPoint(launcher, readNumber(launcher.rank).value_or(0),
                          readNumber(launcher.size).value_or(2));
}

std::string errorUnder(const std::string& variables) {
  return errorOf<gloo::EnforceNotMet>([&] { pointUnder(variables); });
}

TEST(Launcher, IsTheOneUsuallyInsideWhenNoAncestorTells) {
  EXPECT_EQ(kindUnder(kSrun), Kind::Slurm);
  EXPECT_EQ(kindUnder(kSrun + kTorchrun), Kind::Torchrun);
  EXPECT_EQ(kindUnder(kSrun + kOpenMpi), Kind::OpenMpi);
  EXPECT_EQ(kindUnder(kSrun + kMpich), Kind::Mpich);
  EXPECT_EQ(kindUnder(kSrun + kPlain), Kind::Plain);
  EXPECT_EQ(kindUnder(kOpenMpi + kTorchrun), Kind::Torchrun);
  EXPECT_EQ(kindUnder(kTorchrun + "REGLOO_LAUNCH_ID=x"), Kind::ReglooRun);
  EXPECT_EQ(kindUnder(kSrun + "RANK=7"), Kind::Slurm);
}

TEST(Launcher, ABatchScriptIsNoLaunch) {
  EXPECT_EQ(kindUnder(kSbatch), Kind::Plain);
  EXPECT_EQ(idUnder(kSbatch, 3), "");
}

TEST(Launcher, CopyingItsNumbersToRankAndWorldSizeKeepsItsJob) {
  const ScopedEnvironment environment(parse(kSrun + "RANK=0 WORLD_SIZE=3"));
  const Launcher launcher = findLauncher();
  EXPECT_EQ(launcher.job, "slurm-3.0");
  EXPECT_EQ(readNumber(launcher.rank), 0);
}

TEST(RunId, IsTheArgumentThenTheSettingThenTheJobOfThatSize) {
  EXPECT_EQ(idUnder(kSrun + "REGLOO_RUN_ID=set", 3, "given"), "given");
  EXPECT_EQ(idUnder(kSrun + "REGLOO_RUN_ID=set", 5), "set");
  EXPECT_EQ(idUnder(kSrun, 3), "slurm-3.0");
  EXPECT_EQ(idUnder(kSrun + "SLURM_STEP_ID=4 SLURM_RESTART_COUNT=2", 3), "slurm-3.4-2");
  EXPECT_EQ(idUnder(kSrun, 2), "");
  EXPECT_EQ(idUnder(kOpenMpi, 4), "openmpi-246808577");
  EXPECT_EQ(idUnder(kPlain + "REGLOO_LAUNCH_ID=x", 4), "x");
  EXPECT_EQ(idUnder(kMpich, 4), "");
  EXPECT_EQ(idUnder(kPlain + kMaster, 4), "");
}

TEST(RunId, CountsTorchrunsRestartsOnlyOnOneNode) {
  const std::string restarted = "TORCHELASTIC_RESTART_COUNT=1 MASTER_ADDR=localhost";
  EXPECT_EQ(idUnder(kTorchrun, 4), idUnder(kTorchrun + restarted, 4));
  const std::string oneNode = kTorchrun + "LOCAL_WORLD_SIZE=4 ";
  EXPECT_NE(idUnder(oneNode, 4), idUnder(oneNode + restarted, 4));
  EXPECT_NE(idUnder(kTorchrun, 4), idUnder(kTorchrun + "MASTER_PORT=29501", 4));
}

TEST(RunId, OddVariablesAreNoError) {
  for (const std::string& launch : {kSrun, kTorchrun, kOpenMpi, kMpich}) {
    for (const auto& [name, value] : parse(launch)) {
      for (const char* odd : {"=", "=-1", "=x[", "=99999999999999999999"}) {
        EXPECT_NO_THROW(idUnder(gloo::MakeString(launch, name, odd), 4)) << name << odd;
      }
    }
  }
}

TEST(MeetingPoints, RankZeroServesAtTheMasterUnlessTorchrunDoes) {
  const MeetingPoint point = pointUnder(kPlain + kMaster);
  EXPECT_EQ(std::tie(point.kind, point.place, point.port, point.hosting),
            std::make_tuple(Place::TcpStore, "head", 29500, Hosting::None));
  EXPECT_EQ(pointUnder(kPlain + kMaster + "RANK=0").hosting, Hosting::Everywhere);
  EXPECT_EQ(pointUnder(kPlain + kMaster + "MASTER_ADDR=[::1]").place, "::1");
  EXPECT_EQ(pointUnder(kSrun + kMaster).place, "head");
  EXPECT_EQ(pointUnder(kTorchrun + "LOCAL_WORLD_SIZE=4").kind, Place::TorchrunStore);
  EXPECT_EQ(pointUnder(kTorchrun + "TORCHELASTIC_USE_AGENT_STORE=False").kind, Place::TcpStore);
}

TEST(MeetingPoints, RankZeroKeepsToLoopbackOnlyIfToldAndSaysSo) {
  for (const char* local : {"MASTER_ADDR=localhost", "MASTER_ADDR=127.0.1.1", "MASTER_ADDR=::1",
                            "LOCAL_WORLD_SIZE=4"}) {
    const MeetingPoint point = pointUnder(gloo::MakeString(kPlain, kMaster, "RANK=0 ", local));
    EXPECT_EQ(point.hosting, Hosting::AtName) << local;
    EXPECT_THAT(point.advice, HasSubstr("listens on loopback only")) << local;
  }
}

TEST(MeetingPoints, ANameThatNoHostCouldHaveIsRefused) {
  for (const char* name :
       {"a,b", "node[1-2]", "$HEAD", "'head'", "tcp://head", "a..b", "-a", "10.0.0.256", "10.0.1",
        "010.0.0.1", "29500", "[::1]:80", "fd00:::1", "fe80::1", "fe80::1%absent0"}) {
    EXPECT_THAT(errorUnder(gloo::MakeString(kPlain, kMaster, "MASTER_ADDR=", name)),
                HasSubstr(gloo::MakeString("MASTER_ADDR is \"", name)));
  }
  for (const char* name :
       {"job_head-1.example.", "3f2a9c", "123456789012", "0.0.0.0", "fe80::1%lo"}) {
    EXPECT_EQ(pointUnder(gloo::MakeString(kPlain, kMaster, "MASTER_ADDR=", name)).place, name);
  }
}

TEST(MeetingPoints, TheStoresPortsAreKnownBeforeItOpens) {
  const int derived = pointUnder(kSrun).port;
  const ScopedEnvironment environment(parse(kSrun + kMaster));
  EXPECT_THAT(storePorts(""), testing::ElementsAre(derived, 29500));
  EXPECT_THAT(storePorts("tcp://head:7"), testing::ElementsAre(7, 29500));
  EXPECT_THAT(storePorts("nonsense"), testing::IsEmpty());
}

TEST(MeetingPoints, OneHostsJobHasADirectoryOfItsOwn) {
  const std::string oneNode = kSrun + kMaster + "SLURM_STEP_TASKS_PER_NODE=3 TMPDIR=/scratch ";
  EXPECT_EQ(pointUnder(oneNode).kind, Place::PrivateDirectory);
  EXPECT_THAT(pointUnder(oneNode).place, testing::StartsWith("/scratch/regloo-"));
  EXPECT_NE(pointUnder(oneNode).place, pointUnder(oneNode + "SLURM_STEP_ID=1").place);
}

TEST(MeetingPoints, SlurmsFirstNodeServes) {
  for (const auto& [list, first] : Environment{{"node[1-2]", "node1"},
                                               {"a,b[1-2]", "a"},
                                               {"gpu-a[007,010-012],x", "gpu-a007"},
                                               {"r[2-3]-n[08]x,y", "r2-n08x"}}) {
    EXPECT_EQ(pointUnder(gloo::MakeString(kSrun, "SLURM_STEP_NODELIST=", list)).place, first);
  }
  EXPECT_EQ(pointUnder(kSrun + "SLURM_PROCID=0 SLURM_NODEID=0 SLURMD_NODENAME=node2").hosting,
            Hosting::None);
  EXPECT_EQ(pointUnder(kSrun + "SLURM_LOCALID=1 SLURMD_NODENAME=node1").hosting, Hosting::None);
  EXPECT_EQ(pointUnder(kSrun).hosting, Hosting::AtName);
  const MeetingPoint first = pointUnder(kSrun + "SLURMD_NODENAME=node1");
  EXPECT_EQ(first.hosting, Hosting::Everywhere);
  EXPECT_EQ(first.port, pointUnder(kSrun).port);
  EXPECT_NE(first.port, pointUnder(kSrun + "SLURM_STEP_ID=1").port);
}

TEST(MeetingPoints, ErrorsNameWhatToSet) {
  EXPECT_THAT(errorUnder(kOpenMpi), HasSubstr("mpirun -x REGLOO_STORE=tcp://"));
  EXPECT_THAT(errorUnder(kMpich), HasSubstr("mpirun -genv REGLOO_STORE tcp://"));
  EXPECT_THAT(errorUnder(kPlain), HasSubstr("export REGLOO_STORE=tcp://"));
  EXPECT_THAT(errorUnder(kPlain + "MASTER_ADDR=head"), HasSubstr("needs MASTER_PORT"));
  EXPECT_THAT(errorUnder(kPlain + "MASTER_PORT=1"), HasSubstr("needs MASTER_ADDR"));
  EXPECT_THAT(errorUnder(kPlain + kMaster + "MASTER_PORT=65536"), HasSubstr("from 1 to 65535"));
  EXPECT_THAT(errorUnder(kPlain + kMaster + "MASTER_ADDR=head:1"), HasSubstr("MASTER_ADDR is"));
  EXPECT_THAT(errorUnder(kSrun + "SLURM_STEP_NODELIST=n[1"), HasSubstr("SLURM_STEP_NODELIST is"));
}

}  // namespace
}  // namespace regloo::test
