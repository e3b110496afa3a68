#pragma once

#include <deque>
#include <set>
#include <unordered_map>

#include "transport/rdma/ibverbs/queue_pair.h"
#include "transport/rdma/ibverbs/regions.h"

namespace regloo::ibverbs {

class RmaQueuePair;

/// What the RMA queue pairs of one NIC share.
struct RmaQueuePairs {
  /// Marks the requests of RMA queue pairs. The other bits number one connection of one of them.
  static constexpr uint64_t kMark = uint64_t{1} << 63;

  explicit RmaQueuePairs(Nic& nic);
  void onCompletion(const ibv_wc& completion);

  const Nic& nic;
  std::unordered_map<uint64_t, RmaQueuePair*> connected;
  uint64_t nextId = kMark;
  size_t pieces = 0;
  /// A slot of the pool, for memory that cannot be registered.
  std::span<char> stage;
  bool staging = false;
};

/// The one-sided moves to one peer. They have a connection of their own, made on first use: a move
/// can be stopped only by ending its connection, and a stale key ends it too. This class then makes
/// a new one, on which the other moves carry on.
class RmaQueuePair {
 public:
  RmaQueuePair(RmaQueuePairs& rmaPairs, rdma::Wire::Owner& link)
      : rmaPairs_(rmaPairs), link_(link) {}
  ~RmaQueuePair();

  std::unique_ptr<Move> move(const Move::Order& order);
  void hear(std::string_view note);
  void onCompletion(const ibv_wc& completion);

 private:
  class Job;
  /// A part of a job that is with the NIC.
  struct Piece {
    Job* job;
    size_t size;
    Registration registration;
    bool staged;
  };
  enum class Stage : uint32_t { Created, Connected, Failed };

  void advance(Job& job);
  bool postPiece(Job& job);
  void retireOldest();
  void disconnect();
  void begin(uint32_t epoch);
  void renew() noexcept;
  void tell(Stage stage);
  void giveUp(const std::string& cause);

  RmaQueuePairs& rmaPairs_;
  rdma::Wire::Owner& link_;
  std::set<Job*> jobs_;
  std::deque<Piece> pieces_;       // They complete in this order.
  std::optional<QueuePair> pair_;  // Goes before the pieces' memory is let go.
  uint64_t id_ = 0;
  uint32_t epoch_ = 0;  // Counts the connections. Either end may start the next.
  bool connected_ = false;
  bool peerConnected_ = false;
  std::string failure_;
};

}  // namespace regloo::ibverbs
