#include "engine/census.h"

#include <algorithm>

namespace regloo {
namespace {

// A count is kept until its gossip has long died down, or that could start it again.
constexpr std::chrono::seconds kLifetime{20};
constexpr size_t kMostCounts = 64;
constexpr std::chrono::milliseconds kHearsayTime{200};
constexpr int kMostPressed = 16;

}  // namespace

void Census::Count::note(size_t rank, char standing) {
  if (standing > standings[rank] && standing <= kGone) {
    standings[rank] = standing;
    changed = true;
  }
}

Census::Count* Census::join(const Key& key, Standing own) {
  const auto now = Clock::now();
  std::erase_if(counts_, [&](const auto& entry) { return now - entry.second.began > kLifetime; });
  if (counts_.size() == kMostCounts && !counts_.contains(key)) {
    return nullptr;
  }
  Count& count =
      counts_.try_emplace(key, Count{std::string(roster_.size(), kSilent), now}).first->second;
  count.note(roster_.rank(), own);
  return &count;
}

void Census::begin(const Key& key, Standing own) {
  if (Count* const count = join(key, own)) {
    count->pressAt = std::min(count->pressAt, Clock::now() + kHearsayTime);
  }
}

// Ranks that have left pass nothing on, so those not heard of are asked in person.
void Census::press(Count& count) {
  for (int rank = 0, pressed = 0; rank < roster_.size() && pressed < kMostPressed; rank++) {
    if (count.standings[rank] == kSilent && roster_.knows(rank)) {
      roster_.confideIn(rank);
      count.changed = true;
      pressed++;
    }
  }
  count.pressAt = kNever;
}

void Census::hear(const FrameHeader& header, const std::string& payload, Standing own) {
  const auto size = static_cast<size_t>(roster_.size());
  if (header.word > size || payload.size() > size - header.word) {
    throw gloo::IoException("it sent a census of ranks that do not exist");
  }
  if (Count* const count = join(header.key(), own)) {
    count->changed |= roster_.confideIn(static_cast<int>(header.source));
    for (size_t index = 0; index < payload.size(); index++) {
      count->note(header.word + index, payload[index]);
    }
  }
}

void Census::enter(const Key& key, Standing own) {
  if (const auto count = counts_.find(key); count != counts_.end()) {
    count->second.note(roster_.rank(), own);
  }
}

Deadline Census::gossip(Clock::time_point now) {
  Deadline next = kNever;
  for (auto& [key, count] : counts_) {
    for (int rank = 0; rank < roster_.size(); rank++) {
      const auto used = roster_.inUse().find(rank);
      const bool ended = used != roster_.inUse().end() && used->second.ended();
      count.note(rank, ended ? kGone : kSilent);
    }
    if (now >= count.pressAt) {
      press(count);
    }
    next = std::min(next, count.pressAt);
    if (std::exchange(count.changed, false)) {
      for (size_t first = 0; first < count.standings.size(); first += kMaxControlBytes) {
        roster_.tellNeighbours(FrameKind::Census, key, first,
                               count.standings.substr(first, kMaxControlBytes));
      }
    }
  }
  return next;
}

std::string Census::standings(const Key& key) const {
  const auto count = counts_.find(key);
  std::string standings = count != counts_.end() ? count->second.standings : std::string();
  // A rank that was never introduced cannot have been asked.
  for (int rank = 0; rank < std::ssize(standings); rank++) {
    standings[rank] =
        roster_.knows(rank) ? standings[rank] : std::max<char>(standings[rank], kLate);
  }
  return standings;
}

}  // namespace regloo
