// The choice of NICs, on made-up trees of sysfs.

#include "transport/rdma/affinity.h"

#include <gmock/gmock.h>

#include <fstream>
#include <iomanip>

#include "api/nics.h"
#include "gloo/common/string.h"
#include "tests/support/environment.h"
#include "tests/support/temp_directory.h"

namespace regloo::rdma {
namespace {

namespace fs = std::filesystem;
using gloo::MakeString;
using testing::ElementsAre;
using Names = std::vector<std::string>;

class Affinity : public testing::Test {
 protected:
  /// Returns the device's folder. Bus IDs rise in the order of adding.
  fs::path addDevice(const fs::path& parent, const char* classCode, int node) {
    const std::string busId =
        MakeString("0000:", std::hex, std::setw(2), std::setfill('0'), ++buses_, ":00.0");
    fs::path folder = link(root_.path() / "devices" / parent / busId, "bus/pci/devices");
    std::ofstream(folder / "class") << classCode << "\n";
    std::ofstream(folder / "numa_node") << node << "\n";
    return folder;
  }
  fs::path addSwitch(const fs::path& parent, int node) {
    return addDevice(parent, "0x060400", node);
  }
  void addGpu(const fs::path& parent, int node) {
    gpus_.push_back(addDevice(parent, "0x030200", node).filename());
  }
  void addNic(const fs::path& parent, int node, const std::string& name,
              const std::string& deviceClass = "infiniband") {
    link(addDevice(parent, "0x020700", node) / deviceClass / name, "class/" + deviceClass);
    nics_.insert(nics_.begin(), name);  // Their order must not matter.
  }
  void addCpu(int cpu, int node) const {
    const fs::path folder = root_.path() / MakeString("bus/node/devices/node", node);
    fs::create_directories(folder / MakeString("cpu", cpu));
  }

  /// Two GPUs and a NIC on each of four root buses.
  void makeP4d() {
    for (int bus = 0; bus < 4; bus++) {
      const std::string root = MakeString("pci0000:", bus);
      addNic(root, bus / 2, MakeString("efa", bus));
      addGpu(root, bus / 2);
      addGpu(root, bus / 2);
    }
  }

  /// Four NICs and a GPU on each of eight switches.
  void makeP5() {
    for (int gpu = 0; gpu < 8; gpu++) {
      const fs::path hub = addSwitch(MakeString("pci0000:", gpu), gpu / 4);
      for (int nic = 0; nic < 4; nic++) {
        addNic(addSwitch(hub, gpu / 4), gpu / 4, MakeString("efa", gpu, nic));
      }
      addGpu(addSwitch(hub, gpu / 4), gpu / 4);
    }
  }

  /// Two GPUs and two NICs on each of four switches, and a NIC for storage beside two of those.
  void makeDgx() {
    for (int pair = 0; pair < 4; pair++) {
      const fs::path upper = addSwitch(MakeString("pci0000:", pair), pair / 2);
      if (pair % 2 == 0) {
        addNic(addSwitch(upper, pair / 2), pair / 2, MakeString("storage", pair));
      }
      const fs::path lower = addSwitch(upper, pair / 2);
      for (const int gpu : {2 * pair, 2 * pair + 1}) {
        addGpu(addSwitch(lower, pair / 2), pair / 2);
        addNic(addSwitch(lower, pair / 2), pair / 2, MakeString("mlx", gpu));
      }
    }
  }

  /// With commas between them.
  std::string choose(const Locality& locality) const {
    Names chosen;
    for (const size_t index : chooseNearestNics(nics_, locality, sysfs_)) {
      chosen.push_back(nics_[index]);
    }
    return MakeString(chosen, ",");
  }

  Names chooseForAll(size_t ranks, const std::function<void(Locality&)>& place = {}) const {
    Names all;
    for (size_t rank = 0; rank < ranks; rank++) {
      Locality locality{rank, ranks};
      if (place) {
        place(locality);
      }
      all.push_back(choose(locality));
    }
    return all;
  }

  Names gpus_;
  Names nics_;
  test::TempDirectory root_;
  Sysfs sysfs_{root_.path()};

