#include "engine/regroup.h"

#include <algorithm>

#include "common/bytes.h"
#include "engine/switchboard.h"
#include "engine/wording.h"

namespace regloo {
namespace {

using gloo::MakeString;

constexpr std::chrono::milliseconds kPollInterval{20};
constexpr std::chrono::milliseconds kPromptAnswer{100};

enum Say : uint64_t {
  kPoll = kAbsent + 1,  // With the cause of the old group's end.
  kElsewhere,           // Alive, but not following the asker. With what it is waiting for.
  kFollowing,           // With its number for the new group.
  kDecision,            // Part of the list of survivors.
  kDecisionEnd,
  kNoQuorum,  // From a leader to its followers, with its reason.
};

void tellDecision(Peer& peer, const FrameHeader& poll, const std::string& decision) {
  for (size_t sent = 0; sent < decision.size(); sent += kMaxControlBytes) {
    peer.sendControl(replyTo(poll, kDecision), decision.substr(sent, kMaxControlBytes));
  }
  peer.sendControl(replyTo(poll, kDecisionEnd));
}

std::vector<Regroup::Survivor> decodeDecision(const std::string& decision, int size) {
  using Survivor = Regroup::Survivor;
  std::vector<Survivor> survivors;
  bool valid = !decision.empty();
  for (ByteReader in(decision); valid && !in.rest().empty();) {
    const int previous = survivors.empty() ? -1 : survivors.back().rank;
    const int rank = survivors.emplace_back(in.value<Survivor>()).rank;
    valid = !in.overrun() && rank > previous && rank < size;
  }
  if (!valid) {
    throw gloo::IoException("it sent a malformed list of survivors");
  }
  return survivors;
}

}  // namespace

void Regroup::answerFor(Group* group, const std::string* decision, Peer& peer,
                        const FrameHeader& header, const std::string& payload) {
  if (header.tag != kPoll) {
    return;
  }
  if (decision != nullptr) {
    return tellDecision(peer, header, *decision);
  }
  if (group != nullptr) {
    group->abort(payload);
  }
  peer.sendControl(replyTo(header, group != nullptr ? kElsewhere : kAbsent));
}

Regroup::Regroup(Switchboard& board, Group& old, uint32_t successor, Clock::duration silence)
    : board_(board), old_(old), successor_(successor), silence_(silence), fates_(old.size()) {
  board_.enter(FrameKind::Regroup, old_.number(), *this);
}

Regroup::~Regroup() {
  board_.leave(FrameKind::Regroup, old_.number());
}

// Returns null if the rank is lost.
Regroup::Other* Regroup::poll(int rank, Clock::time_point now) {
  if (fates_[rank] != Fate::Unknown) {
    return nullptr;
  }
  if (!others_.contains(rank)) {
    const Record record = old_.roster().recordOf(rank);
    Connector& connector = board_.connector();
    others_.try_emplace(rank, connector, connector.reach(record.endpoint), FrameKind::Regroup,
                        old_.roster().ownRecord(), record);
  }
  Other& other = others_.at(rank);
  if (other.peer.lost()) {
    fates_[rank] = other.peer.loss() == Loss::Ended ? Fate::Ended : Fate::Silent;
  } else if (other.awaitingAnswer && now - std::max(other.polled, other.heard) > silence_) {
    fates_[rank] = Fate::Silent;
  } else if (!other.awaitingAnswer && now - other.polled >= kPollInterval) {
    other.send(kPoll, old_.firstCause());
    other.polled = now;
    other.awaitingAnswer = true;
  }
  return fates_[rank] == Fate::Unknown ? &other : nullptr;
}

// A follower that has answered gives its leader `silence_` before it turns to another.
bool Regroup::follows(const Other& other, Clock::time_point now) const {
  return now - other.followingSince < silence_ / 2;
}

// A host takes a run of ranks with it, and waiting out their silences one after another would use
// up the timeout. So for each rank that is slow to answer, two more in the succession are polled.
void Regroup::pollSuccessors(Clock::time_point now) {
  for (int rank = leader_, wanted = 1; wanted > 0 && rank < old_.rank(); rank++) {
    if (const Other* const other = poll(rank, now)) {
      wanted += other->awaitingAnswer && now - other->polled > kPromptAnswer ? 1 : -1;
    }
  }
}

bool Regroup::heeds(int rank) const {
  return rank == leader_ || leader_ == old_.rank();
}

void Regroup::step() {
  stirred_ = false;
  if (!decided() && !refusal_.empty()) {
    giveUp();
  }
  const auto now = Clock::now();
  while (!decided() && leader_ != old_.rank() && poll(leader_, now) == nullptr) {
    leader_++;
  }
  if (decided()) {
    return;
  }
  if (leader_ != old_.rank()) {
    return pollSuccessors(now);
  }
  bool unanimous = true;
  for (int rank = leader_ + 1; rank < old_.size(); rank++) {
    const Other* const other = poll(rank, now);
    unanimous &= other == nullptr || follows(*other, now);
  }
  if (unanimous) {
    requireQuorum();
    decide();
  }
}

// Of two sides of a partition at most one may go on: the larger, or of equals the lower.
void Regroup::requireQuorum() {
  std::vector<int> silent;
  for (int rank = 0; rank < old_.size(); rank++) {
    if (fates_[rank] == Fate::Silent) {
      silent.push_back(rank);
    }
  }
  const auto present = std::ranges::count(fates_, Fate::Unknown);
  if (present < std::ssize(silent) || (present == std::ssize(silent) && silent[0] < leader_)) {
    refusal_ = MakeString("it reaches only ", present, " of ", present + silent.size(),
                          " ranks that may be running, so the rest may go on without it. ",
                          listRanks(silent, [&](int rank) { return old_.nameOf(rank); }),
                          " stopped answering. Check the network, and start these ranks again.");
    for (auto& [rank, other] : others_) {
      if (fates_[rank] == Fate::Unknown) {
        other.send(kNoQuorum, refusal_);
      }
    }
    giveUp();
  }
}

void Regroup::giveUp() const {
  throw gloo::IoException("shrink failed on " + old_.nameOf(old_.rank()) + ": " + refusal_);
}

void Regroup::decide() {
  std::string decision(viewOf(Survivor{leader_, successor_}));
  for (const auto& [rank, other] : others_) {
    if (fates_[rank] == Fate::Unknown) {
      decision += viewOf(Survivor{rank, other.successor});
    }
  }
  adopt(std::move(decision));
}

void Regroup::adopt(std::string decision) {
  decision_ = std::move(decision);
  board_.keepDecision(old_.number(), decision_);
  // A leader may be gone before its followers poll again.
  for (auto& [rank, other] : others_) {
    if (rank > old_.rank() && fates_[rank] == Fate::Unknown) {
      other.sendInParts(kDecision, decision_);
      other.send(kDecisionEnd);
    }
  }
}

std::vector<Regroup::Survivor> Regroup::survivors() const {
  return decodeDecision(decision_, old_.size());
}

void Regroup::hear(Peer& peer, const FrameHeader& header, const std::string& payload) {
  if (decided()) {
    return answerFor(&old_, &decision_, peer, header, payload);
  }
  const auto rank = static_cast<int>(header.source);
  if (header.tag == kPoll) {
    const bool following = rank == leader_;
    if (const auto leader = others_.find(rank); following && leader != others_.end()) {
      leader->second.heard = Clock::now();
    }
    return peer.sendControl(replyTo(header, following ? kFollowing : kElsewhere),
                            following ? std::string(viewOf(successor_)) : describeDelay());
  }
  // A rank that has been given up on has no say any more.
  const auto found = others_.find(rank);
  if (found == others_.end() || !found->second.sent(peer, header) ||
      fates_[rank] != Fate::Unknown) {
    return;
  }
  Other& other = found->second;
  other.awaitingAnswer = false;
  if (header.tag == kAbsent) {
    fates_[rank] = Fate::Ended;
    stirred_ = true;
  } else if (header.tag == kElsewhere) {
    other.delay = payload;
    other.followingSince = {};
  } else if (header.tag == kFollowing && payload.size() == sizeof other.successor) {
    other.successor = ByteReader(payload).value<uint32_t>();
    other.followingSince = other.polled;
    stirred_ = true;
  } else if (header.tag == kDecision && other.decision.size() < fates_.size() * sizeof(Survivor)) {
    other.decision += payload;
  } else if (header.tag == kDecisionEnd) {
    // A follower has promised its leader to take no decision from anybody else.
    if (std::string decision = std::exchange(other.decision, {}); heeds(rank)) {
      decodeDecision(decision, old_.size());  // Checked now, as it is passed on.
      adopt(std::move(decision));
    }
  } else if (header.tag == kNoQuorum && rank == leader_) {
    refusal_ = payload;
    stirred_ = true;
  }
}

std::string Regroup::describeDelay() const {
  std::vector<int> laggards;
  for (const auto& [rank, other] : others_) {
    if (rank == leader_ && !other.delay.empty()) {
      return other.delay;
    }
    if (heeds(rank) && fates_[rank] == Fate::Unknown && !follows(other, Clock::now())) {
      laggards.push_back(rank);
    }
  }
  return "Still running, but not in shrink: " +
         listRanks(laggards, [&](int rank) { return old_.nameOf(rank); }) + ".";
}

}  // namespace regloo
