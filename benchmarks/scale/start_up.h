#pragma once

#include <malloc.h>

#include <cstddef>

#include "algorithms/verify/simulator.h"

namespace regloo::scale {

inline size_t heapBytes() {
  const auto heap = ::mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

/// The mean store operations of a rank, when so many real processes start on this machine. It
/// forks, so it must come before any thread.
double countStoreOperations(int size);

struct RosterCost {
  size_t recordBytes;  ///< As one travels.
  size_t heapBytes;    ///< Of a context that knows all ranks and their topology.
  double seconds;      ///< To decode the records and find that topology.
};

/// Fills a real context with records like its own.
RosterCost measureRoster(const Topology& topology);

/// Records go up the meeting's tree, and the table of them comes down.
Prediction simulateMeeting(size_t recordBytes, const Topology& topology, const Cluster& cluster);

/// The children of rank 0, which has the most.
size_t mostChildren(int size);

}  // namespace regloo::scale
