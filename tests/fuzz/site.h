#pragma once

#include <list>
#include <map>
#include <vector>

#include "engine/membership/bootstrap_tree.h"
#include "engine/membership/shrink_agreement.h"
#include "engine/progress/dispatcher.h"
#include "tests/fuzz/memory_link.h"

namespace regloo::fuzz {

/// The groups that two sites share. Each is the victim's number for it.
enum Team : uint32_t {
  kWorking = 1,
  kFollowing,    ///< Shrinking.
  kLeading,      ///< Likewise, with the victim as rank 0.
  kProvisional,  ///< The victim learns its members only later.
  kDestroyed,    ///< The victim has gone on without it.
  kMeeting,
};

/// What the ranks of a team can do together.
enum class Work { Allreduce, Broadcast, Alltoallv, Barrier, Messages, LongMessages, Writes };

/// An engine at one end of a link in memory. The victim has one rank of each team, and the other
/// site has all the rest.
class Site final : Listener {
 public:
  enum class Role { Victim, Others };
  static constexpr int kSize = 4;
  static constexpr int kMeetingSize = 8;

  Site(Role role, Wire& in, Wire& out);

  static int victimIn(Team team) { return team == kLeading ? 0 : team == kMeeting ? 4 : 2; }
  static Record recordOf(Team team, int rank);
  Group& group(Team team, int rank) { return *groups_.at({team, rank}); }
  BootstrapTree& meeting(int rank) { return meetings_.at(rank); }
  bool connected() const { return peer_->connected(); }

  // Each acts for all of the team's ranks that are here.
  void post(Team team, Work work);
  void shrink(Team team);
  void destroy(Team team);
  void meet();

  void post(Team team, Work work, int rank);
  void leaveMeeting(int rank) { meetings_.erase(rank); }
  void learnMembers();
  void abandon(Team team) { group(team, victimIn(team)).abandon(*this); }

  /// Does all that can be done without further input.
  void settle();
  /// Looks at every wait as if this much more time had passed.
  void age(Clock::duration time);
  void timeOut();
  /// Takes what the exchanges have agreed on. Throws an IoException if that is malformed.
  void readOutcomes() const;

 private:
  void finished(const Outcome& /*outcome*/) override {}
  std::vector<int> ranksHere(Team team) const;
  Record asKnownHere(Team team, int rank);
  void introduceOthers(Team team, Group& group);
  char* allocate(size_t size) { return buffers_.emplace_back(size).data(); }
  void startCollective(Group& group, Work work);
  void exchange(Group& group, int other, Work work);

  const Role role_;
  std::list<std::vector<char>> buffers_;
  Dispatcher dispatcher_;
  Peer* peer_;
  std::map<std::pair<Team, int>, Group*> groups_;
  std::map<int, BootstrapTree> meetings_;
  std::list<ShrinkAgreement> shrinks_;
};

}  // namespace regloo::fuzz
