#include "tests/rdma/ibverbs_shim.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <mutex>
#include <set>

#include "os/shared_library.h"
#include "tests/rdma/gpu_access.h"

namespace regloo::test {
namespace {

constexpr uint32_t kMostInlineBytes = 200;

VerbsShim shim;
ibverbs::Verbs real;
ibv_context_ops realOps;
std::mutex mutex;
using OnNic = std::pair<const ibv_context*, uint32_t>;  // Each NIC has its own numbers.
std::map<OnNic, uint32_t> freeSlots;                    // By queue pair.
std::map<OnNic, std::deque<uint64_t>> unfinished;
std::map<std::string, size_t> bytesByNic;
std::set<ibv_mr*> remote;
std::set<OnNic> gpuKeys;
std::atomic<ibv_qp*> latestSender;

int postSend(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** refused) {
  const std::lock_guard guard(mutex);
  const uint32_t bytes = request->sg_list->length;
  EXPECT_LE(bytes, shim.mostMessageBytes);
  EXPECT_GT(freeSlots[OnNic(pair->context, pair->qp_num)]--, 0) << "the send queue has overflowed";
  latestSender = pair;
  bytesByNic[pair->context->device->name] += bytes;
  const bool isSend = request->opcode == IBV_WR_SEND;
  unfinished[OnNic(pair->context, pair->qp_num)].push_back(request->wr_id);
  shim.counts.signalledSends += isSend && (request->send_flags & IBV_SEND_SIGNALED) != 0 ? 1 : 0;
  (isSend ? shim.counts.sends : shim.counts.moves)++;
  (isSend ? shim.counts.sentBytes : shim.counts.movedBytes) += bytes;
  if ((request->send_flags & IBV_SEND_INLINE) != 0) {
    EXPECT_LE(bytes, kMostInlineBytes);
    shim.counts.inlineSends++;
  }
  if (gpuKeys.contains({pair->context, request->sg_list->lkey})) {
    EXPECT_EQ(request->send_flags & IBV_SEND_INLINE, 0);
    request->sg_list->length -= gpuAccess().cuts ? 1 : 0;
    request->wr.rdma.rkey ^= gpuAccess().failsNow() ? 1 : 0;
    gpuAccess().writtenBytes += bytes;
    if (gpuAccess().holds) {
      return 0;
    }
  }
  return (isSend ? shim.losesPackets : shim.holdsMoves.load())
             ? 0
             : realOps.post_send(pair, request, refused);
}

int pollCq(ibv_cq* queue, int most, ibv_wc* completions) {
  const std::lock_guard guard(mutex);
  shim.counts.polls++;
  const int count = realOps.poll_cq(queue, most, completions);
  for (ibv_wc* next = completions; next < completions + count; next++) {
    if (next->status != IBV_WC_SUCCESS || next->opcode != IBV_WC_RECV) {
      // Those before it that asked for no completion leave the queue with it.
      const OnNic pair(queue->context, next->qp_num);
      std::deque<uint64_t>& sent = unfinished[pair];
      if (const auto own = std::ranges::find(sent, next->wr_id); own != sent.end()) {
        freeSlots[pair] += own - sent.begin() + 1;
        sent.erase(sent.begin(), own + 1);
      }
      if (!shim.reportsLastReceive && shim.nextStatus != IBV_WC_SUCCESS) {
        next->status = shim.nextStatus.exchange(IBV_WC_SUCCESS);
        next->opcode = IBV_WC_RECV;
      }
    }
  }
  return count;
}

int getAsyncEvent(ibv_context* context, ibv_async_event* event) {
  if (!shim.reportsLastReceive.exchange(false)) {
    return real.getAsyncEvent(context, event);
  }
  *event = {{.qp = latestSender}, IBV_EVENT_QP_LAST_WQE_REACHED};
  // Destroying a queue pair waits until this equals the kernel's count, which lacks this event.
  event->element.qp->events_completed--;
  return 0;
}

ibv_context* openDevice(ibv_device* device) {
  ibv_context* const context = real.openDevice(device);
  realOps = context->ops;
  context->ops.post_send = postSend;
  context->ops.poll_cq = pollCq;
  return context;
}

ibv_device** getDeviceList(int* count) {
  ibv_device** const list = real.getDeviceList(count);
  *count = shim.hidesNics ? 0 : *count;
  return list;
}

int queryPort(ibv_context* context, uint8_t port, ibv_port_attr* attributes) {
  const int error = real.queryPort(context, port, attributes);
  attributes->max_msg_sz = std::min(attributes->max_msg_sz, shim.mostMessageBytes);
  return error;
}

ssize_t queryGidTable(ibv_context* context, ibv_gid_entry* entries, size_t most, uint32_t flags,
                      size_t entrySize) {
  return shim.gids.empty() ? real.queryGidTable(context, entries, most, flags, entrySize)
                           : std::copy(shim.gids.begin(), shim.gids.end(), entries) - entries;
}

ibv_qp* createQp(ibv_pd* domain, ibv_qp_init_attr* attributes) {
  const ibv_qp_cap asked = attributes->cap;
  if (asked.max_inline_data > kMostInlineBytes) {
    errno = EINVAL;
    return nullptr;
  }
  ibv_qp* const pair = real.createQp(domain, attributes);
  attributes->cap = asked;
  if (pair != nullptr) {
    const std::lock_guard guard(mutex);
    freeSlots[OnNic(pair->context, pair->qp_num)] = asked.max_send_wr;
    unfinished.erase(OnNic(pair->context, pair->qp_num));
  }
  return pair;
}

int modifyQp(ibv_qp* pair, ibv_qp_attr* attributes, int mask) {
  if ((mask & IBV_QP_PATH_MTU) != 0) {
    if (shim.resolutionTimeouts > 0) {
      shim.resolutionTimeouts--;
      return ETIMEDOUT;
    }
    shim.counts.pathMtu = 128 << attributes->path_mtu;
    shim.counts.serviceLevel = attributes->ah_attr.sl;
  }
  // Soft-RoCE takes 7 to mean for ever.
  attributes->retry_cnt = std::min<uint8_t>(attributes->retry_cnt, 6);
  return real.modifyQp(pair, attributes, mask);
}

ibv_mr* registerGpu(ibv_pd* domain, void* data, size_t size, int access) {
  ibv_mr* (*registerAt)(ibv_pd*, void*, size_t, uint64_t, int) = nullptr;
  SharedLibrary("libibverbs.so.1", "").find("ibv_reg_mr_iova", registerAt);
  ibv_mr* const region =
      registerAt(domain, nicsViewOf(data, size), size, reinterpret_cast<uintptr_t>(data), access);
  gpuKeys.emplace(region->context, region->lkey);
  gpuAccess().registrations++;
  return region;
}

ibv_mr* regDmabufMr(ibv_pd* domain, uint64_t offset, size_t size, uint64_t address, int descriptor,
                    int access) {
  const std::lock_guard guard(mutex);
  EXPECT_TRUE(offset == 0 && ::fcntl(descriptor, F_GETFD) >= 0);
  errno = EOPNOTSUPP;
  return gpuAccess().grant == GpuAccess::kDmabuf
             // NOLINTNEXTLINE(performance-no-int-to-ptr)
             ? registerGpu(domain, reinterpret_cast<void*>(address), size, access)
             : nullptr;
}

ibv_mr* regMr(ibv_pd* domain, void* data, size_t size, int access) {
  const std::lock_guard guard(mutex);
  if (size > shim.mostRegisteredBytes - shim.counts.registeredBytes) {
    errno = ENOMEM;
    return nullptr;
  }
  ibv_mr* const region = real.regMr(domain, data, size, access);
  if (region == nullptr && errno == EFAULT && gpuAccess().grant == GpuAccess::kPeerMemory) {
    return registerGpu(domain, data, size, access);
  }
  if (region != nullptr) {
    shim.counts.registeredBytes += size;
    shim.counts.peakRegisteredBytes =
        std::max<size_t>(shim.counts.peakRegisteredBytes, shim.counts.registeredBytes);
    shim.counts.registrations++;
    shim.counts.registrationsMade++;
    shim.counts.relaxedRegistrations += (access & IBV_ACCESS_RELAXED_ORDERING) != 0 ? 1 : 0;
    if ((access & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)) != 0) {
      shim.counts.remoteRegistrations += remote.insert(region).second ? 1 : 0;
    }
  }
  return region;
}

int deregMr(ibv_mr* region) {
  const std::lock_guard guard(mutex);
  if (gpuKeys.erase({region->context, region->lkey}) == 0) {
    shim.counts.registeredBytes -= region->length;
    shim.counts.registrations--;
    shim.counts.remoteRegistrations -= remote.erase(region);
  }
  return real.deregMr(region);
}

}  // namespace

size_t VerbsShim::bytesOn(const std::string& nic) {
  const std::lock_guard guard(mutex);
  return bytesByNic[nic];
}

VerbsShim& VerbsShim::install() {
  ibverbs::Verbs& verbs = ibverbs::verbs();
  real = verbs;
  verbs.createQp = createQp;
  verbs.deregMr = deregMr;
  verbs.getAsyncEvent = getAsyncEvent;
  verbs.getDeviceList = getDeviceList;
  verbs.modifyQp = modifyQp;
  verbs.openDevice = openDevice;
  verbs.queryGidTable = queryGidTable;
  verbs.queryPort = queryPort;
  verbs.regDmabufMr = regDmabufMr;
  verbs.regMr = regMr;
  return shim;
}

}  // namespace regloo::test
