#include "transport/rdma/ibverbs/queue_pair.h"

#include <algorithm>
#include <bit>

#include "common/bytes.h"
#include "common/settings.h"
#include "gloo/common/error.h"
#include "os/host.h"

namespace regloo::ibverbs {
namespace {

// Eight tries of 4.096 us * 2^20 give up after half a minute. A receiver may be late for ever.
constexpr uint8_t kTimeoutExponent = 20;
constexpr uint8_t kRetries = 7;
constexpr uint8_t kEndlessRetries = 7;
constexpr uint8_t kNotReadyPause = 12;  // 0.64 ms.
// The second keeps the wire busy while the first completes. Every NIC can do several.
constexpr uint8_t kReadsAtOnce = 2;
constexpr uint32_t kSequenceMask = 0xffffff;

struct Address {
  std::array<uint8_t, 16> gid;
  uint32_t number;
  uint32_t firstSequence;
  uint32_t mtuBytes;
  uint32_t mostMessageBytes;
  uint16_t lid;
  uint16_t needsGlobalRoute;
};

bool sameSubnet(const Address& remote, const Gid& own) {
  return std::equal(own.bytes.begin(), own.bytes.begin() + 8, remote.gid.begin());
}

}  // namespace

// A random first number makes it unlikely that a packet of an earlier connection is taken.
QueuePair::QueuePair(const Nic& nic, Use use, uint32_t depth)
    : nic_(nic), firstSequence_(randomId() & kSequenceMask) {
  const bool packets = use == Use::Packets;
  // No attribute of the NIC tells how much it can send inline.
  for (uint32_t wanted = packets ? rdma::Pool::kSmallBytes : 0; !pair_; wanted /= 2) {
    ibv_qp_init_attr creation{};
    creation.send_cq = creation.recv_cq = nic.completions.get();
    creation.srq = packets ? nic.receives.get() : nullptr;
    creation.cap = {depth, packets ? 0U : 1U, 1, packets ? 0U : 1U, wanted};
    creation.qp_type = IBV_QPT_RC;
    pair_.reset(verbs().createQp(nic.domain.get(), &creation));
    if (!pair_ && wanted == 0) {
      nic.fail("ibv_create_qp", errno);
    }
    inlineBytes_ = creation.cap.max_inline_data;
  }
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_INIT;
  attributes.pkey_index = nic.partitionIndex;
  attributes.port_num = nic.port.number;
  attributes.qp_access_flags = packets ? 0 : IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  modify(attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
         std::string("Check ") + kPartitionSetting.name);
}

std::string QueuePair::address() const {
  const Port& port = nic_.port;
  return std::string(viewOf(Address{port.gids[0].bytes, number(), firstSequence_, port.mtuBytes,
                                    port.mostMessageBytes, port.lid, port.needsGlobalRoute}));
}

void QueuePair::connect(std::string_view address) {
  const Address remote = valueIn<Address>(address).value_or(Address{});
  if (remote.mtuBytes < 256 || remote.mostMessageBytes == 0) {
    throw gloo::IoException("its ibverbs address is malformed");
  }
  const Port& port = nic_.port;
  mostMessageBytes_ = std::min(port.mostMessageBytes, remote.mostMessageBytes);

  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTR;
  attributes.path_mtu =
      static_cast<ibv_mtu>(std::bit_width(std::min(port.mtuBytes, remote.mtuBytes) / 256));
  attributes.dest_qp_num = remote.number;
  attributes.rq_psn = remote.firstSequence;
  attributes.max_dest_rd_atomic = kReadsAtOnce;
  attributes.min_rnr_timer = kNotReadyPause;
  ibv_ah_attr& route = attributes.ah_attr;
  route.dlid = remote.lid;
  route.sl = nic_.serviceLevel;
  route.port_num = port.number;
  if (port.needsGlobalRoute || remote.needsGlobalRoute != 0 || !sameSubnet(remote, port.gids[0])) {
    route.is_global = 1;
    std::ranges::copy(remote.gid, route.grh.dgid.raw);
    route.grh.sgid_index = port.gids[0].index;
    route.grh.hop_limit = UINT8_MAX;
    route.grh.traffic_class = nic_.trafficClass;
  }
  modify(attributes,
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
             IBV_QP_MIN_RNR_TIMER,
         gloo::MakeString("There may be no route from ", port.gids[0].describe(),
                          " to the peer's; choose with ", kNicsSetting.name, " and ",
                          kGidSetting.name));

  attributes.qp_state = IBV_QPS_RTS;
  attributes.sq_psn = firstSequence_;
  attributes.timeout = kTimeoutExponent;
  attributes.retry_cnt = kRetries;
  attributes.rnr_retry = kEndlessRetries;
  attributes.max_rd_atomic = kReadsAtOnce;
  modify(attributes,
         IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
             IBV_QP_MAX_QP_RD_ATOMIC,
         {});
}

void QueuePair::modify(ibv_qp_attr& attributes, int mask, const std::string& advice) {
  const int error = verbs().modifyQp(pair_.get(), &attributes, IBV_QP_STATE | mask);
  // On RoCE this looks up the peer's Ethernet address, which a busy network may fail to answer.
  if (error == ETIMEDOUT) {
    throw gloo::transport::Congested(
        gloo::MakeString("ibv_modify_qp on ", nic_.port.name(), " keeps timing out. ", advice));
  }
  if (error != 0) {
    nic_.fail("ibv_modify_qp", error, advice);
  }
}

void QueuePair::post(ibv_send_wr request, const char* data, size_t size, uint32_t localKey) {
  ibv_sge part{reinterpret_cast<uintptr_t>(data), static_cast<uint32_t>(size), localKey};
  request.sg_list = &part;
  request.num_sge = 1;
  if (request.opcode == IBV_WR_SEND && size <= inlineBytes_) {
    request.send_flags |= IBV_SEND_INLINE;
  }
  ibv_send_wr* refused = nullptr;
  if (const int error = ::ibv_post_send(pair_.get(), &request, &refused); error != 0) {
    nic_.fail("ibv_post_send", error, "The NIC may have been reset; see the kernel's log");
  }
}

void QueuePair::shutDown() {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  verbs().modifyQp(pair_.get(), &attributes, IBV_QP_STATE);
}

}  // namespace regloo::ibverbs
