#include "engine/fault/status_poll.h"

#include <algorithm>

namespace regloo {
namespace {

// A poll is kept until its gossip has long died down, or that could start it again.
constexpr std::chrono::seconds kLifetime{20};
constexpr size_t kMostPolls = 64;
constexpr std::chrono::milliseconds kHearsayTime{200};
constexpr int kMostPressed = 16;

}  // namespace

void StatusPoll::Poll::note(size_t rank, char status) {
  if (status > statuses[rank] && status <= kGone) {
    statuses[rank] = status;
    changed = true;
  }
}

StatusPoll::Poll* StatusPoll::join(const Key& key, Status own) {
  const auto now = Clock::now();
  std::erase_if(polls_, [&](const auto& entry) { return now - entry.second.began > kLifetime; });
  if (polls_.size() == kMostPolls && !polls_.contains(key)) {
    return nullptr;
  }
  Poll& poll =
      polls_.try_emplace(key, Poll{std::string(roster_.size(), kSilent), now}).first->second;
  poll.note(roster_.rank(), own);
  return &poll;
}

bool StatusPoll::begin(const Key& key, Status own) {
  if (Poll* const poll = join(key, own)) {
    poll->pressAt = std::min(poll->pressAt, Clock::now() + kHearsayTime);
    return true;
  }
  return false;
}

// Ranks that have left pass nothing on, so those not heard of are asked in person.
void StatusPoll::press(Poll& poll) {
  for (int rank = 0, pressed = 0; rank < roster_.size() && pressed < kMostPressed; rank++) {
    if (poll.statuses[rank] == kSilent && roster_.knows(rank)) {
      roster_.subscribe(rank);
      poll.changed = true;
      pressed++;
    }
  }
  poll.pressAt = kNever;
}

void StatusPoll::hear(const FrameHeader& header, const std::string& payload, Status own) {
  const auto size = static_cast<size_t>(roster_.size());
  if (header.word > size || payload.size() > size - header.word) {
    throw gloo::IoException("it sent the status of ranks that do not exist");
  }
  if (Poll* const poll = join(header.key(), own)) {
    poll->changed |= roster_.subscribe(static_cast<int>(header.source));
    for (size_t index = 0; index < payload.size(); index++) {
      poll->note(header.word + index, payload[index]);
    }
  }
}

void StatusPoll::enter(const Key& key, Status own) {
  if (const auto poll = polls_.find(key); poll != polls_.end()) {
    poll->second.note(roster_.rank(), own);
  }
}

Deadline StatusPoll::gossip(Clock::time_point now) {
  Deadline next = kNever;
  for (auto& [key, poll] : polls_) {
    for (int rank = 0; rank < roster_.size(); rank++) {
      const auto used = roster_.inUse().find(rank);
      const bool ended = used != roster_.inUse().end() && used->second.ended();
      poll.note(rank, ended ? kGone : kSilent);
    }
    if (now >= poll.pressAt) {
      press(poll);
    }
    next = std::min(next, poll.pressAt);
    if (std::exchange(poll.changed, false)) {
      for (size_t first = 0; first < poll.statuses.size(); first += kMaxControlBytes) {
        roster_.tellNeighbours(FrameKind::Status, key, first,
                               poll.statuses.substr(first, kMaxControlBytes));
      }
    }
  }
  return next;
}

std::string StatusPoll::statuses(const Key& key) const {
  const auto poll = polls_.find(key);
  std::string statuses = poll != polls_.end() ? poll->second.statuses : std::string();
  // A rank that was never introduced cannot have been asked.
  for (int rank = 0; rank < std::ssize(statuses); rank++) {
    statuses[rank] = roster_.knows(rank) ? statuses[rank] : std::max<char>(statuses[rank], kLate);
  }
  return statuses;
}

}  // namespace regloo
