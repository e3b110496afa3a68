#pragma once

#include <memory>
#include <vector>

#include "engine/progress/engine.h"

// The groups that are made from another: by splitting it, or from its survivors.
namespace regloo {

struct DestroyGroup {
  void operator()(Group* group) const;
  Engine* engine;
};
using GroupHandle = std::unique_ptr<Group, DestroyGroup>;

GroupHandle createGroup(Engine& engine, int rank, int size, gloo::AlgorithmKind forced);

struct Subgroup {
  GroupHandle group;
  std::vector<int> parentRanks;
};

/// Collective. The group is null for a negative colour.
Subgroup splitGroup(Engine& engine, Group& parent, int color, int key,
                    std::chrono::milliseconds timeout);
/// Collective over the survivors. It aborts the parent.
Subgroup shrinkGroup(Engine& engine, Group& parent, std::chrono::milliseconds timeout);

}  // namespace regloo
