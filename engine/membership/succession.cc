#include "engine/membership/succession.h"

#include <algorithm>
#include <array>

#include "engine/base/wording.h"
#include "engine/fault/slow_call.h"
#include "engine/progress/blocking.h"

namespace regloo {
namespace {

using gloo::MakeString;
using std::chrono::milliseconds;
using Verdict = ShrinkAgreement::Verdict;

// Marks a member's number for the new group, if it has come to the agreement from `grow`.
constexpr uint32_t kGrowing = 1U << 31;

/// What rank 0 tells the others after each look at its entrance.
struct Admission {
  int newcomers = 0;
  int errorBytes = 0;
  int errorCode = 0;
  int mostWanted = 0;
  int leastWanted = 0;  // Negated, as all fields are reduced to their maximum.
};

void reduceToMaximum(Engine& engine, Group& group, Admission& admission, milliseconds timeout) {
  gloo::Call call;
  call.collective = gloo::CollectiveKind::Allreduce;
  call.op = gloo::Op::Max;
  call.setElementType<int>();
  call.input = call.output = &admission;
  call.count = sizeof admission / sizeof(int);
  runBlocking(engine, group, call, timeout);
}

/// Shows a wait in `regloo status` while it lives.
class ShownChange {
 public:
  ShownChange(Engine& engine, Group& group, const char* name) : engine_(engine), group_(group) {
    const Engine::Guard guard(engine_);
    group_.change = {name};
  }
  ShownChange(const ShownChange&) = delete;
  ShownChange& operator=(const ShownChange&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): the constructor has shown that a guard can be had
  ~ShownChange() {
    const Engine::Guard guard(engine_);
    group_.change.reset();
  }

