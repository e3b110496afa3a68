// A large broadcast or reduce across H hosts: about log H (a + p b) + n b, for pieces of p bytes.
//
// The vector is cut into a share for each rail, and each share streams through its own tree over
// all ranks: from the root to the rail's rank on that host, along the rail, and from there to the
// rest of each host. A reduce flows the other way. It is all one round, so all stages overlap.
//
// Along a rail the tree is binary, and its leaves are the inner hosts of the next rail's tree. So a
// host sends two copies of half of the shares. Every rank takes the messages in the same order, and
// a tree has no cycle, so nothing deadlocks.

#include <bit>
#include <optional>
#include <vector>

#include "algorithms/hierarchical.h"
#include "algorithms/patterns/tree_node.h"
#include "algorithms/selection.h"

namespace regloo {
namespace {

/// Rails that use the same link take turns at this size. It is less than RDMA moves directly, as a
/// rank could pass that on only once it had all arrived.
constexpr size_t kMessageBytes = size_t{512} << 10;

/// One rank's neighbours in the tree of one rail.
struct Branch {
  struct Child {
    Operand peer;
    int ranks;  ///< In its subtree.
  };

  std::optional<Operand> parent;
  std::vector<Child> children;

  void join(const Team& team, TreeShape shape) {
    const TreeNode node(team, shape);
    if (!node.isRoot()) {
      parent = node.parent();
    }
    node.forEachChild([&](int child, int end) {
      children.push_back({team.peerAt(child), end - child});
    });
  }

  /// Place 0 has one child. The rest are a search tree whose leaves are the odd places, and whose
  /// edges span powers of two, so that all roots use much the same links. If `shifted`, members
  /// other than the root each move down a place, and the first goes last.
  void joinBinary(const Team& team, bool shifted) {
    const int size = team.size();
    const auto rotated = [&](int index, int distance) {
      return shifted && index != 0 ? 1 + (index - 1 + distance) % (size - 1) : index;
    };
    const auto peerAt = [&](int place) { return team.peerAt(rotated(place, 1)); };
    const auto addChild = [&](int child) {
      const int reach = (child & -child) - 1;
      int ranks = 0;
      for (int place = child - reach; place <= std::min(child + reach, size - 1); place++) {
        ranks += team.ranksAt(rotated(place, 1));
      }
      children.push_back({peerAt(child), ranks});
    };
    const int place = rotated(team.self(), size - 2);
    const int span =
        place == 0 ? static_cast<int>(std::bit_ceil(static_cast<unsigned>(size))) : place & -place;
    if (place != 0) {
      const bool isLeftChild = (place / span) % 4 == 1 && span < size - place;
      parent = peerAt(isLeftChild ? place + span : place - span);
      if (span > 1) {
        addChild(place - span / 2);
      }
    }
    if (const int reach = std::min(span / 2, size - 1 - place); reach > 0) {
      addChild(place + static_cast<int>(std::bit_floor(static_cast<unsigned>(reach))));
    }
  }
};

Branch branchOf(const SegmentView& view, int rail) {
  const Topology& topology = view.topology;
  const int root = view.call.root;
  const Team host = Team::ofHost(topology, topology.hostOf(view.rank), root, view.rank);
  const bool isHandedOver = rail != 0 && host.rankOf(0) == root;
  Branch branch;
  if (isHandedOver && view.rank == root) {
    branch.children.push_back({host.peerAt(rail), topology.size() - 1});
    return branch;
  }
  if (host.self() == rail) {
    if (isHandedOver) {
      branch.parent = peer(root);
    }
    branch.joinBinary(Team::alongRail(topology, view.rank, rail, root), /*shifted=*/rail % 2 == 1);
  }
  std::vector<int> ranks;
  for (int distance = 0; distance < host.size(); distance++) {
    const int rank = host.rankOf((rail + distance) % host.size());
    if (!isHandedOver || rank != root) {
      ranks.push_back(rank);
    }
  }
  branch.join(Team(ranks, view.rank),
              pipelinesInStars(topology, host.size()) ? TreeShape::Star : TreeShape::Binomial);
  return branch;
}

/// Visits the range of each message with its rail's branch and share, the rails in turn.
template <typename Visit>
void forEachMessage(const SegmentView& view, int rails, Range range, Visit visit) {
  std::vector<Branch> branches;
  branches.reserve(rails);
  for (int rail = 0; rail < rails; rail++) {
    branches.push_back(branchOf(view, rail));
  }
  const Builder builder(view);
  const Blocks shares = builder.cut(range, rails);
  const size_t bytes =
      std::clamp<size_t>(shares[0].count() * view.call.elementSize, 1, kScratchBytes);
  const auto turns = static_cast<int>(divideRoundingUp(bytes, kMessageBytes));
  for (int turn = 0; turn < turns; turn++) {
    // The root's own rail comes last, so that no other waits behind it to be handed over.
    for (int rail = rails - 1; rail >= 0; rail--) {
      visit(builder.cut(shares[rail], turns)[turn], branches[rail], shares[rail]);
    }
  }
}

}  // namespace

void pipelinedReduce(const SegmentView& view, int rails, Range range) {
  const Builder builder(view);
  forEachMessage(view, rails, range, [&](Range part, const Branch& branch, Range share) {
    Schedule& step = view.schedule.step(part.count()).from(input(part.begin));
    int ranks = 1;
    for (const Branch::Child& child : branch.children) {
      step.from(builder.sumFrom(child.peer, child.ranks));
      ranks += child.ranks;
    }
    if (!branch.parent) {
      step.to(output(part.begin));
      return;
    }
    if (!branch.children.empty()) {
      step.to(builder.sumAt(Place::packed(scratch(0), share.begin), part, ranks));
    }
    step.to(*branch.parent);
  });
  view.schedule.endRound();
}

void pipelinedBroadcast(const SegmentView& view, int rails, Range range) {
  forEachMessage(view, rails, range, [&](Range part, const Branch& branch, Range /*share*/) {
    Schedule& step = view.schedule.step(part.count());
    step.from(branch.parent.value_or(input(part.begin))).to(output(part.begin));
    for (const Branch::Child& child : branch.children) {
      step.to(child.peer);
    }
  });
  view.schedule.endRound();
}

}  // namespace regloo
