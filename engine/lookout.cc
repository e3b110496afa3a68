#include "engine/lookout.h"

#include <algorithm>

#include "common/bytes.h"
#include "engine/collective.h"
#include "engine/group.h"

namespace regloo {
namespace {

using gloo::MakeString;

// News is passed on once. It is remembered until it has long been everywhere, and when there is no
// room to remember it, it is not passed on.
constexpr std::chrono::seconds kInquiryLifetime{20};
constexpr size_t kMostRemembered = 4096;

}  // namespace

std::string Lookout::describeMismatch(const Key& key, Witness first, Witness second) const {
  const int size = roster_.size();
  return MakeString("Ranks disagree on ", key.describe(), ". rank ", first.rank, ": ",
                    first.call.describe(size, second.call), "; rank ", second.rank, ": ",
                    second.call.describe(size, first.call), ". Make ", roster_.nameOf(first.rank),
                    " and ", roster_.nameOf(second.rank), " make the same calls in the same order.",
                    first.call.differsInAlgorithm(second.call)
                        ? " The automatic algorithm differs if only one passes a CUDA stream."
                        : "");
}

bool Lookout::agree(const Key& key, Witness first, Witness second) {
  if (!first.call.agreesWith(second.call)) {
    hearDoom(key, describeMismatch(key, first, second), true);
    return false;
  }
  return true;
}

std::optional<Fingerprint> Lookout::ownCall(const Key& key) const {
  if (const Collective* const active = group_.findCollective(key)) {
    return active->fingerprint();
  }
  const auto found = std::ranges::find(recent_, key, [](const auto& entry) { return entry.first; });
  return found != recent_.end() ? std::optional(found->second) : std::nullopt;
}

void Lookout::onEnter(const Key& key, Fingerprint call) {
  if (const auto found = inquiries_.find(key); found != inquiries_.end()) {
    openInquiries_ -= std::exchange(found->second.open, false) ? 1 : 0;
    census_.enter(key, group_.standingIn(key));
    wake();
    agree(key, found->second.witness, {roster_.rank(), call});
  }
  if (const auto doom = dooms_.find(key); doom != dooms_.end()) {
    group_.failCall(key, doom->second.cause);
  }
}

void Lookout::inquire(const Key& key, Fingerprint call) {
  hearInquiry(key, {roster_.rank(), call});
}

void Lookout::hearInquiry(const Key& key, Witness witness) {
  if (const auto known = inquiries_.find(key); known != inquiries_.end()) {
    agree(key, witness, known->second.witness);
    return;
  }
  if (const auto own = ownCall(key); own && !agree(key, witness, {roster_.rank(), *own})) {
    return;
  }
  const auto now = Clock::now();
  std::erase_if(inquiries_, [&](const auto& entry) {
    return !entry.second.open && now - entry.second.heard > kInquiryLifetime;
  });
  if (inquiries_.size() < kMostRemembered) {
    const bool open = !group_.hasEntered(key);
    inquiries_.emplace(key, Inquiry{witness, now, open});
    openInquiries_ += open ? 1 : 0;
    roster_.tellNeighbours(FrameKind::Inquiry, key, witness.call.bits(),
                           std::string(viewOf(witness.rank)));
    wake();
  }
}

Lookout::ProgressNews* Lookout::progressNewsOf(const Key& key, Clock::time_point now) {
  const Key tag{key.space, 0, key.tag};
  if (progress_.size() == kMostRemembered && !progress_.contains(tag)) {
    std::erase_if(progress_,
                  [&](const auto& entry) { return now - entry.second.heard > kInquiryLifetime; });
  }
  return progress_.size() < kMostRemembered || progress_.contains(tag) ? &progress_[tag] : nullptr;
}

void Lookout::spreadProgress(const Key& key, ProgressNews& news, ProgressNews latest) {
  news = latest;
  census_.forget(key);
  roster_.tellNeighbours(FrameKind::Progress, key, news.serial, {});
}

void Lookout::announceProgress(const Key& key, Clock::time_point now, Clock::duration interval) {
  if (ProgressNews* const news = progressNewsOf(key, now); news && now - news->heard >= interval) {
    spreadProgress(key, *news, {news->serial + 1, now});
  }
}

void Lookout::onStray(int rank, const FrameHeader& header) {
  const Witness theirs{rank, Fingerprint(header.word)};
  if (const auto own = ownCall(header.key());
      !own || agree(header.key(), theirs, {roster_.rank(), *own})) {
    hearDoom(header.key(),
             MakeString("Ranks disagree on ", header.key().describe(), ". rank ", rank, ": ",
                        theirs.call.describe(roster_.size(), theirs.call), ", with data that ",
                        roster_.nameOf(roster_.rank()),
                        " finished without. Check that their calls and counts match."),
             true);
  }
}

void Lookout::hear(const FrameHeader& header, const std::string& payload) {
  const Key key = header.key();
  if (header.kind == FrameKind::Gone) {
    hearGone(payload);
  } else if (header.kind == FrameKind::Doom) {
    hearDoom(key, payload, header.word != 0);
  } else if (roster_.provisional()) {
    return;
  } else if (header.kind == FrameKind::Progress) {
    const auto now = Clock::now();
    if (ProgressNews* const news = progressNewsOf(key, now); news && header.word > news->serial) {
      spreadProgress(key, *news, {header.word, now});
      group_.noteProgressElsewhere(key);
    }
  } else if (header.kind == FrameKind::Inquiry) {
    const int rank = valueIn<int>(payload).value_or(-1);
    if (rank < 0 || rank >= roster_.size() || !key.isCollective()) {
      throw gloo::IoException("it sent a malformed inquiry");
    }
    hearInquiry(key, {rank, Fingerprint(header.word)});
  } else {
    census_.hear(header, payload, group_.standingIn(key));
    wake();
  }
}

void Lookout::hearGone(const std::string& cause) {
  if (goneCause_.empty() && !cause.empty()) {
    goneCause_ = cause;
    roster_.tellNeighbours(FrameKind::Gone, {}, 0, cause);
    wake();
  }
}

void Lookout::hearDoom(const Key& key, const std::string& cause, bool mismatch) {
  const auto known = dooms_.find(key);
  if (known != dooms_.end() ? known->second.mismatch || !mismatch
                            : dooms_.size() == kMostRemembered) {
    return;
  }
  dooms_[key] = {cause, mismatch};
  roster_.tellNeighbours(FrameKind::Doom, key, mismatch ? 1 : 0, cause);
  group_.failCall(key, cause);
  if (mismatch && group_.hasEntered(key)) {
    group_.fail(cause);
  }
}

void Lookout::takeCensus(const Key& key) {
  census_.begin(key, group_.standingIn(key));
  wake();
}

bool Lookout::stalled() const {
  return std::ranges::any_of(inquiries_, [&](const auto& entry) {
    return entry.second.open || group_.findCollective(entry.first) != nullptr;
  });
}

Deadline Lookout::lookForGoneRank(Clock::time_point now) {
  Deadline next = kNever;
  if (goneCause_.empty() && stalled()) {
    for (const auto& [rank, member] : roster_.inUse()) {
      if (goneCause_.empty() && member.ended()) {
        const Deadline blameAt = group_.blameTime(rank, now);
        if (blameAt <= now) {
          hearGone(group_.causeOfAbsence(rank));
        }
        next = std::min(next, blameAt);
      }
    }
  }
  return goneCause_.empty() ? next : kNever;
}

Deadline Lookout::tend(Clock::time_point now) {
  if (!group_.closed() && !agenda_.acceptFailure.empty() && stalled()) {
    group_.abort(roster_.nameOf(roster_.rank()) + " cannot take calls: " + agenda_.acceptFailure +
                 ".");
  }
  Deadline next = kNever;
  if (!group_.closed()) {
    next = lookForGoneRank(now);
    for (const auto& [key, inquiry] : inquiries_) {
      if (!goneCause_.empty() && inquiry.open && inquiry.witness.call.synchronises()) {
        hearDoom(key, goneCause_);
      }
    }
    next = std::min(next, census_.gossip(now));
  }
  if (next == kNever) {
    hook_.unlink();
  }
  return next;
}

std::string Lookout::describeOpenInquiry() const {
  for (const auto& [key, inquiry] : inquiries_) {
    if (const auto& [rank, call] = inquiry.witness; inquiry.open) {
      return MakeString(" Meanwhile rank ", rank, " waits in ", call.describe(roster_.size(), call),
                        " (", key.describe(),
                        "): the ranks may disagree on the collective or its tag.");
    }
  }
  return {};
}

}  // namespace regloo
