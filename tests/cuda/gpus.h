#pragma once

#include <gmock/gmock.h>

#include <atomic>
#include <cstring>

#include "cuda/free_list.h"
#include "cuda/gpu.h"
#include "cuda/pool.h"
#include "tests/support/random_calls.h"
#include "tests/support/ranks.h"

// Tests run on a real GPU, and on the driver of simulated_driver.cc. The parent process loads
// neither, as CUDA does not survive a fork.
namespace regloo::test {

enum class Hardware : uint8_t { Simulated, Gpu };

/// Loads the driver, if this is a child process, and starts to count the library's calls to it.
void useHardware(Hardware hardware);

/// What the library has asked of the driver in this process.
struct DriverCalls {
  std::atomic<size_t> imported;
  std::atomic<size_t> mappedBytes;  ///< Now, of its own regions and of others'.
  std::atomic<size_t> pinnedBytes;
  std::atomic<size_t> pinnedHeapBytes;
  std::atomic<size_t> stagedBytes;  ///< To the host, by calls that are not queued.
  std::atomic<bool> importsZeros;   ///< As where peer access silently fails.
};
DriverCalls& driverCalls();
constexpr size_t kMappedPoolBytes = cuda::Pool::kBytes + (size_t{2} << 20);

class GpuTest : public testing::TestWithParam<Hardware> {
 protected:
  void SetUp() override;
  bool real() const { return GetParam() == Hardware::Gpu; }
  RankBody onGpu(RankBody body) const;
  void run(int size, Wiring wiring, RankBody body) const {
    runProcesses(size, wiring, onGpu(std::move(body)));
  }
  /// Each rank is on the test host that `places` gives it.
  void runOnHosts(const std::vector<int>& places, RankBody body) const;
};

#define REGLOO_ON_HARDWARE(suite, ...)                                                   \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(__VA_ARGS__), [](const auto& test) { \
    return test.param == Hardware::Gpu ? "Gpu" : "Simulated";                            \
  })

/// A caller's stream.
class TestStream {
 public:
  TestStream();

  CUstream get() const { return stream_; }
  /// Keeps all that is queued from now on waiting, until `release`.
  void hold();
  void release() { *gate_ = holds_; }
  void synchronize() const;

 private:
  CUstream stream_ = nullptr;
  std::atomic<uint32_t>* gate_;
  uint32_t holds_ = 0;
};

/// A stream that has only some of a real GPU's multiprocessors. Null before CUDA 12.5.
CUstream makeGreenStream();

/// What was queued on a stream, as a CUDA graph.
class TestGraph {
 public:
  TestGraph(const TestStream& stream, const std::function<void()>& queueWork);
  TestGraph(const TestGraph&) = delete;
  TestGraph& operator=(const TestGraph&) = delete;
  ~TestGraph();

  void replay() const;

 private:
  CUstream stream_;
  CUgraphExec instance_ = nullptr;
};

/// GPU memory that is filled and read on a stream, through pinned memory.
class GpuBuffer final : public Elsewhere {
 public:
  enum class From : uint8_t {
    Malloc,
    Pool,
    Pages,  ///< Each mapped by itself, as torch's expandable segments are. Only on a real GPU.
  };

  GpuBuffer(size_t bytes, CUstream stream, From from = From::Malloc);
  template <typename T>
  GpuBuffer(const std::vector<T>& values, CUstream stream, From from = From::Malloc)
      : GpuBuffer(values.size() * sizeof(T), stream, from) {
    write(values);
  }
  /// In memory of the library's.
  GpuBuffer(gloo::Context& context, size_t bytes, CUstream stream);
  GpuBuffer(const GpuBuffer&) = delete;
  GpuBuffer& operator=(const GpuBuffer&) = delete;
  ~GpuBuffer() override;

  char* data() const override { return data_; }
  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }
  gloo::DeviceStream stream() const override { return queues ? gloo::queued(stream_) : stream_; }
  bool queues = false;

  /// Only queues the copy.
  template <typename T>
  void write(const std::vector<T>& values) {
    std::memcpy(host_.get(), values.data(), bytes_);
    copy(data_, host_.get());
  }
  std::vector<char> contents() const override;
  template <typename T>
  std::vector<T> read() const {
    std::vector<T> values(bytes_ / sizeof(T));
    std::memcpy(values.data(), contents().data(), bytes_);
    return values;
  }

 private:
  void copy(char* to, const char* from) const;

  size_t bytes_;
  CUstream stream_;
  From from_ = From::Malloc;
  gloo::SharedBuffer<char> shared_;
  char* data_ = nullptr;
  cuda::FreeList<char>::Lease host_;
};

/// Sizes in elements of 4 bytes: for the host path, for that path in the shared heap, for a loan
/// among up to three ranks, and for several pieces of a ring.
constexpr size_t kSmall = 301;
constexpr size_t kShared = 50001;
constexpr size_t kMedium = 600001;
constexpr size_t kLarge = 1200003;
constexpr size_t kLargeBytes = kLarge * sizeof(uint32_t);

/// Each rank's distinct terms, and their sums.
std::vector<uint32_t> terms(int rank, size_t count, uint32_t salt = 0);
std::vector<uint32_t> totals(int size, size_t count, uint32_t salt = 0);

/// Checks an allreduce in place of the last `count` elements of a buffer, which it fills.
void expectRightSum(gloo::Context& context, GpuBuffer& buffer, size_t count, uint32_t salt = 0);

}  // namespace regloo::test
