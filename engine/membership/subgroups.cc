#include "engine/membership/subgroups.h"

#include <algorithm>

#include "engine/membership/shrink_agreement.h"
#include "engine/progress/blocking.h"

namespace regloo {
namespace {

using gloo::MakeString;
using std::chrono::milliseconds;

/// A group must exist before anyone learns its number, or early frames would be dropped. Until its
/// members are known, it has a place for each of the parent's, and one more for itself.
class PendingGroup {
 public:
  PendingGroup(Engine& engine, Roster& parent)
      : engine_(engine), parent_(parent), group_(nullptr, {&engine}) {
    const Engine::Guard guard(engine);
    group_.reset(&guard.dispatcher().createGroup(parent.size(), parent.size() + 1,
                                                 parent.ownRecord().forced));
    group_->roster().makeProvisional();
  }

  uint32_t number() const { return group_->roster().group(); }

  /// `numbers` has each member's number for the new group, by its rank in the parent.
  Subgroup complete(std::vector<int> ranks, const std::vector<uint32_t>& numbers,
                    std::vector<Endpoint> outsiders = {}) {
    const Engine::Guard guard(engine_);
    Roster& roster = group_->roster();
    roster.renumber(std::ranges::find(ranks, parent_.rank()) - ranks.begin(), ranks.size());
    for (int member = 0; member < roster.size(); member++) {
      Record record = parent_.recordOf(ranks[member]);
      record.rank = member;
      record.size = roster.size();
      record.group = numbers[ranks[member]];
      roster.introduce(std::move(record));
    }
    if (parent_.topology().oversubscribed()) {
      roster.assumeOversubscribed();
    }
    roster.watchMembers();
    group_->outsiders = std::move(outsiders);
    return {std::move(group_), std::move(ranks)};
  }

 private:
  Engine& engine_;
  Roster& parent_;
  GroupHandle group_;
};

std::vector<ShrinkAgreement::Verdict> agreeOnSurvivors(Engine::Guard& guard, Group& parent,
                                                       uint32_t successor, milliseconds timeout) {
  constexpr milliseconds kStep{10};
  const Deadline deadline = deadlineAfter(timeout);
  const std::string name = parent.roster().ownName();
  const Cause earlier = parent.failure().firstCause();
  parent.failure().abort(!earlier.empty()
                             ? earlier
                             : Cause(ErrorCode::Aborted, {parent.roster().rank()},
                                     name + " has called shrink, as all ranks now must."));
  ShrinkAgreement agreement(guard.dispatcher(), parent, successor, silenceFor(timeout));
  const auto step = [&] {
    guard.dispatcher().net().oom.critical([&] { agreement.step(); });
    return agreement.decided() || agreement.leftOut();
  };
  while (!step()) {
    if (Clock::now() >= deadline) {
      throw gloo::IoException(
          MakeString("Timed out waiting ", timeout.count(), "ms for shrink on ", name, ". ",
                     agreement.describeDelay(), " Every survivor must call shrink, or end."),
          ErrorCode::Timeout, {});
    }
    guard.wait([&] { return agreement.stirred() || agreement.decided(); }, Clock::now() + kStep);
    guard.drain();  // Nobody is called silent whose answer is lying unread.
  }
  if (agreement.leftOut()) {
    throw gloo::IoException("shrink failed on " + name +
                                ": the other ranks got no answer from it, and have gone on without"
                                " it. Its process was stopped, or its network was down.",
                            ErrorCode::LinkBroken, {parent.roster().rank()});
  }
  return agreement.verdicts();
}

}  // namespace

void DestroyGroup::operator()(Group* group) const {
  if (!engine->inherited()) {
    Engine::Guard(*engine).dispatcher().destroyGroup(*group);
  }
}

GroupHandle createGroup(Engine& engine, int rank, int size, gloo::AlgorithmKind forced) {
  return {&Engine::Guard(engine).dispatcher().createGroup(rank, size, forced), {&engine}};
}

Subgroup splitGroup(Engine& engine, Group& parent, int color, int key, milliseconds timeout) {
  struct Choice {
    int color;
    int key;
    uint32_t number;
  };
  PendingGroup pending(engine, parent.roster());
  const auto choices = allgather(engine, parent, Choice{color, key, pending.number()}, timeout);
  if (color < 0) {
    return {};
  }
  std::vector<int> ranks;
  std::vector<uint32_t> numbers;
  for (int other = 0; other < std::ssize(choices); other++) {
    numbers.push_back(choices[other].number);
    if (choices[other].color == color) {
      ranks.push_back(other);
    }
  }
  std::ranges::stable_sort(ranks, {}, [&](int other) { return choices[other].key; });
  return pending.complete(std::move(ranks), numbers);
}

Subgroup shrinkGroup(Engine& engine, Group& parent, milliseconds timeout) {
  PendingGroup pending(engine, parent.roster());
  std::vector<int> ranks;
  std::vector<uint32_t> numbers(parent.roster().size());
  std::vector<Endpoint> outsiders;
  bool unconfirmed = false;
  {
    Engine::Guard guard(engine);
    outsiders = parent.outsiders;
    for (const auto& [member, number] :
         agreeOnSurvivors(guard, parent, pending.number(), timeout)) {
      numbers[member] = number;
      if (number != 0) {
        ranks.push_back(member);
      } else {
        outsiders.push_back(parent.roster().recordOf(member).endpoint);
        unconfirmed = true;
      }
    }
  }
  Subgroup child = pending.complete(std::move(ranks), numbers, std::move(outsiders));
  // A member may have turned to the other side of a partition before it heard of the decision.
  try {
    if (unconfirmed) {
      confirmMembers(engine, *child.group, timeout);
      engine.locked([&] { child.group->outsiders.clear(); });
    }
  } catch (const gloo::IoException&) {  // NOLINT(bugprone-empty-catch): its first call says why
  }
  return child;
}

}  // namespace regloo
