// The probe of GPUDirect RDMA, on NICs that shims let reach a stand-in for a GPU's memory.

#include <gmock/gmock.h>
#include <unistd.h>

#include "os/descriptor.h"
#include "tests/rdma/gpu_access.h"
#include "tests/rdma/ibverbs_shim.h"
#include "tests/rdma/libfabric_shim.h"
#include "tests/support/ranks.h"
#include "transport/rdma/gpus.h"
#include "transport/rdma/ibverbs/rails.h"
#include "transport/rdma/libfabric/rails.h"

namespace regloo::test {
namespace {

class FakeGpu final : public rdma::GpuMemory {
 public:
  Extent extent() override { return {data_, kProbeBytes, 0, file_.get()}; }
  void store(char* to, const char* from, size_t size) override {
    EXPECT_EQ(::pwrite(file_.get(), from, size, to - data_), size);
  }
  void load(char* to, const char* from, size_t size) override {
    EXPECT_EQ(::pread(file_.get(), to, size, from - data_), size);
  }

 private:
  Descriptor file_{::memfd_create("gpu", MFD_CLOEXEC), "memfd_create"};
  int resized_ = ::ftruncate(file_.get(), kProbeBytes);
  char* data_ =
      static_cast<char*>(::mmap(nullptr, kProbeBytes, PROT_NONE, MAP_SHARED, file_.get(), 0));
};

using Open = rdma::Rails (*)();

void runAtOnce(const std::function<void()>& step) {
  step();
}

void expectRefusal(Open open, const char* words) {
  FakeGpu gpu;
  rdma::CompletionPoller poller(open());
  EXPECT_THAT(errorOf<gloo::IoException>([&] { probeGpu(poller, poller.rail(0), gpu, runAtOnce); }),
              testing::HasSubstr(words));
}

bool reaches(Open open) {
  FakeGpu gpu;
  rdma::CompletionPoller poller(open());
  rdma::Gpus gpus;
  EXPECT_FALSE(gpus.reaches(gpu));
  const bool verdict = gpus.probe(poller, gpu, runAtOnce);
  EXPECT_EQ(gpus.reaches(gpu), verdict);
  const size_t written = gpuAccess().writtenBytes;
  EXPECT_EQ(gpus.probe(poller, gpu, runAtOnce), verdict);
  EXPECT_EQ(gpuAccess().writtenBytes, written) << "It has probed again.";
  return verdict;
}

void expectFaultsAreFound(Open open, const char* failure) {
  gpuAccess().grant = GpuAccess::kPeerMemory;
  EXPECT_TRUE(reaches(open));
  gpuAccess().cuts = true;
  expectRefusal(open, "did not arrive intact");
  EXPECT_FALSE(reaches(open));
  gpuAccess().cuts = false;
  gpuAccess().fails = true;
  expectRefusal(open, failure);
  gpuAccess().fails = false;

  ::setenv("REGLOO_GPUDIRECT", "0", 1);
  const size_t registrations = gpuAccess().registrations;
  EXPECT_FALSE(reaches(open));
  EXPECT_EQ(gpuAccess().registrations, registrations);
}

void inProcess(void (*body)()) {
  Processes process(1, [&](int) { body(); });
  EXPECT_EQ(process.wait(0), 0);
}

TEST(GpuProbe, PassesOnIbverbsOnlyIfTheBytesArrive) {
  REGLOO_SKIP_WITHOUT(Wiring::Ibverbs);
  inProcess([] {
    VerbsShim::install();
    const auto open = [] { return ibverbs::openRails(ibverbs::choosePorts({})); };
    expectRefusal(open, "Load nvidia-peermem");
    gpuAccess().grant = GpuAccess::kDmabuf;
    EXPECT_TRUE(reaches(open));
    expectFaultsAreFound(open, "IBV_WC_REM_ACCESS_ERR");
  });
}

TEST(GpuProbe, PassesOnLibfabricOnlyIfTheBytesArrive) {
  REGLOO_SKIP_WITHOUT(Wiring::LibfabricTcp);
  inProcess([] {
    expectRefusal([] { return libfabric::openRails({"tcp"}, "lo"); }, "FI_HMEM");
    install({});
    const auto open = [] { return libfabric::openRails({"efa"}, "lo"); };
    expectRefusal(open, "FI_HMEM");
    gpuAccess().grant = GpuAccess::kCopies;
    expectRefusal(open, "FI_OPT_CUDA_API_PERMITTED");
    expectFaultsAreFound(open, "fi_writemsg failed");
  });
}

}  // namespace
}  // namespace regloo::test
