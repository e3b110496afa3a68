#include "engine/combiner.h"

#include <algorithm>
#include <cstring>

namespace regloo {
namespace {

// Small enough to stay in the first-level cache while every source is folded into it.
constexpr size_t kTileBytes = 8192;

}  // namespace

void HostCombiner::prepare(const gloo::Call& call) {
  type_ = call.type;
  elementSize_ = call.elementSize;
  kernel_ = findKernel(call.type, call.op);
  streamingKernel_ = findStreamingKernel(call.type, call.op);
  bypassCache_ = false;
  function_ = call.function;
}

void HostCombiner::combine(char* destination, std::span<const char* const> sources, size_t bytes) {
  if (sources.size() == 1 && bypassCache_) {
    return copyPastCache(destination, sources[0], bytes);
  }
  if (sources.size() == 1) {
    std::memcpy(destination, sources[0], bytes);
    return;
  }
  if (sources.size() == 2) {
    if (bypassCache_ && streamingKernel_ != nullptr && destination != sources[0] &&
        destination != sources[1]) {
      streamingKernel_(destination, sources[0], sources[1], bytes / elementSize_);
    } else {
      reduce(destination, sources[0], sources[1], bytes);
    }
    return;
  }
  // Only the last fold writes the destination, since it may be any of the sources.
  const size_t tileBytes = std::max(elementSize_, kTileBytes / elementSize_ * elementSize_);
  char* const tile = tile_.reserve(tileBytes);
  for (size_t at = 0; at < bytes; at += tileBytes) {
    const size_t size = std::min(tileBytes, bytes - at);
    const char* left = sources[0] + at;
    for (size_t next = 1; next < sources.size(); next++, left = tile) {
      reduce(next + 1 == sources.size() ? destination + at : tile, left, sources[next] + at, size);
    }
  }
}

void HostCombiner::divide(char* data, size_t bytes, int divisor) {
  regloo::divide(type_, data, bytes / elementSize_, divisor);
}

void HostCombiner::reduce(char* out, const char* left, const char* right, size_t bytes) {
  if (kernel_ != nullptr) {
    kernel_(out, left, right, bytes >> __builtin_ctzl(elementSize_));
  } else {
    reduceCustom(out, left, right, bytes);
  }
}

// A user's function may rely on its type's alignment, which a link's memory need not have.
void HostCombiner::reduceCustom(char* out, const char* left, const char* right, size_t bytes) {
  const size_t alignment = std::min(elementSize_ & -elementSize_, kCacheLine);
  const auto aligned = [&](const char* source, AlignedBuffer& copy) -> const void* {
    return reinterpret_cast<uintptr_t>(source) % alignment == 0
               ? source
               : std::memcpy(copy.reserve(bytes), source, bytes);
  };
  // Operands that are the output itself must stay so: some functions only update in place.
  (*function_)(out, left == out ? out : aligned(left, realigned_[0]),
               right == out ? out : aligned(right, realigned_[1]), bytes / elementSize_);
}

}  // namespace regloo
