#include "os/cpu_quota.h"

#include <gtest/gtest.h>

#include <fstream>

#include "engine/net/machine_load.h"
#include "tests/support/temp_directory.h"

namespace regloo::test {
namespace {

class CpuQuotaTest : public testing::Test {
 protected:
  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_.path() / name).parent_path());
    std::ofstream(root_.path() / name) << text << "\n";
  }
  CpuQuota quota() const { return tightestCpuQuota(root_.path()).value_or(CpuQuota{0, 0}); }

 private:
  TempDirectory root_;
};

TEST_F(CpuQuotaTest, TakesTheTightestOfNestedGroups) {
  write("proc/self/cgroup", "0::/pods/a:1/rank0");
  write("sys/fs/cgroup/pods/a:1/rank0/cpu.max", "max 100000");
  EXPECT_EQ(quota().cores, 0);
  write("sys/fs/cgroup/pods/cpu.max", "800000 100000");
  write("sys/fs/cgroup/pods/a:1/cpu.max", "150000 100000");
  const CpuQuota first = quota();
  EXPECT_EQ(first.cores, 1.5);

  write("proc/self/cgroup", "0::/pods/a:1/rank1");
  EXPECT_EQ(quota().group, first.group);
  write("proc/self/cgroup", "0::/pods/b");
  EXPECT_EQ(quota().cores, 8);
  EXPECT_NE(quota().group, first.group);
}

TEST_F(CpuQuotaTest, FindsAContainersOwnGroupAtTheRootOfV1) {
  write("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/docker/1234\n0::/");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(quota().cores, 0);
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000");
  EXPECT_EQ(quota().cores, 2);
}

TEST(MachineLoad, CountsRanksAgainstTheirOwnQuota) {
  MachineLoad machine;
  for (int rank = 0; rank < 32; rank++) {
    machine.add({.first = 0, .count = 64, .limit = 4}, 1 + rank / 4);
  }
  EXPECT_FALSE(machine.isOversubscribed());
  machine.add({.first = 0, .count = 64, .limit = 4}, 2);
  EXPECT_TRUE(machine.isOversubscribed());
  EXPECT_TRUE(machine.exceedsQuota(2));
  EXPECT_FALSE(machine.exceedsQuota(1));
}

}  // namespace
}  // namespace regloo::test
