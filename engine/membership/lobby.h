#pragma once

#include <list>
#include <optional>
#include <vector>

#include "engine/progress/dispatcher.h"

namespace regloo {

/// The messages between a lobby and a newcomer. An engine has one of the two, at group number 0.
enum JoinMessage : uint64_t {
  kKnock = kAbsent + 1,
  kOffer,   ///< With a Seat. It replaces any earlier one.
  kAccept,  ///< With the seat's serial, and the record of the group that has been made for it.
  kTable,   ///< Part of the former size and all records, once the members have agreed.
  kTableEnd,
};

/// A newcomer's place in the group that is about to be made.
struct Seat {
  uint32_t serial;
  int rank;
  int size;
  int oneHost;  ///< Whether the job keeps off the network.
};

/// Where newcomers wait, on rank 0. They are let in with a start-up key, as ranks are at start-up,
/// and are in no group until `welcome`.
class Lobby final : ControlHandler {
 public:
  Lobby(Dispatcher& dispatcher, const Record& own, bool oneHost);
  Lobby(const Lobby&) = delete;
  Lobby& operator=(const Lobby&) = delete;
  ~Lobby();

  /// For the store.
  const Record& record() const { return own_; }
  int waiting() const { return static_cast<int>(guests_.size()); }

  /// Offers the ranks after `size` to those that have waited longest.
  void offer(int size, int count);
  /// Whether all have accepted, or one of them has gone.
  bool settled() const;
  /// Their records if all have accepted. Otherwise none, and those that have not are sent away.
  std::vector<Record> takeAnswers();
  void welcome(int oldSize, const std::vector<Record>& table);

 private:
  struct Guest : ControlExchange {
    using ControlExchange::ControlExchange;
    int rank = -1;  // That it has been offered.
    std::optional<Record> answer;
  };

  void hear(Peer& peer, const FrameHeader& header, const std::string& payload) override;
  void onPeerLost() override;
  bool allSeated() const;

  Dispatcher& dispatcher_;
  std::optional<Connector::Opening> opening_;
  Record own_;
  std::list<Guest> guests_;
  uint32_t serial_ = 0;
  int offered_ = 0;
  Dispatcher::Subscription subscription_{dispatcher_, FrameKind::Join, 0, *this};
};

}  // namespace regloo
