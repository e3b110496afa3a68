#include "engine/attendee.h"

#include <algorithm>

#include "engine/job_identity.h"
#include "gloo/common/logging.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;
using gloo::MakeString;

// A waiting rank posts its record again and again, which shows that it is alive even to a rank
// that cannot connect, and mends a key that was lost. Like reading, it slows down with time.
constexpr auto kFirstBeat = 500ms;
constexpr auto kSlowestBeat = 2s;
constexpr auto kFirstLook = 20ms;
constexpr auto kSlowestLook = 250ms;
constexpr auto kOutagePause = 20ms;
constexpr auto kClaimPoll = 100ms;
// A new container's network may take this long to come up.
constexpr auto kLongestSetback = 5s;

}  // namespace

Attendee::Attendee(Engine& engine, const Group& group, Record own, Noticeboard& board,
                   std::chrono::milliseconds timeout)
    : engine_(engine),
      group_(group),
      board_(board),
      timeout_(timeout),
      deadline_(deadlineAfter(timeout)),
      grace_(
          std::clamp<std::chrono::milliseconds>(deadline_ == kNever ? 1s : timeout / 4, 250ms, 1s)),
      beatInterval_(kFirstBeat),
      lookInterval_(kFirstLook) {
  own = withJobIdentity(std::move(own));
  own_ = own;
  const Engine::Turn turn(engine_);
  meeting_.emplace(turn.board(), std::move(own), /*holds=*/!board.hasRunId());
  own_.endpoint.key = meeting_->startUpKey();
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has shown that a turn can be had
Attendee::~Attendee() {
  {
    Engine::Turn turn(engine_);
    const bool failed = !meeting_->concluded();
    meeting_.reset();
    if (failed) {
      // The process may be about to end, and others should hear why.
      turn.poll([&] { return turn.board().flushed(); }, Clock::now() + kFirstLook);
    }
  }
  if (!posted_.empty()) {
    board_.withdraw(own_.rank, posted_);
  }
}

// A rank that has the table may have failed while ours was still on its way.
bool Attendee::over() const {
  return meeting_->concluded() || meeting_->expired() || !meeting_->failure().empty() ||
         !group_.firstCause().empty();
}

std::vector<Record> Attendee::attend() {
  const auto settled = [&] { return own_.rank == 0 || meeting_->joined(); };
  for (;;) {
    if (Clock::now() >= nextBeat_) {
      beat();
    }
    if (Clock::now() >= nextLook_ && !look([&] { return over() || settled(); })) {
      seekParent();
    }
    const Deadline releaseAt = releaseTable();
    Engine::Turn turn(engine_);
    const bool wasSettled = settled();
    turn.wait(
        [&] { return over() || settled() != wasSettled || meeting_->heldSince() != heldSince_; },
        std::min({deadline_, nextBeat_, releaseAt, wasSettled ? kNever : nextLook_}));
    if (meeting_->concluded()) {
      std::vector<Record> table = meeting_->table();
      rememberJob(table);
      return table;
    }
    if (over() || Clock::now() >= deadline_) {
      break;
    }
  }
  giveUp();
}

// Rank 0 lets the meeting conclude once no second claim has come. Returns when to call it again.
Deadline Attendee::releaseTable() {
  const auto heldSince = look([&] { return meeting_->heldSince(); });
  if (std::exchange(heldSince_, heldSince) != heldSince && heldSince) {
    const Clock::duration wait = look([&] { return waitForSecondClaims(meeting_->table()); });
    releaseAt_ = *heldSince + std::min(wait, (deadline_ - *heldSince) / 2);
  }
  if (!heldSince) {
    return kNever;
  }
  // Another rank 0 is in a tree of its own, and shows only by overwriting our key.
  if (releaseAt_ > *heldSince && readOwnKey()) {
    releaseAt_ = std::max(releaseAt_, Clock::now() + grace_);
  }
  if (Clock::now() < releaseAt_) {
    return std::min(releaseAt_, Clock::now() + kClaimPoll);
  }
  look([&] {
    if (!over() && meeting_->heldSince() == heldSince) {
      meeting_->conclude();
    }
  });
  return kNever;
}

// Returns whether it shows a claim to our rank that is new.
bool Attendee::readOwnKey() {
  const std::string notice = board_.read(own_.rank, Clock::now());
  const auto found = tryDecodeRecord(notice, own_.rank);
  if (found && found->sameOwner(own_) && !found->complaint.empty()) {
    posted_ = notice;
    look([&] { meeting_->fail(found->complaint); });
  }
  if (!found || found->sameOwner(own_) || (rival_ != nullptr && rival_->record.sameOwner(*found))) {
    return false;
  }
  rival_ = look([&] { return &meeting_->ask(*found); });
  return true;
}

void Attendee::beat() {
  // A plain store cannot be asked for a key that may not be there.
  if (board_.reusable() || !posted_.empty()) {
    readOwnKey();
  }
  if (look([&] { return !meeting_->failure().empty(); })) {
    return;
  }
  if (board_.reusable() || posted_.empty()) {
    own_.beat++;
    if (!board_.outage().empty() || !post()) {
      nextBeat_ = nextLook_ = Clock::now() + std::max<Clock::duration>(kOutagePause, lookInterval_);
      lookInterval_ = std::min<Clock::duration>(lookInterval_ * 5 / 4, kSlowestLook);
      return;
    }
    posted_ = encode(own_);
  }
  nextBeat_ = Clock::now() + beatInterval_;
  beatInterval_ = std::min<Clock::duration>(beatInterval_ * 2, kSlowestBeat);
}

// A plain store may refuse because another job has the key. That job must then hear of us.
bool Attendee::post() try {
  return board_.post(own_.rank, encode(own_));
} catch (const std::exception&) {
  const std::exception_ptr refusal = std::current_exception();
  try {
    if (!board_.reusable() && readOwnKey()) {
      Engine::Turn(engine_).wait([&] { return rival_->settled() || over(); },
                                 Clock::now() + grace_);
    }
  } catch (const std::exception& error) {
    GLOO_DEBUG("The key that could not be set cannot be read either: ", error.what());
  }
  std::rethrow_exception(refusal);
}

void Attendee::seekParent() {
  const int parent = Meeting::parentOf(own_.rank);
  const Deadline until = board_.reusable() ? Clock::now() + kSlowestLook : kNever;
  const std::string notice = board_.read(parent, std::min(until, deadline_));
  if (const auto record = tryDecodeRecord(notice, parent)) {
    reconsiderParent(*record);
  } else if (notice.empty() && board_.outage().empty()) {
    nextLook_ = Clock::now() + 1ms;  // The store has done the waiting.
    return;
  }
  nextLook_ = Clock::now() + lookInterval_;
  lookInterval_ = std::min<Clock::duration>(lookInterval_ * 2, kSlowestLook);
  if (!board_.outage().empty()) {
    // A store that rank 0 hosts comes back empty, as it does between two calls of connect.
    nextBeat_ = std::min(nextBeat_, nextLook_);
  }
}

void Attendee::reconsiderParent(const Record& record) {
  Record complaint = record;
  {
    const Engine::Turn turn(engine_);
    const Meeting::Asked* const parent = meeting_->parent();
    if (over()) {
      return;
    }
    if (parent == nullptr || !parent->record.sameOwner(record)) {
      setback_.reset();
      lookInterval_ = kFirstLook;
      return meeting_->join(record);
    }
    if (!parent->peer.lost()) {
      return;
    }
    if (!setback_) {
      setback_ = {Clock::now(), record.beat};
    }
    // One beat may have been the last of a rank that has died since.
    const auto beats = static_cast<uint8_t>(record.beat - setback_->beat);
    const bool hopeless = parent->peer.loss() == Loss::Refused
                              ? beats > 0
                              : beats > 1 && Clock::now() - setback_->since > kLongestSetback;
    if (!hopeless) {
      return meeting_->join(record);
    }
    complaint.complaint = meeting_->trouble();
    meeting_->fail(complaint.complaint);
  }
  board_.post(record.rank, encode(complaint));
}

void Attendee::giveUp() {
  const auto failed = [&] { return !meeting_->failure().empty(); };
  bool explain = false;
  {
    Engine::Turn turn(engine_);
    if (!group_.firstCause().empty()) {
      meeting_->fail(group_.firstCause());
    } else if (!failed()) {
      // One rank calls the roll for all that are joined to it.
      meeting_->expire();
      turn.wait([&] { return over(); }, Clock::now() + kSlowestLook + 2 * grace_);
      explain = !failed();
    }
    // Ranks that were started with this one may still be on their way.
    if (meeting_->foundFailure() && board_.reusable()) {
      turn.wait([] { return false; }, Clock::now() + grace_);
      explain = true;
    }
  }
  const std::string missing = !explain ? "" : board_.untimed() ? recallRoll() : callRoll();
  Engine::Turn turn(engine_);
  turn.drain();  // A rank that seemed to be missing may have left us the cause.
  meeting_->fail(
      MakeString("Timed out after ", timeout_.count(), " ms on ", own_.name(), ".", missing));
  throw gloo::IoException(
      MakeString(own_.name(), " did not meet all ", own_.size, " ranks. ", meeting_->failure()));
}

}  // namespace regloo