 private:
  Engine& engine_;
  Group& group_;
};

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): a guard throws only if the engine is inherited
Succession::~Succession() {
  if (engine_.inherited()) {
    std::ignore = agreement_.release();
    std::ignore = growth_.release();
  } else if (pending_) {
    end();
  }
}

void Succession::end() {
  over_ = true;
  {
    const Engine::Guard guard(engine_);
    agreement_.reset();
    growth_.reset();
  }
  pending_.reset();
}

Subgroup Succession::shrink(milliseconds timeout) {
  if (!pending_) {
    pending_.emplace(engine_, old_);
  }
  {
    const Engine::Guard guard(engine_);
    const Cause earlier = old_.failure().firstCause();
    old_.failure().abort(
        !earlier.empty()
            ? earlier
            : Cause(ErrorCode::Aborted, {old_.roster().rank()},
                    old_.roster().ownName() + " has called shrink, as all ranks now must."));
  }
  agree(/*growing=*/false, timeout);
  return allGrow() ? completeGrown() : completeShrunk(timeout);
}

Subgroup Succession::grow(Entrance& entrance, std::optional<int> wanted, milliseconds timeout) {
  const std::vector<Record> newcomers = chooseNewcomers(entrance, wanted, timeout);
  if (newcomers.empty()) {
    return {};
  }
  pending_.emplace(engine_, old_, static_cast<int>(newcomers.size()));
  growth_ = std::make_unique<Growth>(entrance);
  exchangeRecords(newcomers, timeout);
  try {
    agree(/*growing=*/true, timeout);
  } catch (const gloo::IoException& error) {
    engine_.locked([&] { old_.failure().abort({error.code(), error.ranks(), error.what()}); });
    throw;
  }
  if (allGrow()) {
    return completeGrown();
  }
  const Engine::Guard guard(engine_);
  const Cause cause = causeOfFailedGrowth();
  old_.failure().abort(cause);
  throw cause.error("grow failed on " + old_.roster().ownName() + ". ");
}

// Rank 0 waits in short rounds, so that the others never take it for late, and deaths are noticed.
std::vector<Record> Succession::chooseNewcomers(Entrance& entrance, std::optional<int> wanted,
                                                milliseconds timeout) {
  const Roster& roster = old_.roster();
  const Deadline deadline = wanted ? deadlineAfter(timeout) : kNever;
  std::optional<ShownChange> shown;
  if (wanted > 0) {
    shown.emplace(engine_, old_, "grow, waiting for newcomers");
  }
  for (;;) {
    Admission admission{.mostWanted = wanted.value_or(-1), .leastWanted = -wanted.value_or(-1)};
    std::vector<Record> chosen;
    std::string error;
    try {
      if (roster.rank() == 0 && wanted != 0) {
        chosen = entrance.choose(roster, wanted, timeout, deadline);
      }
    } catch (const std::exception& failure) {
      const auto* const known = dynamic_cast<const gloo::IoException*>(&failure);
      admission.errorCode = static_cast<int>(known != nullptr ? known->code() : ErrorCode::Other);
      error = failure.what();
    }
    admission.newcomers = static_cast<int>(chosen.size());
    admission.errorBytes = static_cast<int>(error.size());
    reduceToMaximum(engine_, old_, admission, timeout);
    if (admission.mostWanted != -admission.leastWanted) {
      throw gloo::IoException(
          MakeString("grow failed on ", engine_.locked([&] { return roster.ownName(); }),
                     ". Ranks disagree on the number of newcomers. Pass the same on all."),
          ErrorCode::Mismatch, {});
    }
    if (admission.errorBytes > 0) {
      error.resize(admission.errorBytes);
      broadcast(engine_, old_, std::span(error), timeout);
      throw gloo::IoException(
          MakeString("grow failed on ", engine_.locked([&] { return roster.ownName(); }), ". ",
                     error, " The context can still be used."),
          static_cast<ErrorCode>(admission.errorCode), {});
    }
    if (admission.newcomers > 0 || wanted.value_or(0) == 0) {
      chosen.resize(admission.newcomers);
      return chosen;
    }
  }
}

// The members' records are made anew, as opening an endpoint to the network changes its addresses.
void Succession::exchangeRecords(const std::vector<Record>& newcomers, milliseconds timeout) {
  const Roster& roster = old_.roster();
  Record own = engine_.locked([&] {
    if (!growth_->entrance.oneHost()) {
      growth_->opening.emplace(roster.connector());
    }
    Record record = roster.ownRecord();
    record.endpoint = roster.connector().endpoint();
    return record;
  });
  own.group = pending_->number();
  own.size += static_cast<int>(newcomers.size());
  std::vector<PaddedRecord> all = allgather(engine_, old_, padded(own), timeout);
  std::ranges::transform(newcomers, std::back_inserter(all), padded);
  broadcast(engine_, old_, std::span(all).last(newcomers.size()), timeout);
  for (int rank = 0; rank < own.size; rank++) {
    growth_->table.push_back(decodeRecord({all[rank].data(), all[rank].size()}, rank));
  }
}

void Succession::agree(bool growing, milliseconds timeout) try {
  constexpr milliseconds kStep{10};
  const auto began = Clock::now();
  const Deadline deadline = deadlineAfter(timeout, began);
  const char* const call = growing ? "grow" : "shrink";
  const ShownChange shown(engine_, old_, call);
  Engine::Guard guard(engine_);
  const std::string name = old_.roster().ownName();
  if (!agreement_) {
    guard.drain();  // A lifeline may be all but open.
    agreement_ = std::make_unique<ShrinkAgreement>(guard.dispatcher(), old_,
                                                   pending_->number() | (growing ? kGrowing : 0),
                                                   silenceFor(timeout));
  }
  const auto step = [&] {
    guard.drain();  // Nobody is called silent whose answer is lying unread.
    guard.dispatcher().net().oom.critical([&] { agreement_->step(); });
    return agreement_->decided() || agreement_->leftOut();
  };
  for (bool logged = false; !step();) {
    if (Clock::now() >= deadline) {
      throw gloo::IoException(
          MakeString("Timed out waiting ", timeout.count(), "ms for ", call, " on ", name, ". ",
                     agreement_->describeDelay(),
                     " Every survivor must call shrink, or end. This rank may call it again."),
          ErrorCode::Timeout, {});
    }
    old_.change->awaited = agreement_->laggards();
    if (const auto waited = Clock::now() - began; waited >= usualWait(timeout) &&
                                                  !old_.change->awaited.empty() &&
                                                  !std::exchange(logged, true)) {
      logSlowCall(call, old_.roster(), waited, old_.change->awaited);
    }
    guard.wait([&] { return agreement_->stirred() || agreement_->decided(); },
               Clock::now() + kStep);
  }
  if (agreement_->leftOut()) {
    throw gloo::IoException("shrink failed on " + name +
                                ": the other ranks got no answer from it, and have gone on without"
                                " it. Its process was stopped, or its network was down.",
                            ErrorCode::LinkBroken, {old_.roster().rank()});
  }
  verdicts_ = agreement_->verdicts();
} catch (const gloo::IoException& error) {
  // After a failed `grow`, it is `shrink` that must tell the same again.
  if (error.code() != ErrorCode::Timeout && !growing) {
    end();
  }
  throw;
}

bool Succession::allGrow() const {
  return std::ssize(verdicts_) == old_.roster().size() &&
         std::ranges::all_of(verdicts_,
                             [](const Verdict& verdict) { return verdict.group >= kGrowing; });
}

Cause Succession::causeOfFailedGrowth() const {
  if (!old_.failure().firstCause().empty()) {
    return old_.failure().firstCause();
  }
  std::vector<int> absent = ranksBeforeGrowing(old_.roster().size(), old_.roster().size());
  for (const auto& [rank, group] : verdicts_) {
    absent[rank] = group >= kGrowing ? -1 : rank;
  }
  std::erase(absent, -1);
  return {ErrorCode::RankLost, absent,
          listRanks(absent, [&](int rank) { return old_.roster().nameOf(rank); }) +
              " cannot be reached, or has failed in it. Call shrink, and then grow again."};
}

Subgroup Succession::completeGrown() {
  Subgroup grown = pending_->complete(growth_->table);
  engine_.locked([&] {
    if (old_.roster().rank() == 0) {
      growth_->entrance.welcome(old_.roster().size(), growth_->table);
    }
    if (growth_->opening && grown.group->roster().topology().hostCount() > 1) {
      growth_->opening->keep();
    }
  });
  end();
  return grown;
}

Subgroup Succession::completeShrunk(milliseconds timeout) {
  std::vector<int> ranks;
  std::vector<uint32_t> numbers(old_.roster().size());
  std::vector<Endpoint> outsiders;
  bool unconfirmed = false;
  {
    const Engine::Guard guard(engine_);
    outsiders = old_.outsiders;
    for (const auto& [member, number] : verdicts_) {
      numbers[member] = number & ~kGrowing;
      if (number != 0) {
        ranks.push_back(member);
      } else {
        outsiders.push_back(old_.roster().recordOf(member).endpoint);
        unconfirmed = true;
      }
    }
  }
  Subgroup child = pending_->complete(std::move(ranks), numbers, std::move(outsiders));
  end();
  // A member may have turned to the other side of a partition before it heard of the decision.
  try {
    if (unconfirmed) {
      confirmMembers(engine_, *child.group, timeout);
      engine_.locked([&] { child.group->outsiders.clear(); });
    }
  } catch (const gloo::IoException&) {  // NOLINT(bugprone-empty-catch): its first call says why
  }
  return child;
}

}  // namespace regloo
