// What the engine may spend: memory, allocations and processor time.

#include <sys/mman.h>

#include <ctime>
#include <fstream>
#include <thread>

#include "gloo/allreduce.h"
#include "tests/engine/sums.h"
#include "tests/support/allocations.h"
#include "tests/support/sanitizer.h"
#include "tests/support/temp_directory.h"

namespace regloo::test {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;

/// A field such as "VmRSS:" from a file in /proc.
size_t bytesOf(const char* field, const char* file = "/proc/self/status") {
  std::ifstream in(file);
  for (std::string word; in >> word && word != field;) {
  }
  size_t kibibytes = 0;
  EXPECT_TRUE(in >> kibibytes) << field;
  return kibibytes * 1024;
}

size_t mappedSharedBytes() {
  std::ifstream maps("/proc/self/maps");
  size_t bytes = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.find("memfd:regloo") != std::string::npos) {
      bytes += std::stoull(line.substr(line.find('-') + 1), nullptr, 16) -
               std::stoull(line, nullptr, 16);
    }
  }
  return bytes;
}

bool allEqual(const std::vector<uint8_t>& data, size_t begin, size_t end, uint8_t value) {
  return data[begin] == value && std::memcmp(&data[begin], &data[begin + 1], end - begin - 1) == 0;
}

using Resources = WiringTest;

TEST_P(Resources, MemoryDoesNotGrowWithTheMessage) {
  REGLOO_SKIP_IF_SANITIZED("the sanitizer's own memory would be counted");
  constexpr int kRanks = 3;
  const TempDirectory directory;
  Processes ranks(kRanks, [&](int rank) {
    std::vector<uint8_t> data(256 * kMebibyte, 1);
    const size_t before = bytesOf("VmRSS:");
    const Context context = connectThrough(directory.path(), rank, kRanks, GetParam());
    uint8_t expected = 1;
    for (const auto algorithm : algorithmsFor(gloo::CollectiveKind::Allreduce)) {
      context->run(sumOf(data, algorithm));
      expected *= kRanks;
      // Shared memory counts in full, whether this rank has touched it or not.
      const size_t peak = bytesOf("VmHWM:") - bytesOf("RssShmem:") + mappedSharedBytes();
      // Three pools of 3 MiB, the two budgets of 4 MiB that a sleeping rank may fill, and code.
      EXPECT_LT(peak, before + 20 * kMebibyte) << toString(algorithm);
    }
    EXPECT_TRUE(allEqual(data, 0, data.size(), expected));
  });
  for (int rank = 0; rank < kRanks; rank++) {
    EXPECT_EQ(ranks.wait(rank), 0);
  }
}

TEST_P(Resources, WaitingForALatePeerCostsAlmostNoProcessorTime) {
  constexpr int kSeconds = 2;
  runProcesses(2, GetParam(), [&](const Context& context) {
    const std::clock_t start = std::clock();
    if (context->rank == 1) {
      std::this_thread::sleep_for(std::chrono::seconds(kSeconds));
    }
    expectSumWorks(context, 1);
    EXPECT_LT(std::clock() - start, kSeconds * CLOCKS_PER_SEC * 2 / 100);
  });
}

// A rank that is kept waiting takes in frames ahead of their call, and that does allocate. So on a
// busy machine only some stretches are steady.
int longestStretchWithoutAllocation(const std::function<void()>& call) {
  int steadyCalls = 0;
  int longestStretch = 0;
  for (int calls = 0; calls < 2000; calls++) {
    const size_t before = allocationCount();
    call();
    steadyCalls = allocationCount() == before ? steadyCalls + 1 : 0;
    longestStretch = std::max(longestStretch, steadyCalls);
  }
  return longestStretch;
}

TEST_P(Resources, SmallCallsAllocateNothingInSteadyState) {
  REGLOO_SKIP_IF_SANITIZED("the sanitizer replaces operator new, so nothing can be counted");
  runProcesses(2, GetParam(), [](const Context& context) {
    ASSERT_GT(allocationCount(), 0);
    std::array<float, 16> data{};
    const auto allreduce = [&] {
      gloo::AllreduceOptions options(context);
      options.setOutput(data.data(), data.size());
      options.setReduceFunction(&gloo::sum<float>);
      gloo::allreduce(options);
    };
    EXPECT_GE(longestStretchWithoutAllocation(allreduce), 20);

    // The general path allocates for every message, so one pair without shows the short cut.
    const auto exchange = [&] {
      context->send(data.data(), data.size(), 1 - context->rank);
      context->recv(data.data(), data.size(), 1 - context->rank);
    };
    EXPECT_GE(longestStretchWithoutAllocation(exchange), 1);
  });
}

TEST_P(Resources, AFloodOfUnexpectedMessagesIsHeldBackAtItsSender) {
  REGLOO_SKIP_IF_SANITIZED("the sanitizer's own memory would be measured");
  constexpr int kMessages = 50000;
  runProcesses(2, GetParam(), [&](const Context& context) {
    const Context side = context->split(0, 0);
    std::array<int, 1024> message{};
    const size_t before = bytesOf("VmRSS:");
    std::vector<gloo::Work> sends;
    for (int index = 0; context->rank == 0 && index < kMessages; index++) {
      sends.push_back(context->sendAsync(message.data(), message.size(), 1, index));
    }
    side->barrier();  // Its frames come behind all that the flood could send.
    if (context->rank == 1) {
      // The credit, and a record of each message, since any of them may be asked for next.
      EXPECT_LT(bytesOf("VmRSS:") - before, 6 * kMebibyte + size_t{400} * kMessages);
      for (int index = 0; index < kMessages; index++) {
        ASSERT_EQ(context->recv(message.data(), message.size(), 0, index).bytes, sizeof message);
      }
    }
    std::ranges::for_each(sends, [](const gloo::Work& send) { send.wait(); });
  });
}

REGLOO_ON_WIRINGS(Resources, Wiring::Shm, Wiring::Tcp);

TEST(HugeCount, MoreElementsThan32BitsCanCount) {
  constexpr size_t kEdge = size_t{1} << 32;
  constexpr size_t kCount = kEdge + 100003;
  REGLOO_SKIP_IF_SANITIZED("the sanitizer would multiply the memory needed");
  size_t groupLimit = 0;
  const bool limited = static_cast<bool>(std::ifstream("/sys/fs/cgroup/memory.max") >> groupLimit);
  if (bytesOf("MemAvailable:", "/proc/meminfo") < 3 * kCount ||
      (limited && groupLimit < 3 * kCount)) {
    GTEST_SKIP() << "this needs 12 GiB of free memory";
  }
  runProcesses(2, Wiring::Shm, [&](const Context& context) {
    context->setTimeout(std::chrono::minutes(4));
    std::vector<uint8_t> data;
    data.reserve(kCount);
    // Page faults would take most of the time.
    ::madvise(data.data() + -reinterpret_cast<uintptr_t>(data.data()) % kMebibyte,
              kEdge - kMebibyte, MADV_HUGEPAGE);
    data.resize(kEdge, 1 + context->rank);
    data.resize(kCount, 10 + context->rank);
    context->allreduce(data.data(), kCount);
    EXPECT_TRUE(allEqual(data, 0, kEdge, 3));
    EXPECT_TRUE(allEqual(data, kEdge, kCount, 21));
  });
}

}  // namespace
}  // namespace regloo::test