 private:
  fs::path link(const fs::path& folder, const fs::path& index) const {
    fs::create_directories(folder);
    fs::create_directories(root_.path() / index);
    fs::create_symlink(folder, root_.path() / index / folder.filename());
    return folder;
  }

  int buses_ = 0;
};

TEST_F(Affinity, OnP4dTwoRanksShareTheNicOfTheirBus) {
  makeP4d();
  EXPECT_THAT(chooseForAll(8),
              ElementsAre("efa0", "efa0", "efa1", "efa1", "efa2", "efa2", "efa3", "efa3"));
  EXPECT_THAT(chooseForAll(1), ElementsAre("efa0,efa1,efa2,efa3"));
  EXPECT_EQ(choose({.gpu = gpus_[5]}), "efa2");
}

TEST_F(Affinity, OnP5EachRankHasTheFourNicsOfItsGpu) {
  makeP5();
  const Names chosen = chooseForAll(8, [&](Locality& rank) { rank.gpu = gpus_[7 - rank.rank]; });
  for (int rank = 0; rank < 8; rank++) {
    const std::string own = MakeString("efa", 7 - rank);
    EXPECT_EQ(chosen[rank], MakeString(own, "0,", own, "1,", own, "2,", own, "3"));
  }
  EXPECT_EQ(chooseForAll(8), Names(chosen.rbegin(), chosen.rend()));
}

TEST_F(Affinity, OnDgxTheRanksCoverAllNicsButThoseForStorage) {
  makeDgx();
  EXPECT_THAT(chooseForAll(8, [](Locality& rank) { rank.numaNode = rank.rank / 4; }),
              ElementsAre("mlx0", "mlx1", "mlx2", "mlx3", "mlx4", "mlx5", "mlx6", "mlx7"));
  EXPECT_THAT(chooseForAll(2), ElementsAre("mlx0,mlx1,mlx2,mlx3", "mlx4,mlx5,mlx6,mlx7"));
  EXPECT_EQ(choose({.rank = 11, .ranks = 0}), "mlx3");
  EXPECT_EQ(choose({.gpu = "0000:0F:00.0"}), choose({.gpu = "0000:0f:00.0"}));
}

TEST_F(Affinity, RanksThatAreBoundKeepToTheirNodeInEitherOrder) {
  for (int nic = 0; nic < 8; nic++) {
    addNic(MakeString("pci0000:", nic), nic / 4, MakeString(nic / 4, "-", nic));
  }
  for (const bool inTurn : {false, true}) {
    const auto nodeOf = [&](size_t rank) { return static_cast<int>(inTurn ? rank % 2 : rank / 4); };
    const Names chosen =
        chooseForAll(8, [&](Locality& rank) { rank.numaNode = nodeOf(rank.rank); });
    EXPECT_THAT(chosen, testing::UnorderedElementsAreArray(nics_));
    for (size_t rank = 0; rank < 8; rank++) {
      EXPECT_EQ(chosen[rank][0] - '0', nodeOf(rank));
    }
  }
  EXPECT_EQ(choose({.numaNode = 5}), "0-0,0-1,0-2,0-3");
}

TEST_F(Affinity, ANodeIsThatOfAllTheCpus) {
  addCpu(0, 0);
  addCpu(1, 12);
  addCpu(3, 12);
  EXPECT_EQ(sysfs_.numaNodeOfCpus({1, 3}), 12);
  EXPECT_FALSE(sysfs_.numaNodeOfCpus({0, 1}));
}

TEST_F(Affinity, SlingshotIsFoundAndSharedOut) {
  const test::ScopedEnvironment unset(test::Environment{{"FI_PROVIDER", ""}});
  EXPECT_FALSE(bestNics(sysfs_));
  addNic("pci0000:0", 0, "cxi0", "cxi");
  addNic("pci0000:1", 1, "cxi1", "cxi");
  EXPECT_EQ(bestNics(sysfs_).value().transport, "libfabric");
  EXPECT_EQ(choose({.numaNode = 1}), "cxi1");
}

}  // namespace
}  // namespace regloo::rdma
