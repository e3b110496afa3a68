#pragma once

#include <cstddef>

#include "gloo/data_type.h"
#include "kernels/fold.h"

// Every kernel must run in the `DefaultFloatingPointMode`.

namespace regloo {

/// out = a op b over `count` elements. `out` may equal `a` or `b`, but not overlap them otherwise.
/// The pointers may have any alignment, and may be null if `count` is 0. Every CPU gives the same
/// bits.
using ReduceKernel = void (*)(void* out, const void* a, const void* b, size_t count);

/// The fastest kernel that this CPU has, or null if the type does not support the operator. `Avg`
/// has only a fold.
ReduceKernel findKernel(gloo::DataType type, gloo::Op op);

/// Likewise, or null if the kernel above gives the right result for any number of sources.
FoldKernel findFold(gloo::DataType type, gloo::Op op);

/// A kernel with the same result that does not read its output into the cache, or null. It is a
/// quarter faster on an output that no cache holds, and slower on any other.
ReduceKernel findStreamingKernel(gloo::DataType type, gloo::Op op);

/// A copy that does not read its output into the cache.
void copyPastCache(void* out, const void* in, size_t bytes);

}  // namespace regloo
