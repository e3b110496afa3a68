#include "engine/membership/bootstrap.h"

#include <algorithm>

#include "engine/membership/job_identity.h"
#include "engine/membership/roll_call.h"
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
constexpr auto kLongestRetry = 5s;

}  // namespace

Bootstrap::Bootstrap(Engine& engine, const Group& group, Record own, RecordStore& store,
                     std::chrono::milliseconds timeout)
    : engine_(engine),
      group_(group),
      store_(store),
      timeout_(timeout),
      deadline_(deadlineAfter(timeout)),
      grace_(
          std::clamp<std::chrono::milliseconds>(deadline_ == kNever ? 1s : timeout / 4, 250ms, 1s)),
      beatInterval_(kFirstBeat),
      lookInterval_(kFirstLook) {
  own = withJobIdentity(std::move(own));
  own_ = own;
  const Engine::Guard guard(engine_);
  tree_.emplace(guard.dispatcher(), std::move(own), /*holds=*/!store.hasRunId());
  own_.endpoint.key = tree_->startUpKey();
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has shown that a guard can be had
Bootstrap::~Bootstrap() {
  {
    Engine::Guard guard(engine_);
    const bool failed = !tree_->concluded();
    tree_.reset();
    if (failed) {
      // The process may be about to end, and others should hear why.
      guard.poll([&] { return guard.dispatcher().flushed(); }, Clock::now() + kFirstLook);
    }
  }
  if (!posted_.empty()) {
    store_.withdraw(own_.rank, posted_);
  }
}

// A rank that has the table may have failed while ours was still on its way.
bool Bootstrap::over() const {
  return tree_->concluded() || tree_->expired() || !tree_->failure().empty() ||
         !group_.failure().firstCause().empty();
}

std::vector<Record> Bootstrap::run() {
  const auto settled = [&] { return own_.rank == 0 || tree_->joined(); };
  for (;;) {
    if (Clock::now() >= nextBeat_) {
      beat();
    }
    if (Clock::now() >= nextLook_ && !engine_.locked([&] { return over() || settled(); })) {
      seekParent();
    }
    const Deadline releaseAt = releaseTable();
    Engine::Guard guard(engine_);
    const bool wasSettled = settled();
    guard.wait(
        [&] { return over() || settled() != wasSettled || tree_->heldSince() != heldSince_; },
        std::min({deadline_, nextBeat_, releaseAt, wasSettled ? kNever : nextLook_}));
    if (tree_->concluded()) {
      std::vector<Record> table = tree_->table();
      rememberJob(table);
      return table;
    }
    if (over() || Clock::now() >= deadline_) {
      break;
    }
  }
  giveUp();
}

// Rank 0 lets the bootstrap conclude once no second claim has come. Returns when to call it again.
Deadline Bootstrap::releaseTable() {
  const auto heldSince = engine_.locked([&] { return tree_->heldSince(); });
  if (std::exchange(heldSince_, heldSince) != heldSince && heldSince) {
    const Clock::duration wait =
        engine_.locked([&] { return waitForSecondClaims(tree_->table()); });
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
  engine_.locked([&] {
    if (!over() && tree_->heldSince() == heldSince) {
      tree_->conclude();
    }
  });
  return kNever;
}

// Returns whether it shows a claim to our rank that is new.
bool Bootstrap::readOwnKey() {
  const std::string notice = store_.read(own_.rank, Clock::now());
  const auto found = tryDecodeRecord(notice, own_.rank);
  if (found && found->sameOwner(own_) && !found->complaint.empty()) {
    posted_ = notice;
    engine_.locked([&] { tree_->fail({ErrorCode::LinkBroken, {}, found->complaint}); });
  }
  if (!found || found->sameOwner(own_) || (rival_ != nullptr && rival_->record.sameOwner(*found))) {
    return false;
  }
  rival_ = engine_.locked([&] { return &tree_->ask(*found); });
  return true;
}

void Bootstrap::beat() {
  // A plain store cannot be asked for a key that may not be there.
  if (store_.reusable() || !posted_.empty()) {
    readOwnKey();
  }
  if (engine_.locked([&] { return !tree_->failure().empty(); })) {
    return;
  }
  if (store_.reusable() || posted_.empty()) {
    own_.beat++;
    if (!store_.outage().empty() || !post()) {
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
bool Bootstrap::post() try {
  return store_.post(own_.rank, encode(own_));
} catch (const std::exception&) {
  const std::exception_ptr refusal = std::current_exception();
  try {
    if (!store_.reusable() && readOwnKey()) {
      Engine::Guard(engine_).wait([&] { return rival_->settled() || over(); },
                                  Clock::now() + grace_);
    }
  } catch (const std::exception& error) {
    GLOO_DEBUG("The key that could not be set cannot be read either: ", error.what());
  }
  std::rethrow_exception(refusal);
}

void Bootstrap::seekParent() {
  const int parent = BootstrapTree::parentOf(own_.rank);
  const Deadline until = store_.reusable() ? Clock::now() + kSlowestLook : kNever;
  const std::string notice = store_.read(parent, std::min(until, deadline_));
  if (const auto record = tryDecodeRecord(notice, parent)) {
    reconsiderParent(*record);
  } else if (notice.empty() && store_.outage().empty()) {
    nextLook_ = Clock::now() + 1ms;  // The store has done the waiting.
    return;
  }
  nextLook_ = Clock::now() + lookInterval_;
  lookInterval_ = std::min<Clock::duration>(lookInterval_ * 2, kSlowestLook);
  if (!store_.outage().empty()) {
    // A store that rank 0 hosts comes back empty, as it does between two calls of connect.
    nextBeat_ = std::min(nextBeat_, nextLook_);
  }
}

void Bootstrap::reconsiderParent(const Record& record) {
  Record complaint = record;
  {
    const Engine::Guard guard(engine_);
    const BootstrapTree::Asked* const parent = tree_->parent();
    if (over()) {
      return;
    }
    if (parent == nullptr || !parent->record.sameOwner(record)) {
      retry_.reset();
      lookInterval_ = kFirstLook;
      return tree_->join(record);
    }
    if (!parent->peer.lost()) {
      return;
    }
    if (!retry_) {
      retry_ = {Clock::now(), record.beat};
    }
    // One beat may have been the last of a rank that has died since.
    const auto beats = static_cast<uint8_t>(record.beat - retry_->beat);
    const bool hopeless = parent->peer.loss() == Loss::Refused
                              ? beats > 0
                              : beats > 1 && Clock::now() - retry_->since > kLongestRetry;
    if (!hopeless) {
      return tree_->join(record);
    }
    complaint.complaint = tree_->trouble();
    tree_->fail({ErrorCode::LinkBroken, {record.rank}, complaint.complaint});
  }
  store_.post(record.rank, encode(complaint));
}

void Bootstrap::giveUp() {
  const auto failed = [&] { return !tree_->failure().empty(); };
  bool explain = false;
  {
    Engine::Guard guard(engine_);
    if (!group_.failure().firstCause().empty()) {
      tree_->fail(group_.failure().firstCause());
    } else if (!failed()) {
      // One rank calls the roll for all that are joined to it.
      tree_->expire();
      guard.wait([&] { return over(); }, Clock::now() + kSlowestLook + 2 * grace_);
      explain = !failed();
    }
    // Ranks that were started with this one may still be on their way.
    if (tree_->foundFailure() && store_.reusable()) {
      guard.wait([] { return false; }, Clock::now() + grace_);
      explain = true;
    }
  }
  RollCall rollCall(engine_, group_.roster(), own_, *tree_, store_, grace_);
  std::string missing = explain ? rollCall.take() : "";
  std::vector<int> culprits = rollCall.missing();
  Engine::Guard guard(engine_);
  guard.drain();  // A rank that seemed to be missing may have left us the cause.
  if (explain && culprits.empty() && tree_->joined() && tree_->subtreeComplete()) {
    const Record& parent = tree_->parent()->record;
    culprits = {parent.rank};
    missing = " The table of ranks never came from " + parent.name() + "." + missing;
  }
  tree_->fail(
      {ErrorCode::Timeout, culprits,
       MakeString("Timed out after ", timeout_.count(), " ms on ", own_.name(), ".", missing)});
  throw tree_->failure().error(
      MakeString(own_.name(), " did not meet all ", own_.size, " ranks. "));
}

}  // namespace regloo
