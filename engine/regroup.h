#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/parley.h"

namespace regloo {

class Group;
class Switchboard;

/// One rank's part in agreeing who has survived a group.
///
/// Each follows the lowest rank that it does not believe lost, and polls it. That leader polls all
/// the rest, and decides once each is lost or follows it. A rank that has a decision answers every
/// poll with it, and the asker adopts it: so if a leader dies having told only some, the next one
/// learns the same decision from them.
class Regroup final : Party {
 public:
  struct Survivor {
    int rank;        ///< In the old group.
    uint32_t group;  ///< Its number for the new one.
  };

  /// Answers for a rank that is not regrouping. `group` and `decision` are null if it has none.
  static void answerFor(Group* group, const std::string* decision, Peer& peer,
                        const FrameHeader& header, const std::string& payload);

  Regroup(Switchboard& board, Group& old, uint32_t successor, Clock::duration silence);
  Regroup(const Regroup&) = delete;
  Regroup& operator=(const Regroup&) = delete;
  ~Regroup();

  /// Polls, and decides if it can. Throws an IoException if too many ranks are out of reach.
  void step();
  /// Whether `step` may get further than it did.
  bool stirred() const { return stirred_; }
  bool decided() const { return !decision_.empty(); }
  std::vector<Survivor> survivors() const;
  /// Who is holding things up, as a sentence.
  std::string describeDelay() const;

 private:
  enum class Fate : uint8_t { Unknown, Ended, Silent };
  struct Other : Contact {
    using Contact::Contact;
    Clock::time_point heard = Clock::now();
    Clock::time_point polled{};
    bool awaitingAnswer = false;
    Clock::time_point followingSince{};  // When we sent the latest poll that found it following us.
    uint32_t successor = 0;
    std::string delay;
    std::string decision;
  };

  void hear(Peer& peer, const FrameHeader& header, const std::string& payload) override;
  void onPeerLost() override { stirred_ = true; }
  Other* poll(int rank, Clock::time_point now);
  bool follows(const Other& other, Clock::time_point now) const;
  void pollSuccessors(Clock::time_point now);
  bool heeds(int rank) const;
  void requireQuorum();
  [[noreturn]] void giveUp() const;
  void decide();
  void adopt(std::string decision);

  Switchboard& board_;
  Group& old_;
  const uint32_t successor_;
  const Clock::duration silence_;
  std::vector<Fate> fates_;
  std::map<int, Other> others_;
  int leader_ = 0;
  bool stirred_ = false;
  std::string decision_;
  std::string refusal_;  // Why this side of a partition may not go on.
};

}  // namespace regloo
