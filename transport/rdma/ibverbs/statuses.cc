#include "transport/rdma/ibverbs/statuses.h"

#include <algorithm>
#include <array>

#include "gloo/common/string.h"

namespace regloo::ibverbs {
namespace {

struct Status {
  ibv_wc_status code;
  const char* name;
  const char* cause;
};

constexpr const char* kHardware = "the NIC or its firmware is in trouble; see the kernel's log";

constexpr std::array kStatuses{
    Status{IBV_WC_LOC_LEN_ERR, "LOC_LEN_ERR",
           "a message was longer than its buffer or than the NIC allows"},
    Status{IBV_WC_LOC_QP_OP_ERR, "LOC_QP_OP_ERR", "the NIC does not support the request"},
    Status{IBV_WC_LOC_PROT_ERR, "LOC_PROT_ERR",
           "the NIC could not reach local memory; check the IOMMU and PCIe ACS settings"},
    Status{IBV_WC_WR_FLUSH_ERR, "WR_FLUSH_ERR",
           "the connection had already failed; see the peer's output and the kernel's log"},
    Status{IBV_WC_BAD_RESP_ERR, "BAD_RESP_ERR",
           "a reply came from another connection; check that no two hosts have the same address"},
    Status{IBV_WC_LOC_ACCESS_ERR, "LOC_ACCESS_ERR",
           "the peer wrote to memory that is no longer registered here"},
    Status{IBV_WC_REM_INV_REQ_ERR, "REM_INV_REQ_ERR",
           "the peer's NIC refused the request; check that the MTU is the same along the path"},
    Status{IBV_WC_REM_ACCESS_ERR, "REM_ACCESS_ERR",
           "the peer's memory is no longer registered; a buffer must outlive every use of its key"},
    Status{IBV_WC_REM_OP_ERR, "REM_OP_ERR",
           "the peer's NIC could not reach its own memory; see the kernel's log there"},
    Status{IBV_WC_RETRY_EXC_ERR, "RETRY_EXC_ERR",
           "the peer's NIC does not answer; check its host, the links, the MTU and the GIDs"},
    Status{IBV_WC_RNR_RETRY_EXC_ERR, "RNR_RETRY_EXC_ERR",
           "the peer has had no buffer to receive into; it may be stopped"},
    Status{IBV_WC_REM_ABORT_ERR, "REM_ABORT_ERR", kHardware},
    Status{IBV_WC_FATAL_ERR, "FATAL_ERR", kHardware},
    Status{IBV_WC_RESP_TIMEOUT_ERR, "RESP_TIMEOUT_ERR", kHardware},
    Status{IBV_WC_GENERAL_ERR, "GENERAL_ERR", kHardware},
};

}  // namespace

std::string explain(const ibv_wc& completion) {
  const auto* const status = std::ranges::find(kStatuses, completion.status, &Status::code);
  const bool known = status != kStatuses.end();
  return gloo::MakeString(known ? "IBV_WC_" : "", known ? status->name : "an unexpected status",
                          " (", static_cast<int>(completion.status), ", vendor error ",
                          completion.vendor_err, "): ", known ? status->cause : kHardware);
}

}  // namespace regloo::ibverbs
