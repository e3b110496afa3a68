#pragma once

#include <string_view>

#include "transport/rdma/ibverbs/nic.h"

namespace regloo::ibverbs {

/// One end of a reliable connection.
class QueuePair {
 public:
  enum class Use : uint8_t {
    Packets,  ///< Receives into the NIC's pool, and allows no remote access.
    Moves,    ///< Reads and writes only.
  };

  QueuePair(const Nic& nic, Use use, uint32_t depth);

  uint32_t number() const { return pair_->qp_num; }
  /// For the other end's `connect`.
  std::string address() const;
  void connect(std::string_view address);
  /// What both ends can take in one request.
  size_t mostMessageBytes() const { return mostMessageBytes_; }

  /// Every request is signalled, so each completion that is polled frees exactly one of `depth`.
  void post(ibv_send_wr request, const char* data, size_t size, uint32_t localKey);
  /// Makes all that is under way complete, with an error if need be.
  void shutDown();

 private:
  void modify(ibv_qp_attr& attributes, int mask, const std::string& advice);

  const Nic& nic_;
  Owned<ibv_qp> pair_;
  uint32_t inlineBytes_ = 0;
  uint32_t firstSequence_;
  size_t mostMessageBytes_ = 0;
};

}  // namespace regloo::ibverbs
