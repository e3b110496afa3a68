#include "engine/exec/gpu_needs.h"

#include "algorithms/blocks.h"
#include "algorithms/catalog.h"
#include "algorithms/selection.h"
#include "os/shared_heap.h"

namespace regloo {
namespace {

/// Steps that only send share a batch, as do those that only receive. One that does both needs two.
uint32_t batchesOf(const Schedule& schedule, size_t round, size_t elementSize) {
  const auto hasPeer = [](auto operands) {
    return std::ranges::any_of(operands, &Operand::isPeer);
  };
  uint32_t sending = 0;
  uint32_t receiving = 0;
  uint32_t forwarding = 0;
  for (const Step& step : schedule.round(round)) {
    const uint32_t batches = batchesFor(step.count * elementSize);
    const bool sends = hasPeer(schedule.destinations(step));
    if (sends && hasPeer(schedule.sources(step))) {
      forwarding += 2 * batches;
    } else {
      uint32_t& shared = sends ? sending : receiving;
      shared = std::max(shared, batches);
    }
  }
  return sending + receiving + forwarding;
}

GpuNeeds needsOf(const CallShape& shape, const Topology& topology, int rank) {
  const gloo::Call& call = shape.call();
  GpuNeeds needs{.inputBytes = shape.inputBytes(),
                 .outputBytes = shape.outputBytes(),
                 .arithmetic = shape.arithmetic(),
                 .alignment = reduces(call.collective) ? call.elementSize : 1,
                 .batches = 0};
  const size_t bytes = std::max(needs.inputBytes, needs.outputBytes);
  // Rounding is done on the GPU, where the residual is.
  needs.mirrored = bytes <= hostPathBytes(topology) && !shape.plan().quantises;
  needs.lends = topology.sharedMemory() && topology.ranksOf(topology.hostOf(rank)).size() > 1;
  needs.sharesMirror = needs.mirrored && needs.lends && topology.hostCount() == 1 &&
                       bytes >= heap::kLeastSharedBytes;
  Schedule schedule;
  for (size_t segment = 0; segment < shape.plan().segments; segment++) {
    buildSchedule(call, topology, shape.plan(), rank, segment, schedule);
    needs.scratchBytes = std::max(needs.scratchBytes, ScratchLayout(shape, schedule).bytes);
    for (size_t round = 0; round < schedule.roundCount(); round++) {
      needs.batches += batchesOf(schedule, round, call.elementSize);
    }
  }
  return needs;
}

}  // namespace

ScratchLayout::ScratchLayout(const CallShape& shape, const Schedule& schedule)
    : narrowAt(divideRoundingUp(schedule.wideCount() * partialSizeOf(shape.call(), shape.plan()),
                                kCacheLine) *
               kCacheLine),
      bytes(narrowAt + schedule.scratchCount() * shape.call().elementSize) {}

uint32_t batchesFor(size_t bytes) {
  constexpr size_t kBatchBytes = size_t{64} << 20;
  return divideRoundingUp(bytes, kBatchBytes);
}

GpuNeedsCache::Entry::Entry(const gloo::Call& call, int rank, const Topology& topology,
                            gloo::AlgorithmKind forced)
    : shape(call, rank, topology, forced), needs(needsOf(shape, topology, rank)) {}

std::optional<GpuNeeds> GpuNeedsCache::find(const gloo::Call& call) {
  const std::lock_guard guard(mutex_);
  const auto entry =
      std::ranges::find_if(entries_, [&](const Entry& each) { return each.shape.matches(call); });
  if (entry == entries_.end()) {
    return std::nullopt;
  }
  entries_.splice(entries_.begin(), entries_, entry);
  entry->shape.checkBuffers(call);
  return entry->needs;
}

GpuNeeds GpuNeedsCache::add(const gloo::Call& call, int rank, const Topology& topology,
                            gloo::AlgorithmKind forced) {
  constexpr size_t kMostKept = 64;
  const std::lock_guard guard(mutex_);
  const Entry& entry = entries_.emplace_front(call, rank, topology, forced);
  if (entries_.size() > kMostKept) {
    entries_.pop_back();
  }
  entry.shape.checkBuffers(call);
  return entry.needs;
}

}  // namespace regloo
