#pragma once

#include "cuda/arena.h"
#include "cuda/gpu.h"

// Host memory that every GPU can reach. The process shares it, and keeps it until exit, since
// giving it back waits for all streams.
namespace regloo::cuda::pinned {

constexpr size_t kUsualBytes = size_t{64} << 20;
constexpr size_t kSharedBytes = size_t{16} << 20;
constexpr size_t kSmallBytes = size_t{64} << 10;

// For a caller's thread, as they may call the driver.
void prepare(const Gpu& gpu);
/// Pins a part of the shared heap, if that can be done.
void prepareShared(const Gpu& gpu);
Arena::Block allocate(const Gpu& gpu, size_t size);
/// Memory of its own, which is never given back.
char* allocateForGood(const Gpu& gpu, size_t size);

/// For a call that is queued, and may not start for long. Null unless half is free.
Arena::Block takeAhead(size_t size);

// For an engine.
/// Whole pages that the ranks of this host can reach too, and that are only for copies, not for
/// kernels. Null if there is no room.
Arena::Block takeShared(size_t size);
/// Null unless there is room to spare.
Arena::Block takeIfSpare(size_t size);
/// Null while more is being pinned. It never runs out, since those that hold the rest may be
/// waiting for ranks that are waiting for this transfer.
Arena::Block takeSoon(const Gpu& gpu, size_t size);

}  // namespace regloo::cuda::pinned
