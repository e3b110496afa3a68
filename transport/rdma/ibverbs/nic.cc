#include "transport/rdma/ibverbs/nic.h"

#include <fcntl.h>

#include <bit>

#include "common/errors.h"
#include "common/settings.h"
#include "gloo/common/error.h"

namespace regloo::ibverbs {
namespace {

// Large messages are read in place, so it is better to have many receives than large ones.
constexpr uint32_t kMostPacketBytes = 16 << 10;
constexpr size_t kLeastSlots = 512;
// About what a driver pins for one queue.
constexpr size_t kQueueBytes = 64 << 10;

void stopBlocking(int descriptor) {
  ::fcntl(descriptor, F_SETFL, ::fcntl(descriptor, F_GETFL) | O_NONBLOCK);
}

}  // namespace

Nic::Nic(Port chosen, size_t rails)
    : port(std::move(chosen)),
      partitionIndex(readNumber(kPartitionSetting, UINT16_MAX).value_or(0)),
      trafficClass(readNumber(kTrafficClassSetting, UINT8_MAX).value_or(0)),
      serviceLevel(readNumber(kServiceLevelSetting, kHighestServiceLevel).value_or(0)),
      context(own(openNic(port.nic).release(), "ibv_open_device")),
      domain(own(verbs().allocPd(context.get()), "ibv_alloc_pd")) {
  const auto pin = [&](char* data, size_t size) {
    poolRegion.reset(
        verbs().regMr(domain.get(), data, size, IBV_ACCESS_LOCAL_WRITE | kRelaxedOrdering));
    return poolRegion ? 0 : errno;
  };
  pool.emplace(rdma::Pool::Shape{.mostPacketBytes = std::bit_floor(
                                     std::min(kMostPacketBytes, port.mostMessageBytes)),
                                 .leastLargeSlots = kLeastSlots,
                                 .receivingQuarters = 3},
               rails, ("ibv_reg_mr on " + port.name()).c_str(), pin);

  channel = own(verbs().createChannel(context.get()), "ibv_create_comp_channel");
  // Pieces count twice, as those of an RMA queue pair that was torn down may still be in the queue.
  const auto depth = static_cast<int>(pool->slotCount() + 2 * kMostPieces);
  completions =
      own(verbs().createCq(context.get(), depth, nullptr, channel.get(), 0), "ibv_create_cq");
  ibv_srq_init_attr shared{nullptr, {pool->receiveCount(), 1, 0}};
  receives = own(verbs().createSrq(domain.get(), &shared), "ibv_create_srq");
  stopBlocking(channel->fd);
  stopBlocking(context->async_fd);
}

void Nic::enrol(const rdma::GpuMemory::Extent& extent) {
  constexpr int kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  Owned<ibv_mr> region;
  std::string advice = "Load nvidia-peermem, as there is no dmabuf";
  if (extent.dmabuf >= 0 && verbs().regDmabufMr != nullptr) {
    region.reset(verbs().regDmabufMr(domain.get(), 0, extent.size,
                                     reinterpret_cast<uintptr_t>(extent.data), extent.dmabuf,
                                     kAccess));
    advice = "Load nvidia-peermem, as ibv_reg_dmabuf_mr failed too: " + errnoText(errno);
  }
  if (!region) {
    region.reset(verbs().regMr(domain.get(), extent.data, extent.size, kAccess));
  }
  if (!region) {
    fail("ibv_reg_mr", errno, advice);
  }
  enrolled.emplace_back(extent, std::move(region));
}

const ibv_mr* Nic::findEnrolled(const char* data, size_t size) const {
  for (const auto& [extent, region] : enrolled) {
    if (rdma::covers(extent, data, size)) {
      return region.get();
    }
  }
  return nullptr;
}

void Nic::fail(const char* call, int error, const std::string& advice) const {
  const bool lacksMemory = (error == ENOMEM || error == EPERM) && advice.empty();
  throw gloo::IoException(
      gloo::MakeString(call, " on ", port.name(), " failed: ", errnoText(error),
                       lacksMemory || !advice.empty() ? ". " : "",
                       lacksMemory ? rdma::explainPinFailure(kQueueBytes) : advice));
}

}  // namespace regloo::ibverbs
