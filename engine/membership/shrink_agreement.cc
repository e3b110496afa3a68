#include "engine/membership/shrink_agreement.h"

#include <algorithm>

#include "common/bytes.h"
#include "engine/base/wording.h"
#include "engine/group/shrink_protocol.h"

namespace regloo {
namespace {

using gloo::MakeString;
using enum shrink::MessageKind;

constexpr std::chrono::milliseconds kPollInterval{20};
constexpr std::chrono::milliseconds kPromptAnswer{100};
constexpr std::chrono::milliseconds kRedialInterval{100};

std::vector<ShrinkAgreement::Verdict> decodeDecision(const std::string& decision, int size) {
  std::vector<ShrinkAgreement::Verdict> verdicts;
  bool valid = !decision.empty();
  for (ByteReader in(decision); valid && !in.rest().empty();) {
    const int previous = verdicts.empty() ? -1 : verdicts.back().rank;
    const int rank = verdicts.emplace_back(in.value<ShrinkAgreement::Verdict>()).rank;
    valid = !in.overrun() && rank > previous && rank < size;
  }
  if (!valid) {
    throw gloo::IoException("it sent a malformed list of survivors");
  }
  return verdicts;
}

}  // namespace

ShrinkAgreement::ShrinkAgreement(Dispatcher& dispatcher, Group& old, uint32_t successor,
                                 Clock::duration silence)
    : dispatcher_(dispatcher),
      old_(old),
      roster_(old.roster()),
      successor_(successor),
      silence_(silence),
      presence_(roster_.size()) {
  for (int rank = 0; rank < roster_.size(); rank++) {
    if (Record record = roster_.recordOf(rank);
        rank != roster_.rank() && dispatcher_.connector().liveness().observes(record.endpoint)) {
      observed_.push_back(std::move(record));
    }
  }
}

// A link that breaks is dialled again, so that only a rank which cannot be reached is left out.
ShrinkAgreement::Other& ShrinkAgreement::contact(int rank, Clock::time_point now) {
  if (const auto known = others_.find(rank); known != others_.end()) {
    const Peer& peer = known->second.peer;
    const bool justTried = peer.transport().empty() && now - known->second.heard < kRedialInterval;
    if (!peer.lost() || justTried || peer.loss() == Loss::Refused) {
      return known->second;
    }
    others_.erase(known);
  }
  const Record record = roster_.recordOf(rank);
  Connector& connector = dispatcher_.connector();
  return others_
      .try_emplace(rank, connector, connector.reach(record.endpoint), FrameKind::Shrink,
                   roster_.ownRecord(), record)
      .first->second;
}

// Returns null if the rank is out of reach.
ShrinkAgreement::Other* ShrinkAgreement::poll(int rank, Clock::time_point now) {
  if (presence_[rank] != Presence::Unknown) {
    return nullptr;
  }
  Other& other = contact(rank, now);
  // A refused call gets as long as an unanswered one. A proof of the rank's end cuts that short.
  if (other.peer.lost()) {
    refusedSince_.try_emplace(rank, now);
    nextProofs_ = {};
  }
  const auto refused = refusedSince_.find(rank);
  if ((other.peer.lost() && other.peer.loss() == Loss::Refused) ||
      (refused != refusedSince_.end() && now - refused->second > silence_) ||
      (other.awaitingAnswer && now - std::max(other.polled, other.heard) > silence_)) {
    presence_[rank] = Presence::Silent;
    other.peer.writer().presumeDown();
  } else if (!other.awaitingAnswer && now - other.polled >= kPollInterval) {
    other.send(kPoll, old_.failure().aborted() ? old_.failure().firstCause().encode() : "");
    other.polled = now;
    other.awaitingAnswer = true;
  }
  return presence_[rank] == Presence::Unknown ? &other : nullptr;
}

void ShrinkAgreement::lookForProofs(Clock::time_point now) {
  if (now < nextProofs_) {
    return;
  }
  nextProofs_ = now + kPollInterval;
  // The leader sees for itself who has ended on its host.
  const uint64_t leadersHost = roster_.recordOf(leader_).endpoint.host;
  std::erase_if(observed_, [&](const Record& record) {
    const bool needless = leader_ != roster_.rank() && record.rank != leader_ &&
                          record.endpoint.host == leadersHost &&
                          leadersHost == roster_.ownRecord().endpoint.host;
    if (needless || (others_.contains(record.rank) && presence_[record.rank] == Presence::Unknown &&
                     others_.at(record.rank).peer.connected())) {
      return false;  // What it said before it ended is read first.
    }
    const bool ended =
        dispatcher_.connector().liveness().stateOf(record.endpoint) == Liveness::State::Ended;
    presence_[record.rank] = ended ? Presence::Ended : presence_[record.rank];
    return ended;
  });
}

std::string ShrinkAgreement::followingText() const {
  std::string text(viewOf(successor_));
  for (int rank = 0; rank < roster_.size() && text.size() < kMaxControlBytes; rank++) {
    text += presence_[rank] == Presence::Ended ? viewOf(rank) : "";
  }
  return text;
}

// A follower that has answered gives its leader `silence_` before it turns to another.
bool ShrinkAgreement::follows(const Other& other, Clock::time_point now) const {
  return now - other.followingSince < silence_ / 2;
}

// A host takes a run of ranks with it, and waiting out their silences one after another would use
// up the timeout. So for each rank that is slow to answer, two more in the succession are polled.
void ShrinkAgreement::pollSuccessors(Clock::time_point now) {
  for (int rank = leader_, wanted = 1; wanted > 0 && rank < roster_.rank(); rank++) {
    if (const Other* const other = poll(rank, now)) {
      const bool slow = refusedSince_.contains(rank) ||
                        (other->awaitingAnswer && now - other->polled > kPromptAnswer);
      wanted += slow ? 1 : -1;
    }
  }
}

bool ShrinkAgreement::heeds(int rank) const {
  return rank == leader_ || leader_ == roster_.rank();
}

void ShrinkAgreement::step() {
  stirred_ = false;
  if (!decided() && !refusal_.empty()) {
    giveUp();
  }
  if (leftOut()) {
    return;
  }
  const auto now = Clock::now();
  lookForProofs(now);
  while (!decided() && leader_ != roster_.rank() && poll(leader_, now) == nullptr) {
    leader_++;
  }
  if (decided()) {
    return;
  }
  if (leader_ != roster_.rank()) {
    return pollSuccessors(now);
  }
  bool unanimous = true;
  for (int rank = leader_ + 1; rank < roster_.size(); rank++) {
    const Other* const other = poll(rank, now);
    unanimous &= other == nullptr || follows(*other, now);
  }
  if (unanimous) {
    lookForProofs(now);
    requireQuorum();
    decide();
  }
}

// Of two sides of a partition at most one may go on: the larger, or of equals the lower.
void ShrinkAgreement::requireQuorum() {
  std::vector<int> silent;
  for (int rank = 0; rank < roster_.size(); rank++) {
    if (presence_[rank] == Presence::Silent) {
      silent.push_back(rank);
    }
  }
  const auto outsiders = std::ranges::count_if(old_.outsiders, [&](const Endpoint& outsider) {
    return dispatcher_.connector().liveness().stateOf(outsider) != Liveness::State::Ended;
  });
  const auto present = std::ranges::count(presence_, Presence::Unknown);
  const auto absent = std::ssize(silent) + outsiders;
  if (present > absent || (present == absent && outsiders == 0 && silent[0] > leader_)) {
    return;
  }
  refusal_ = {
      ErrorCode::LinkBroken, silent,
      MakeString("it reaches only ", present, " of ", present + absent,
                 " ranks that may be running, so the rest may go on without it. ",
                 silent.empty() ? "Those that the last shrink left out"
                                : listRanks(silent, [&](int rank) { return roster_.nameOf(rank); }),
                 " stopped answering. Check the network, and start these ranks again.")};
  for (auto& [rank, other] : others_) {
    if (presence_[rank] == Presence::Unknown) {
      other.send(kNoQuorum, refusal_.encode());
    }
  }
  giveUp();
}

void ShrinkAgreement::giveUp() const {
  throw refusal_.error("shrink failed on " + roster_.ownName() + ": ");
}

void ShrinkAgreement::decide() {
  std::string decision;
  for (int rank = 0; rank < roster_.size(); rank++) {
    if (presence_[rank] != Presence::Ended) {
      decision +=
          viewOf(Verdict{rank, rank == leader_                       ? successor_
                               : presence_[rank] == Presence::Silent ? 0
                                                                     : others_.at(rank).successor});
    }
  }
  adopt(std::move(decision));
}

void ShrinkAgreement::adopt(std::string decision) {
  decision_ = std::move(decision);
  dispatcher_.keepDecision(roster_.group(), decision_);
  if (leftOut()) {
    return;
  }
  for (const auto& [rank, group] : verdicts()) {
    const auto other = others_.find(rank);
    if (group == 0) {
      // It may come to shrink only when we have finished, and must not think that we have died.
      dispatcher_.connector().liveness().revoke(roster_.recordOf(rank).endpoint.id);
      if (other != others_.end()) {
        other->second.send(kLeftOut);
      }
    } else if (other != others_.end() && rank > roster_.rank()) {
      // A leader may be gone before its followers poll again.
      other->second.sendInParts(kDecision, decision_);
      other->second.send(kDecisionEnd);
    }
  }
}

std::vector<ShrinkAgreement::Verdict> ShrinkAgreement::verdicts() const {
  return decodeDecision(decision_, roster_.size());
}

bool ShrinkAgreement::leftOut() const {
  const auto isOurs = [&](const Verdict& verdict) {
    return verdict.rank == roster_.rank() && verdict.group == successor_;
  };
  return decided() ? std::ranges::none_of(verdicts(), isOurs) : old_.leftOut;
}

void ShrinkAgreement::hearFollower(Other& other, const std::string& payload) {
  ByteReader in(payload);
  other.successor = in.value<uint32_t>();
  other.followingSince = other.polled;
  while (in.rest().size() >= sizeof(int)) {
    if (const int rank = in.value<int>();
        rank >= 0 && rank < roster_.size() && rank != roster_.rank()) {
      presence_[rank] = Presence::Ended;
    }
  }
  stirred_ = true;
}

void ShrinkAgreement::hear(Peer& peer, const FrameHeader& header, const std::string& payload) {
  if (decided() || header.tag == kLeftOut || !roster_.isAt(header.source, peer)) {
    stirred_ = true;
    return dispatcher_.answerShrink(peer, header, payload);
  }
  const auto rank = static_cast<int>(header.source);
  if (header.tag == kPoll) {
    const bool following = rank == leader_;
    if (const auto leader = others_.find(rank); following && leader != others_.end()) {
      leader->second.heard = Clock::now();
    }
    return peer.sendControl(replyTo(header, following ? kFollowing : kElsewhere),
                            following ? followingText() : describeDelay());
  }
  // A rank that has been given up on has no say any more.
  const auto found = others_.find(rank);
  if (found == others_.end() || !found->second.sent(peer, header) ||
      presence_[rank] != Presence::Unknown) {
    return;
  }
  Other& other = found->second;
  other.awaitingAnswer = false;
  refusedSince_.erase(rank);
  if (header.tag == kAbsent) {
    presence_[rank] = Presence::Ended;
    stirred_ = true;
  } else if (header.tag == kElsewhere) {
    other.delay = payload;
    other.followingSince = {};
  } else if (header.tag == kFollowing && payload.size() >= sizeof other.successor) {
    hearFollower(other, payload);
  } else if (header.tag == kDecision &&
             other.decision.size() < presence_.size() * sizeof(Verdict)) {
    other.decision += payload;
  } else if (header.tag == kDecisionEnd) {
    // A follower has promised its leader to take no decision from anybody else.
    if (std::string decision = std::exchange(other.decision, {}); heeds(rank)) {
      decodeDecision(decision, roster_.size());  // Checked now, as it is passed on.
      adopt(std::move(decision));
    }
  } else if (header.tag == kNoQuorum && rank == leader_) {
    refusal_ = Cause::decode(payload);
    stirred_ = true;
  }
}

std::vector<int> ShrinkAgreement::laggards() const {
  std::vector<int> ranks;
  for (const auto& [rank, other] : others_) {
    if (heeds(rank) && presence_[rank] == Presence::Unknown && !follows(other, Clock::now())) {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

std::string ShrinkAgreement::describeDelay() const {
  if (const auto leader = others_.find(leader_);
      leader != others_.end() && !leader->second.delay.empty()) {
    return leader->second.delay;
  }
  return "Still running, but not in shrink: " +
         listRanks(laggards(), [&](int rank) { return roster_.nameOf(rank); }) + ".";
}

}  // namespace regloo
