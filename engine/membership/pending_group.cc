#include "engine/membership/pending_group.h"

#include <algorithm>
#include <numeric>

#include "engine/progress/blocking.h"

namespace regloo {

void DestroyGroup::operator()(Group* group) const {
  if (!engine->inherited()) {
    Engine::Guard(*engine).dispatcher().destroyGroup(*group);
  }
}

GroupHandle createGroup(Engine& engine, int rank, int size, gloo::AlgorithmKind forced) {
  return {&Engine::Guard(engine).dispatcher().createGroup(rank, size, forced), {&engine}};
}

PendingGroup::PendingGroup(Engine& engine, Group& parent, int newcomers)
    : engine_(engine), parent_(parent.roster()), group_(nullptr, {&engine}) {
  const Engine::Guard guard(engine);
  const int most = parent_.size() + newcomers;
  group_.reset(&guard.dispatcher().createGroup(most, most + 1, parent_.ownRecord().forced));
  group_->roster().makeProvisional();
  group_->wholes = parent.wholes;
}

void PendingGroup::introduceAll(int rank, int size, const std::function<Record(int)>& recordOf) {
  Roster& roster = group_->roster();
  roster.renumber(rank, size);
  for (int member = 0; member < size; member++) {
    roster.introduce(recordOf(member));
  }
  roster.watchMembers();
}

Subgroup PendingGroup::complete(std::vector<int> ranks, const std::vector<uint32_t>& numbers,
                                std::vector<Endpoint> outsiders) {
  const Engine::Guard guard(engine_);
  const int size = static_cast<int>(ranks.size());
  introduceAll(std::ranges::find(ranks, parent_.rank()) - ranks.begin(), size, [&](int member) {
    Record record = parent_.recordOf(ranks[member]);
    record.rank = member;
    record.size = size;
    record.group = numbers[ranks[member]];
    return record;
  });
  if (parent_.topology().oversubscribed()) {
    group_->roster().assumeOversubscribed();
  }
  group_->outsiders = std::move(outsiders);
  return {std::move(group_), std::move(ranks)};
}

Subgroup PendingGroup::complete(const std::vector<Record>& table) {
  const Engine::Guard guard(engine_);
  const int size = static_cast<int>(table.size());
  std::vector<int> ranks = ranksBeforeGrowing(parent_.size(), size);
  introduceAll(parent_.rank(), size, [&](int member) { return table[member]; });
  return {std::move(group_), std::move(ranks)};
}

Subgroup splitGroup(Engine& engine, Group& parent, int color, int key,
                    std::chrono::milliseconds timeout) {
  struct Choice {
    int color;
    int key;
    uint32_t number;
  };
  PendingGroup pending(engine, parent);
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
  Subgroup part = pending.complete(std::move(ranks), numbers);
  engine.locked([&] { part.group->wholes.push_back(parent.roster().group()); });
  return part;
}

std::vector<int> ranksBeforeGrowing(int oldSize, int size) {
  std::vector<int> ranks(size, -1);
  std::iota(ranks.begin(), ranks.begin() + oldSize, 0);
  return ranks;
}

}  // namespace regloo
