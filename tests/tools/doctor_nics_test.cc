// The doctor's checks of NICs, on machines that exist only as files.

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "doctor/checks.h"
#include "gloo/config.h"
#include "tests/support/environment.h"
#include "tests/support/temp_directory.h"
#include "tools/doctor/report.h"

namespace regloo::doctor {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using ibverbs::Gid;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class DoctorNics : public testing::Test {
 protected:
  DoctorNics() {
    machine_.root = root_.path();
    machine_.surveyPorts = [this] { return ports_; };
    machine_.forkIsSafe = [] { return true; };
    choose("ibverbs");
  }

  void choose(const std::string& transport) {
    machine_.chosen = {transport, [](const tcp::Placement&) { return rdma::Rails(); }};
  }

  void write(const std::string& path, const std::string& text = "") const {
    fs::create_directories((root_.path() / path).parent_path());
    std::ofstream(root_.path() / path) << text << "\n";
  }

  void addNic(const std::string& name, const std::string& driver, const std::string& state) {
    const std::string folder = "sys/class/infiniband/" + name;
    write(folder + "/ports/1/state", state);
    write(folder + "/ports/1/rate", "100 Gb/sec (4X EDR)");
    write(folder + "/device/vendor");
    write("sys/bus/pci/drivers/" + driver + "/bind");
    fs::create_symlink(root_.path() / "sys/bus/pci/drivers" / driver,
                       root_.path() / folder / "device/driver");
    write(MakeString("sys/class/infiniband_verbs/uverbs", nicCount_++, "/ibdev"), name);
  }

  void addPort(const std::string& nic, const std::string& problem, Gid::Reach reach = Gid::kIpv4) {
    ibverbs::Port& port = ports_.emplace_back();
    port.nic = nic;
    port.number = 1;
    port.problem = problem;
    port.roce = true;
    port.mtuBytes = 1024;
    port.gids = {{3, reach}};
  }

  // A line for each finding: "status name: value; detail -> remedy".
  std::string run(void (*check)(const Machine&, Area&)) const {
    Area area{"area"};
    check(machine_, area);
    std::string lines;
    for (const gloo::Finding& found : area.findings) {
      EXPECT_TRUE(found.status < Status::Warning || !found.remedy.empty()) << found.name;
      lines += MakeString(tools::doctor::toString(found.status), " ", found.name, ": ", found.value,
                          "; ", found.detail, " -> ", found.remedy, "\n");
    }
    return lines;
  }

