#pragma once

#include <cstddef>

#include "algorithms/segment_view.h"
#include "algorithms/topology.h"
#include "gloo/call.h"

// The choices that rest on tuned thresholds. `makePlan` makes the first ones, and hierarchical
// algorithms make the rest for each of their stages.

namespace regloo {

/// The most scratch that a schedule uses on the host, unless one element of each block is already
/// more.
constexpr size_t kScratchBytes = size_t{4} << 20;

/// Up to this size a call on GPU memory is faster on a copy in host memory, and is planned as such.
size_t hostPathBytes(const Topology& topology);

enum class Memory : uint8_t { Host, OwnGpus, SharedGpu };

/// How the members of a team reach each other.
struct GroupShape {
  int size;
  bool sharedMemory;
  bool oversubscribed;
  int linkBudget;
  bool spansHosts = false;
  Memory memory = Memory::Host;

  /// A hierarchical collective has up to three stages, which share the budget.
  static int stageBudget(const Topology& topology) { return topology.linkBudget() / 3; }
  static GroupShape withinHost(const Topology& topology, int size) {
    return {size, topology.sharedMemory(), topology.oversubscribed(), stageBudget(topology)};
  }
  static GroupShape acrossHosts(const Topology& topology) {
    return {topology.hostCount(), false, topology.oversubscribed(), stageBudget(topology), true};
  }
};

/// How one stage of a hierarchical call runs, in a team whose larger buffer has this many bytes.
Method choose(const SegmentView& view, gloo::CollectiveKind collective, GroupShape shape,
              size_t bytes);

/// How many ranks of each host share its network traffic.
int chooseRails(const Topology& topology, size_t bytes);

/// Into how many chunks a hierarchical allreduce cuts a segment that has this much for each rail.
int chooseChunks(const gloo::Call& call, size_t railBytes);

/// Over how many rails a hierarchical broadcast or reduce is a pipeline: an even number, or 0 if it
/// runs stage by stage.
int choosePipelineRails(const gloo::Call& call, const Topology& topology);

/// Whether each rail of a pipeline reaches the rest of such a host directly.
bool pipelinesInStars(const Topology& topology, int hostSize);

/// Whether copying so many runs together costs less than sending them one by one.
bool shouldPack(size_t bytes, size_t runs);

}  // namespace regloo
