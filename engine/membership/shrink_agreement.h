#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/progress/dispatcher.h"

namespace regloo {

/// One rank's part in agreeing who has survived a group.
///
/// Each follows the lowest rank that it can reach, and polls it. That leader polls all the rest,
/// and decides once each follows it or is out of reach. A rank that has a decision answers every
/// poll with it, and the asker adopts it: so if a leader dies having told only some, the next one
/// learns the same decision from them.
///
/// A rank that is out of reach counts against the quorum, unless some rank has proof of its end.
class ShrinkAgreement final : ControlHandler {
 public:
  struct Verdict {
    int rank;        ///< In the old group.
    uint32_t group;  ///< Its number for the new one; 0 if it is left out, but may be running.
  };

  ShrinkAgreement(Dispatcher& dispatcher, Group& old, uint32_t successor, Clock::duration silence);

  /// Polls, and decides if it can. Throws an IoException if too many ranks are out of reach.
  void step();
  /// Whether `step` may get further than it did.
  bool stirred() const { return stirred_; }
  bool decided() const { return !decision_.empty(); }
  /// On the ranks that have not ended, in order.
  std::vector<Verdict> verdicts() const;
  /// Whether the others have gone on without this rank.
  bool leftOut() const;
  /// Whom this rank waits for: its leader, or those that do not yet follow it.
  std::vector<int> laggards() const;
  /// Who is holding things up, as a sentence.
  std::string describeDelay() const;

 private:
  enum class Presence : uint8_t { Unknown, Ended, Silent };
  struct Other : ControlExchange {
    using ControlExchange::ControlExchange;
    Clock::time_point heard = Clock::now();
    Clock::time_point polled{};
    bool awaitingAnswer = false;
    Clock::time_point followingSince{};  // When we sent the latest poll that found it following us.
    uint32_t successor = 0;
    std::string delay;
    std::string decision;
  };

  void hear(Peer& peer, const FrameHeader& header, const std::string& payload) override;
  void hearFollower(Other& other, const std::string& payload);
  void onPeerLost() override { stirred_ = true; }
  Other& contact(int rank, Clock::time_point now);
  Other* poll(int rank, Clock::time_point now);
  void lookForProofs(Clock::time_point now);
  std::string followingText() const;
  bool follows(const Other& other, Clock::time_point now) const;
  void pollSuccessors(Clock::time_point now);
  bool heeds(int rank) const;
  void requireQuorum();
  [[noreturn]] void giveUp() const;
  void decide();
  void adopt(std::string decision);

  Dispatcher& dispatcher_;
  Group& old_;
  const Roster& roster_;
  const uint32_t successor_;
  const Clock::duration silence_;
  std::vector<Presence> presence_;
  std::vector<Record> observed_;  // Those whose end this rank can see, but has not yet.
  Deadline nextProofs_{};
  std::map<int, Clock::time_point> refusedSince_;  // Ranks that cannot be dialled.
  std::map<int, Other> others_;
  int leader_ = 0;
  bool stirred_ = false;
  std::string decision_;
  Cause refusal_;  // Why this side of a partition may not go on.
  Dispatcher::Subscription subscription_{dispatcher_, FrameKind::Shrink, roster_.group(), *this};
};

}  // namespace regloo
