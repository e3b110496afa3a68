#pragma once

#include "gloo/options.h"

// Where Gloo lets a rank have several buffers, they are dealt with around the call proper.
namespace regloo {

/// Reduces two or more inputs into the call's output, which may be one of them.
void reduceLocally(const gloo::Call& call, const gloo::detail::Buffers& inputs);

/// Copies `source` to every buffer that is not it.
void copyToAll(const void* source, const gloo::detail::Buffers& outputs);

}  // namespace regloo
