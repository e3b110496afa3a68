#pragma once

#include <vector>

#include "gloo/options.h"
#include "gloo/short_names.h"

// Where Gloo lets a rank have several buffers, they are dealt with around the call proper.
namespace regloo {

using gloo::detail::Buffers;

/// Throws EnforceNotMet if a buffer is null and not empty.
void requireMemory(const Buffers& buffers);

/// These two call `requireMemory` first.
std::vector<const void*> addressesOf(const Buffers& buffers);
/// Copies the buffers one after another. Each may be in its place already.
void pack(const Buffers& buffers, void* destination);

/// Reduces several inputs into the call's output, which may be one of them, and makes that the
/// call's input. A single input is left where it is. Before writing, throws EnforceNotMet if any
/// buffer overlaps one of `outputs` in part.
void reduceLocally(gloo::Call& call, const Buffers& inputs, const Buffers& outputs);

/// Copies `bytes` from `source` to the start of every buffer. It may lie within the first.
void copyToAll(const void* source, size_t bytes, const Buffers& outputs);

/// The call's output must be the first of `outputs`.
void allreduceSeveral(gloo::Context& context, gloo::Call call, const Buffers& inputs,
                      const Buffers& outputs);

/// The address of an element of the call's output; null if that is.
inline void* outputAt(const gloo::Call& call, size_t index) {
  return call.output != nullptr ? static_cast<char*>(call.output) + index * call.elementSize
                                : nullptr;
}

}  // namespace regloo
