// The probe of GPUDirect RDMA. A registration proves little: PCIe switches and IOMMUs may still
// refuse the NIC's accesses, or send them elsewhere.

#include "transport/rdma/gpus.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <random>
#include <thread>

#include "common/deadline.h"
#include "common/settings.h"
#include "gloo/common/logging.h"
#include "os/host.h"

namespace regloo::rdma {
namespace {

// It outlasts the 4.3 s that a NIC may wait before it resends a lost packet.
constexpr std::chrono::seconds kLongestProbe{5};

/// A wire from a NIC to itself.
class Loop final : Wire::Owner {
 public:
  Loop(CompletionPoller& poller, Rail& rail)
      : poller_(poller), rail_(rail), wire_(rail.makeWire(*this)) {}

  void write(char* to, char* from, size_t size) {
    const auto region = rail_.admit(to, size);
    const auto move = region ? wire_->move({true, from, size, region->key(), 0}) : nullptr;
    for (const Deadline deadline = Clock::now() + kLongestProbe; !move || !move->finished();) {
      if (!move || Clock::now() > deadline) {
        throw gloo::IoException("the probe's write does not complete");
      }
      std::this_thread::yield();
    }
  }

 private:
  void tell(std::string_view note) override { notes_.emplace_back(note); }
  void fail(const std::string& /*cause*/) override {}  // That concerns packets, and it sends none.
  void progress() override {
    for (; !notes_.empty(); notes_.pop_front()) {
      wire_->hear(notes_.front());
    }
    poller_.progress();
  }

  CompletionPoller& poller_;
  Rail& rail_;
  std::deque<std::string> notes_;
  std::unique_ptr<Wire> wire_;
};

}  // namespace

void probeGpu(CompletionPoller& poller, Rail& rail, GpuMemory& memory, const Unlocked& unlocked) {
  char* area = nullptr;
  unlocked([&] { area = memory.extent().data; });
  rail.enrol(memory, unlocked);
  // The ends are unaligned, and the bytes around the target must stay as they are.
  constexpr size_t kFrom = 1;
  constexpr size_t kTo = GpuMemory::kProbeBytes / 2 + 3;
  constexpr size_t kSize = GpuMemory::kProbeBytes / 2 - 8;
  std::vector<char> expected(GpuMemory::kProbeBytes);
  std::ranges::generate(expected, [random = std::minstd_rand(randomId())]() mutable {
    return static_cast<char>(random());
  });
  // So that no byte is right by chance.
  std::transform(&expected[kFrom], &expected[kFrom + kSize], &expected[kTo], std::bit_not());
  std::vector<char> found(expected.size());

  unlocked([&] { memory.store(area, expected.data(), expected.size()); });
  Loop(poller, rail).write(area + kTo, area + kFrom, kSize);
  unlocked([&] { memory.load(found.data(), area, found.size()); });
  std::copy_n(&expected[kFrom], kSize, &expected[kTo]);
  if (found != expected) {
    throw gloo::IoException(
        "the probe's bytes did not arrive intact. Check the IOMMU, and ACS on the PCIe switches");
  }
}

Gpus::Gpus() : allowed_(readSwitch(kGpuDirectSetting).value_or(true)) {}

bool Gpus::reaches(const GpuMemory& memory) const {
  const auto verdict = verdicts_.find(&memory);
  return verdict != verdicts_.end() && verdict->second;
}

bool Gpus::probe(CompletionPoller& poller, GpuMemory& memory, const Unlocked& unlocked) {
  const auto [verdict, isNew] = verdicts_.try_emplace(&memory, false);
  for (size_t index = 0; isNew && allowed_ && index < poller.railCount(); index++) {
    Rail& rail = poller.rail(index);
    try {
      probeGpu(poller, rail, memory, unlocked);
      GLOO_INFO("GPUDirect RDMA works between GPU ", memory.extent().device, " and ", rail.name());
    } catch (const gloo::Exception& error) {
      GLOO_INFO("GPU memory is staged, as GPUDirect RDMA fails on ", rail.name(), ": ",
                error.what());
      break;
    }
    verdict->second = index + 1 == poller.railCount();
  }
  return verdict->second;
}

}  // namespace regloo::rdma
