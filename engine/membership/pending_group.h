#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engine/progress/engine.h"

namespace regloo {

struct DestroyGroup {
  void operator()(Group* group) const;
  Engine* engine;
};
using GroupHandle = std::unique_ptr<Group, DestroyGroup>;

GroupHandle createGroup(Engine& engine, int rank, int size, gloo::AlgorithmKind forced);

/// A group that was made from another.
struct Subgroup {
  GroupHandle group;
  std::vector<int> parentRanks;  ///< A newcomer has -1.
};

/// A group must exist before anyone learns its number, or early frames would be dropped. Until its
/// members are known, it has a place for each that it may have, and one more for itself.
class PendingGroup {
 public:
  PendingGroup(Engine& engine, Group& parent, int newcomers = 0);

  uint32_t number() const { return group_->roster().group(); }

  /// `numbers` has each member's number for the new group, by its rank in the parent.
  Subgroup complete(std::vector<int> ranks, const std::vector<uint32_t>& numbers,
                    std::vector<Endpoint> outsiders = {});
  /// For all of the parent's members, and then the newcomers.
  Subgroup complete(const std::vector<Record>& table);

 private:
  void introduceAll(int rank, int size, const std::function<Record(int)>& recordOf);

  Engine& engine_;
  Roster& parent_;
  GroupHandle group_;
};

/// Collective. The group is null for a negative colour.
Subgroup splitGroup(Engine& engine, Group& parent, int color, int key,
                    std::chrono::milliseconds timeout);

/// The `parentRanks` of a group that has grown.
std::vector<int> ranksBeforeGrowing(int oldSize, int size);

}  // namespace regloo
