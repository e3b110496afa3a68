#include "engine/membership/entrance.h"

#include <algorithm>

#include "common/errors.h"
#include "common/limits.h"
#include "gloo/common/logging.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;

constexpr auto kPostInterval = 10s;  // It mends a key that was lost.
constexpr auto kFirstPause = 5s;
constexpr auto kLongestPause = 5min;
// For newcomers that were waiting for the record to appear.
constexpr auto kFirstWait = 50ms;
constexpr auto kRound = 100ms;
constexpr auto kLongestAnswer = 500ms;

}  // namespace

void requireReusable(const RecordStore& store) {
  if (!store.reusable()) {
    throwBadArgument(
        "Newcomers need a store whose keys can be replaced. Use one of the library's stores, or"
        " give yours ReusableKeys.");
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): a guard throws only if the engine is inherited
Entrance::~Entrance() {
  if (engine_->inherited()) {
    std::ignore = open_.release();
  } else if (open_) {
    open_->records.withdraw(0, posted_);
    const Engine::Guard guard(*engine_);
    open_->lobby.reset();
  }
}

// Returns whether the record is in the store for the first time. A store that hangs holds the job
// up at each attempt, so those get rarer unless the job is waiting for newcomers anyway.
bool Entrance::announce(const Roster& roster, bool urgent) {
  if (Clock::now() < nextPost_ && (!urgent || trouble_.empty())) {
    return false;
  }
  if (!open_) {
    auto open = std::make_unique<Open>(job_.open(/*hosts=*/true), job_.runId);
    requireReusable(open->records);
    const Engine::Guard guard(*engine_);
    open->lobby.emplace(guard.dispatcher(), roster.ownRecord(), job_.oneHost);
    open_ = std::move(open);
  }
  const std::string notice = encode(open_->lobby->record());
  const bool wasFine = trouble_.empty();
  try {
    trouble_ = open_->records.post(0, notice) ? "" : open_->records.outage();
  } catch (const std::exception& error) {
    trouble_ = error.what();
  }
  if (wasFine && !trouble_.empty()) {
    GLOO_WARN("Newcomers may not find this job, which goes on: ", trouble_);
  }
  pause_ = trouble_.empty() ? kPostInterval
           : wasFine        ? kFirstPause
                            : std::min<Clock::duration>(4 * pause_, kLongestPause);
  nextPost_ = Clock::now() + pause_;
  return trouble_.empty() && std::exchange(posted_, notice).empty();
}

std::vector<Record> Entrance::choose(const Roster& roster, std::optional<int> wanted,
                                     std::chrono::milliseconds timeout, Deadline deadline) {
  const bool isNew = announce(roster, wanted.has_value());
  const auto within = [&](std::chrono::milliseconds most) {
    return Clock::now() + (timeout == gloo::kNoTimeout ? most : std::min(most, timeout / 4));
  };
  Engine::Guard guard(*engine_);
  Lobby& lobby = *open_->lobby;
  if (wanted) {
    guard.wait([&] { return lobby.waiting() >= *wanted; }, within(kRound));
  } else if (isNew) {
    guard.wait([] { return false; }, within(kFirstWait));
  }
  const int count = wanted.value_or(std::min<int>(lobby.waiting(), kMostRanks - roster.size()));
  if (count > 0 && count <= lobby.waiting()) {
    lobby.offer(roster.size(), count);
    guard.wait([&] { return lobby.settled(); }, within(kLongestAnswer));
    if (std::vector<Record> records = lobby.takeAnswers(); !records.empty()) {
      return records;
    }
  }
  if (!wanted || Clock::now() < deadline) {
    return {};
  }
  const std::string& refusal = guard.dispatcher().connector().latestRefusal();
  throw gloo::IoException(
      gloo::MakeString("Timed out waiting ", timeout.count(), "ms for newcomers: ", lobby.waiting(),
                       " of ", *wanted, " have come to ", roster.ownName(), ". ",
                       !trouble_.empty() ? trouble_
                       : !refusal.empty()
                           ? "One was turned away, as " + refusal + "."
                           : "Each must call gloo::join() with this job's store and run id."),
      ErrorCode::Timeout, {});
}

}  // namespace regloo
