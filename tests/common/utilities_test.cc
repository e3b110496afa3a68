#include <gmock/gmock.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <list>
#include <thread>

#include "gloo/common/aligned_allocator.h"
#include "gloo/common/linux_devices.h"
#include "gloo/common/logging.h"
#include "gloo/common/utils.h"
#include "os/sysfs.h"
#include "tests/support/temp_directory.h"

namespace regloo {
namespace {

namespace fs = std::filesystem;
using Strings = std::vector<std::string>;

TEST(AlignedAllocator, AlignsContainers) {
  for (size_t size = 1; size < 100; size++) {
    const std::vector<char, gloo::aligned_allocator<char>> usual(size);
    const std::vector<float, gloo::aligned_allocator<float, 4096>> paged(size);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(usual.data()) % gloo::kBufferAlignment, 0U);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(paged.data()) % 4096, 0U);
  }
}

TEST(AlignedAllocator, RebindsAndTakesSmallAlignments) {
  const std::list<char, gloo::aligned_allocator<char, 1>> letters = {'a', 'b'};
  EXPECT_EQ(letters.back(), 'b');
}

TEST(AlignedAllocator, RejectsASizeThatOverflows) {
  EXPECT_THROW(gloo::aligned_allocator<double>().allocate(SIZE_MAX / 8 + 2), std::bad_alloc);
}

TEST(Utils, GetsTheHostname) {
  std::array<char, 256> name{};
  ASSERT_EQ(::gethostname(name.data(), name.size()), 0);
  EXPECT_EQ(gloo::getHostname(), name.data());
}

TEST(Utils, CutsALongThreadName) {
  std::array<char, 16> name{};
  std::thread([&] {
    gloo::setThreadName("0123456789abcdefghij");
    ::prctl(PR_GET_NAME, name.data());
  }).join();
  EXPECT_STREQ(name.data(), "0123456789abcde");
}

TEST(Utils, ReadsSwitchesFromTheEnvironment) {
  for (const auto& [variable, isOn] :
       {std::pair("GLOO_ENABLE_RANK_AS_SEQUENCE_NUMBER", &gloo::useRankAsSeqNumber),
        std::pair("GLOO_ENABLE_STORE_V2_API", &gloo::isStoreExtendedApiEnabled),
        std::pair("GLOO_DISABLE_CONNECTION_RETRIES", &gloo::disableConnectionRetries)}) {
    for (const std::string value : {"1", "True", "0", ""}) {
      ::setenv(variable, value.c_str(), 1);
      EXPECT_EQ(isOn(), value == "1" || value == "True") << variable << "=" << value;
    }
    ::unsetenv(variable);
    EXPECT_FALSE(isOn());
  }
}

TEST(Linux, KnowsThatLoopbackIsNotHardware) {
  EXPECT_EQ(gloo::interfaceToBusID("lo"), "");
  EXPECT_EQ(gloo::infinibandToBusID("lo"), "");
  EXPECT_EQ(gloo::getInterfaceSpeedByName("lo"), -1);
}

TEST(Linux, BusIdsOutliveTheCall) {
  EXPECT_EQ(&gloo::interfaceToBusID("lo"), &gloo::interfaceToBusID("lo"));
  EXPECT_EQ(&gloo::infinibandToBusID("lo"), &gloo::infinibandToBusID("lo"));
}

/// A GPU and a network NIC behind one switch, and a virtio NIC under another root.
class SysfsTest : public testing::Test {
 protected:
  SysfsTest() {
    addDevice("pci0000:00/0000:00:01.0", "0x060400");
    addDevice("pci0000:00/0000:00:01.0/0000:3b:00.0", "0x030200");
    addDevice("pci0000:00/0000:00:01.0/0000:3c:00.0", "0x020700");
    addDevice("pci0000:80/0000:80:02.0", "0x020000");
    addInterface("pci0000:00/0000:00:01.0/0000:3c:00.0/net/ib0", "200000");
    addInterface("pci0000:80/0000:80:02.0/virtio1/net/eth0", "-1");
  }

  void addDevice(const fs::path& place, const char* classCode) {
    std::ofstream(add(place, "bus/pci/devices") / "class") << classCode << "\n";
  }

  void addInterface(const fs::path& place, const char* speed) {
    std::ofstream(add(place, "class/net") / "speed") << speed << "\n";
  }

  fs::path add(const fs::path& place, const fs::path& index) {
    fs::path folder = root_.path() / "devices" / place;
    fs::create_directories(folder);
    fs::create_directories(root_.path() / index);
    fs::create_symlink(folder, root_.path() / index / place.filename());
    return folder;
  }

  test::TempDirectory root_;
  Sysfs sysfs_{root_.path()};
};

TEST_F(SysfsTest, FindsDevicesByClass) {
  EXPECT_EQ(sysfs_.pciDevices(gloo::kPCIClass3D), Strings{"0000:3b:00.0"});
  EXPECT_EQ(sysfs_.pciDevices(gloo::kPCIClassNetwork), (Strings{"0000:3c:00.0", "0000:80:02.0"}));
  EXPECT_EQ(Sysfs(root_.path() / "absent").pciDevices(gloo::kPCIClass3D), Strings{});
}

TEST_F(SysfsTest, CountsHops) {
  EXPECT_EQ(sysfs_.pciDistance("0000:3b:00.0", "0000:3B:00.0"), 0);
  EXPECT_EQ(sysfs_.pciDistance("0000:3b:00.0", "0000:3c:00.0"), 2);
  EXPECT_EQ(sysfs_.pciDistance("0000:3b:00.0", "0000:80:02.0"), 5);
  EXPECT_THROW(sysfs_.pciDistance("0000:3b:00.0", "0000:99:00.0"), gloo::EnforceNotMet);
  EXPECT_THROW(sysfs_.pciDistance("", "0000:3b:00.0"), gloo::EnforceNotMet);
}

TEST_F(SysfsTest, DescribesInterfaces) {
  EXPECT_EQ(sysfs_.busIdOf("net", "ib0"), "0000:3c:00.0");
  EXPECT_EQ(sysfs_.busIdOf("net", "eth0"), "0000:80:02.0");
  EXPECT_EQ(sysfs_.busIdOf("net", "absent"), "");
  EXPECT_EQ(sysfs_.interfaceSpeed("ib0"), 200000);
  EXPECT_EQ(sysfs_.interfaceSpeed("eth0"), -1);
  EXPECT_EQ(sysfs_.interfaceSpeed("absent"), -1);
}

}  // namespace
}  // namespace regloo
