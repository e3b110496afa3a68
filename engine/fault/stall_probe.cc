#include "engine/fault/stall_probe.h"

#include <algorithm>

#include "common/bytes.h"

namespace regloo {
namespace {

using gloo::MakeString;

// News is passed on once. It is remembered until it has long been everywhere, and when there is no
// room to remember it, it is not passed on.
constexpr std::chrono::seconds kNewsLifetime{20};
constexpr size_t kMostRemembered = 4096;

}  // namespace

Cause StallProbe::causeOfMismatch(const Key& key, RankCall first, RankCall second) const {
  const int size = roster_.size();
  return {
      ErrorCode::Mismatch,
      {first.rank, second.rank},
      MakeString("Ranks disagree on ", key.describe(), ". rank ", first.rank, ": ",
                 first.call.describe(size, second.call), "; rank ", second.rank, ": ",
                 second.call.describe(size, first.call), ". Make ", roster_.nameOf(first.rank),
                 " and ", roster_.nameOf(second.rank), " make the same calls in the same order.",
                 first.call.differsInAlgorithm(second.call)
                     ? " The automatic algorithm differs if only one passes a CUDA stream."
                     : "")};
}

bool StallProbe::agree(const Key& key, RankCall first, RankCall second) {
  if (!first.call.agreesWith(second.call)) {
    hearCallFailed(key, causeOfMismatch(key, first, second), true);
    return false;
  }
  return true;
}

std::optional<Fingerprint> StallProbe::ownCall(const Key& key) const {
  if (const Collective* const active = operations_.matcher().findCollective(key)) {
    return active->fingerprint();
  }
  const auto found = std::ranges::find(recent_, key, [](const auto& entry) { return entry.first; });
  return found != recent_.end() ? std::optional(found->second) : std::nullopt;
}

void StallProbe::onEnter(const Key& key, Fingerprint call) {
  if (const auto found = probes_.find(key); found != probes_.end()) {
    openProbes_ -= std::exchange(found->second.open, false) ? 1 : 0;
    statusPoll_.enter(key, statusIn(key));
    wake();
    agree(key, found->second.call, {roster_.rank(), call});
  }
  if (const auto failed = failedCalls_.find(key); failed != failedCalls_.end()) {
    failure_.failCall(key, failed->second.cause);
  }
}

void StallProbe::forgetOldNews(Clock::time_point now) {
  if (now >= nextForgetting_) {
    nextForgetting_ = now + kNewsLifetime / 20;
    const auto isOld = [&](const auto& entry) { return now - entry.second.heard > kNewsLifetime; };
    std::erase_if(probes_, [&](const auto& entry) { return !entry.second.open && isOld(entry); });
    std::erase_if(progress_, isOld);
  }
}

void StallProbe::hearProbe(const Key& key, RankCall call) {
  if (const auto known = probes_.find(key); known != probes_.end()) {
    agree(key, call, known->second.call);
    return;
  }
  if (const auto own = ownCall(key); own && !agree(key, call, {roster_.rank(), *own})) {
    return;
  }
  const auto now = Clock::now();
  forgetOldNews(now);
  if (probes_.size() < kMostRemembered) {
    const bool open = !operations_.hasEntered(key);
    probes_.emplace(key, Probe{call, now, open});
    openProbes_ += open ? 1 : 0;
    roster_.tellNeighbours(FrameKind::Probe, key, call.call.bits(), std::string(viewOf(call.rank)));
    wake();
  }
}

StallProbe::ProgressNews* StallProbe::progressNewsOf(const Key& key, Clock::time_point now) {
  const Key tag{key.space, 0, key.tag};
  forgetOldNews(now);
  return progress_.size() < kMostRemembered || progress_.contains(tag) ? &progress_[tag] : nullptr;
}

void StallProbe::spreadProgress(const Key& key, ProgressNews& news, ProgressNews latest) {
  news = latest;
  statusPoll_.forget(key);
  roster_.tellNeighbours(FrameKind::Progress, key, news.serial, {});
}

void StallProbe::announceProgress(const Key& key, Clock::time_point now, Clock::duration interval) {
  if (ProgressNews* const news = progressNewsOf(key, now); news && now - news->heard >= interval) {
    spreadProgress(key, *news, {news->serial + 1, now});
  }
}

void StallProbe::onStray(int rank, const FrameHeader& header) {
  const RankCall theirs{rank, Fingerprint(header.word)};
  if (const auto own = ownCall(header.key());
      !own || agree(header.key(), theirs, {roster_.rank(), *own})) {
    hearCallFailed(header.key(),
                   {ErrorCode::Mismatch,
                    {rank, roster_.rank()},
                    MakeString("Ranks disagree on ", header.key().describe(), ". rank ", rank, ": ",
                               theirs.call.describe(roster_.size(), theirs.call),
                               ", with data that ", roster_.ownName(),
                               " finished without. Check that their calls and counts match.")},
                   true);
  }
}

void StallProbe::hear(const FrameHeader& header, const std::string& payload) {
  const Key key = header.key();
  if (header.kind == FrameKind::Gone) {
    hearGone(Cause::decode(payload));
  } else if (header.kind == FrameKind::CallFailed) {
    hearCallFailed(key, Cause::decode(payload), header.word != 0);
  } else if (roster_.provisional()) {
    return;
  } else if (header.kind == FrameKind::Progress) {
    const auto now = Clock::now();
    if (ProgressNews* const news = progressNewsOf(key, now); news && header.word > news->serial) {
      spreadProgress(key, *news, {header.word, now});
      // Any later call with its tag may be waiting for it.
      if (Collective* const waiting = operations_.matcher().findCollectiveFrom(key)) {
        waiting->noteProgress(TimeoutState::Progress::Elsewhere);
      }
    }
  } else if (header.kind == FrameKind::Probe) {
    const int rank = valueIn<int>(payload).value_or(-1);
    if (rank < 0 || rank >= roster_.size() || !key.isCollective()) {
      throw gloo::IoException("it sent a malformed probe");
    }
    hearProbe(key, {rank, Fingerprint(header.word)});
  } else {
    statusPoll_.hear(header, payload, statusIn(key));
    wake();
  }
}

void StallProbe::hearGone(const Cause& cause) {
  if (goneCause_.empty() && !cause.empty()) {
    goneCause_ = cause;
    roster_.tellNeighbours(FrameKind::Gone, {}, 0, cause.encode());
    wake();
  }
}

void StallProbe::hearCallFailed(const Key& key, const Cause& cause, bool mismatch) {
  const auto known = failedCalls_.find(key);
  if (known != failedCalls_.end() ? known->second.mismatch || !mismatch
                                  : failedCalls_.size() == kMostRemembered) {
    return;
  }
  failedCalls_[key] = {cause, mismatch};
  roster_.tellNeighbours(FrameKind::CallFailed, key, mismatch ? 1 : 0, cause.encode());
  failure_.failCall(key, cause);
  if (mismatch && operations_.hasEntered(key)) {
    failure_.fail(cause);
  }
}

StatusPoll::Status StallProbe::statusIn(const Key& key) const {
  if (!operations_.hasEntered(key)) {
    return StatusPoll::kLate;
  }
  const Collective* const collective = operations_.matcher().findCollective(key);
  return collective != nullptr && collective->awaitsStream() ? StatusPoll::kHeld
                                                             : StatusPoll::kEntered;
}

bool StallProbe::pollStatus(const Key& key) {
  wake();
  return statusPoll_.begin(key, statusIn(key));
}

bool StallProbe::stalled() const {
  return std::ranges::any_of(probes_, [&](const auto& entry) {
    return entry.second.open || operations_.matcher().findCollective(entry.first) != nullptr;
  });
}

Deadline StallProbe::lookForGoneRank(Clock::time_point now) {
  Deadline next = kNever;
  const auto hasEnded = [](const auto& entry) { return entry.second.ended(); };
  if (goneCause_.empty() && std::ranges::any_of(roster_.inUse(), hasEnded) && stalled()) {
    for (const auto& [rank, member] : roster_.inUse()) {
      if (goneCause_.empty() && member.ended()) {
        const Deadline blameAt = failure_.blameTime(rank, now);
        if (blameAt <= now) {
          hearGone(failure_.causeOfAbsence(rank));
        }
        next = std::min(next, blameAt);
      }
    }
  }
  return goneCause_.empty() ? next : kNever;
}

void StallProbe::check(Clock::time_point now) {
  if (!failure_.closed() && !net_.acceptFailure.empty() && stalled()) {
    failure_.abort({ErrorCode::Other,
                    {roster_.rank()},
                    roster_.ownName() + " cannot take calls: " + net_.acceptFailure + "."});
  }
  Deadline next = kNever;
  if (!failure_.closed()) {
    next = lookForGoneRank(now);
    for (auto at = probes_.begin(); !goneCause_.empty() && at != probes_.end(); ++at) {
      if (const auto& [key, probe] = *at; probe.open && probe.call.call.synchronises()) {
        hearCallFailed(key, goneCause_);
      }
    }
    next = std::min(next, statusPoll_.gossip(now));
  }
  checkAt = next;
}

std::string StallProbe::describeOpenProbe() const {
  for (const auto& [key, probe] : probes_) {
    if (const auto& [rank, call] = probe.call; probe.open) {
      return MakeString(" Meanwhile rank ", rank, " waits in ", call.describe(roster_.size(), call),
                        " (", key.describe(),
                        "): the ranks may disagree on the collective or its tag.");
    }
  }
  return {};
}

}  // namespace regloo
