// The groups that are made from another: by splitting it, or from its survivors.

#include <algorithm>

#include "engine/communicator.h"
#include "engine/regroup.h"

namespace regloo {

using gloo::MakeString;

// A group must exist before anyone learns its number, or early frames would be dropped. Until its
// members are known, it has a place for each of the parent's, and one more for itself.
Communicator::Embryo Communicator::conceive() {
  const Engine::Turn turn(*engine_);
  Group& group = turn.board().createGroup(size, size + 1, group_->forcedAlgorithm());
  group.roster().makeProvisional();
  return {&group, {engine_.get()}};
}

void Communicator::Discard::operator()(Group* group) const {
  Engine::Turn(*engine).board().destroyGroup(*group);
}

std::unique_ptr<Communicator> Communicator::deliver(Embryo embryo, std::vector<int> ranks,
                                                    const std::vector<uint32_t>& numbers) {
  {
    const Engine::Turn turn(*engine_);
    Roster& roster = embryo->roster();
    roster.renumber(std::ranges::find(ranks, rank) - ranks.begin(), ranks.size());
    for (int member = 0; member < roster.size(); member++) {
      Record record = group_->roster().recordOf(ranks[member]);
      record.rank = member;
      record.size = roster.size();
      record.group = numbers[ranks[member]];
      roster.introduce(std::move(record));
    }
    if (group_->topology().crowded()) {
      roster.assumeCrowded();
    }
    roster.watchMembers();
  }
  std::unique_ptr<Communicator> child(new Communicator(engine_, *embryo.release()));
  child->parentRanks = std::move(ranks);
  return child;
}

std::unique_ptr<Communicator> Communicator::split(int color, int key,
                                                  std::chrono::milliseconds timeout) {
  struct Choice {
    int color;
    int key;
    uint32_t number;
  };
  Embryo embryo = conceive();
  const std::vector<Choice> choices = allgather(Choice{color, key, embryo->number()}, timeout);
  if (color < 0) {
    return nullptr;
  }
  std::vector<int> ranks;
  std::vector<uint32_t> numbers;
  for (int other = 0; other < size; other++) {
    numbers.push_back(choices[other].number);
    if (choices[other].color == color) {
      ranks.push_back(other);
    }
  }
  std::ranges::stable_sort(ranks, {}, [&](int other) { return choices[other].key; });
  return deliver(std::move(embryo), std::move(ranks), numbers);
}

std::unique_ptr<Communicator> Communicator::shrink(std::chrono::milliseconds timeout) {
  constexpr std::chrono::milliseconds kStep{10};
  const Deadline deadline = deadlineAfter(timeout);
  Embryo embryo = conceive();
  std::vector<int> ranks;
  std::vector<uint32_t> numbers(size);
  bool unconfirmed = false;
  {
    Engine::Turn turn(*engine_);
    const std::string name = group_->nameOf(rank);
    if (std::exchange(shrunk_, true)) {
      throw gloo::InvalidOperationException(
          name + " has called shrink on this context already. Use the context that it returned.");
    }
    group_->abort(group_->firstCause().empty() ? name + " has called shrink, as all ranks now must."
                                               : std::string(group_->firstCause()));
    Regroup regroup(turn.board(), *group_, embryo->number(), silenceFor(timeout));
    Agenda& agenda = turn.board().agenda();
    const auto step = [&] {
      agenda.critical([&] { regroup.step(); });
      return regroup.decided() || regroup.leftOut();
    };
    while (!step()) {
      if (Clock::now() >= deadline) {
        throw gloo::IoException(MakeString("Timed out waiting ", timeout.count(),
                                           "ms for shrink on ", name, ". ", regroup.describeDelay(),
                                           " Every survivor must call shrink, or end."));
      }
      turn.wait([&] { return regroup.stirred() || regroup.decided(); }, Clock::now() + kStep);
      turn.drain();  // Nobody is called silent whose answer is lying unread.
    }
    if (regroup.leftOut()) {
      throw gloo::IoException("shrink failed on " + name +
                              ": the other ranks got no answer from it, and have gone on without"
                              " it. Its process was stopped, or its network was down.");
    }
    embryo->outsiders = group_->outsiders;
    for (const auto& [member, number] : regroup.verdicts()) {
      numbers[member] = number;
      if (number != 0) {
        ranks.push_back(member);
      } else {
        embryo->outsiders.push_back(group_->roster().recordOf(member).endpoint);
        unconfirmed = true;
      }
    }
  }
  std::unique_ptr<Communicator> child = deliver(std::move(embryo), std::move(ranks), numbers);
  // A member may have turned to the other side of a partition before it heard of the decision.
  try {
    if (unconfirmed) {
      child->confirmMembers(timeout);
      const Engine::Turn turn(*engine_);
      child->group_->outsiders.clear();
    }
  } catch (const gloo::IoException&) {  // NOLINT(bugprone-empty-catch): its first call says why
  }
  return child;
}

}  // namespace regloo