  const test::ScopedEnvironment environment_{test::Environment{{"REGLOO_IFNAME", "lo"}}};
  test::TempDirectory root_;
  Machine machine_;
  std::vector<ibverbs::Port> ports_;
  int nicCount_ = 0;
};

TEST_F(DoctorNics, NoticesThatAContainerLacksTheDeviceFiles) {
  addNic("mlx5_0", "mlx5_core", "4: ACTIVE");
  addNic("mlx5_1", "mlx5_core", "4: ACTIVE");
  EXPECT_THAT(run(checkNics),
              ContainsRegex("problem /dev/infiniband: missing.*--device /dev/infiniband"));
  write("dev/infiniband/rdma_cm");
  EXPECT_THAT(run(checkNics), ContainsRegex("problem mlx5_0: .*uverbs0 cannot be opened"));

  write("dev/infiniband/uverbs1");
  EXPECT_THAT(run(checkNics), ContainsRegex("note mlx5_0: .*ok mlx5_1: driver mlx5_core"));
  fs::remove_all(root_.path() / "sys/class/infiniband_verbs");
  EXPECT_THAT(run(checkNics), ContainsRegex("problem mlx5_1: .*modprobe ib_uverbs"));
}

TEST_F(DoctorNics, JudgesANicByWhetherItWasMeantToBeUsed) {
  addNic("irdma0", "ice", "1: DOWN");
  addPort("irdma0", "it is down");
  EXPECT_THAT(run(checkIbverbs), HasSubstr("warning irdma0:1: unusable;  -> it is down"));
  machine_.transport = "ibverbs";
  EXPECT_THAT(run(checkIbverbs), HasSubstr("problem irdma0:1: unusable;  -> it is down"));
  machine_.transport = "tcp";
  machine_.chosen.reset();
  EXPECT_THAT(run(checkIbverbs) + run(checkNics), Not(ContainsRegex("warning|problem")));
}

TEST_F(DoctorNics, ListsPortsAndGids) {
  if (GLOO_USE_IBVERBS == 0) {
    GTEST_SKIP() << "this build has no ibverbs";
  }
  for (const char* name : {"a", "b", "c", "d"}) {
    addNic(name, "mlx5_core", "4: ACTIVE");
  }
  EXPECT_THAT(run(checkIbverbs), ContainsRegex("problem a: not seen.*ibverbs-providers"));
  addPort("a", "");
  addPort("b", "", Gid::kLinkLocal);
  addPort("c", "it is down");
  EXPECT_THAT(
      run(checkIbverbs),
      ContainsRegex(
          "ok a:1: RoCE, MTU 1024, 100 Gb/sec .4X EDR.; GID 3.*"
          "warning b:1: .*no routable GID.*note c:1: unusable;  -> it is down.*note d: not"));
}

TEST_F(DoctorNics, ReportsWhatKeepsTheNicsFromStarting) {
  addNic("rdmap0", "efa", "4: ACTIVE");
  machine_.chosen = {"libfabric", [](const tcp::Placement&) -> rdma::Rails {
                       throw gloo::IoException("fi_mr_reg failed");
                     }};
  machine_.forkIsSafe = [] { return false; };
  EXPECT_THAT(run(checkNics), ContainsRegex("warning fork: .*FI_EFA_FORK_SAFE=1.*problem set-up: "
                                            "libfabric cannot start, so TCP.*fi_mr_reg failed"));
}

TEST_F(DoctorNics, MindsALowLockLimitOnlyWhereThereAreNics) {
  machine_.lockLimit = [] { return size_t{64} << 10; };
  EXPECT_THAT(run(checkLimits),
              ContainsRegex("warning locked memory: 64 KiB.*32 MiB.*--ulimit memlock=-1"));
  machine_.chosen.reset();
  EXPECT_THAT(run(checkLimits), HasSubstr("ok locked memory: 64 KiB"));
}

TEST_F(DoctorNics, SaysWhichCopyOfLibfabricWins) {
  addNic("rdmap0", "efa", "4: ACTIVE");
  choose("libfabric");
  machine_.surveyLibfabric = [] {
    return libfabric::Survey{"1.18", "1.11", "/old/libfabric.so.1", {{"tcp", {"lo"}}}};
  };
  for (const std::string folder : {"old", "cached", "opt/amazon/efa/lib64", "opt/other/lib"}) {
    write(folder + "/libfabric.so.1");
  }
  fs::create_symlink("lib64", root_.path() / "opt/amazon/efa/lib");
  write("opt/amazon/efa/lib64/pkgconfig/libfabric.pc", "Name: libfabric\nVersion: 1.18.1");
  write("etc/ld.so.cache",
        "\0/old/libfabric.so.1\0/gone/libfabric.so.1\0/cached/libfabric.so.1\0"s);

  const std::string lines = run(checkLibfabric);
  EXPECT_THAT(lines, ContainsRegex("release 1.11 is loaded from /old/libfabric.so.1.*"
                                   "release 1.18.*ok provider tcp.*problem provider efa: absent.*"
                                   "note /cached/libfabric.so.1: not loaded: in the ld.so cache.*"
                                   "warning /opt/amazon/efa/lib/libfabric.so.1: .*1.18.1.*"
                                   "note /opt/other/lib/libfabric.so.1: not loaded: off"));
  EXPECT_THAT(lines, Not(ContainsRegex("/gone|lib64|note /old")));
}

}  // namespace
}  // namespace regloo::doctor
