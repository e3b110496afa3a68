#include "kernels/combiner.h"

#include <algorithm>
#include <cstring>

#include "kernels/workers.h"

namespace regloo {
namespace {

// Small enough to stay in the first-level cache while every source is combined into it.
constexpr size_t kTileBytes = 8192;

}  // namespace

void HostCombiner::prepare(Arithmetic arithmetic, size_t elementSize) {
  arithmetic_ = arithmetic;
  elementSize_ = elementSize;
  kernel_ = findKernel(arithmetic.type, arithmetic.op);
  streamingKernel_ = findStreamingKernel(arithmetic.type, arithmetic.op);
  fold_ = findFold(arithmetic.type, arithmetic.op);
  bypassCache_ = false;
}

void HostCombiner::copy(char* destination, const char* source, size_t bytes) const {
  Workers::forEachRun(bytes, 1, [&](size_t first, size_t size) {
    if (bypassCache_) {
      copyPastCache(destination + first, source + first, size);
    } else {
      std::memcpy(destination + first, source + first, size);
    }
  });
}

void HostCombiner::combine(const DefaultFloatingPointMode& /*mode*/, FoldResult result,
                           std::span<const FoldSource> sources, size_t count) {
  if (count * elementSize_ < 2 * Workers::kLeastPartBytes || !isShareable(sources.size())) {
    combineHere(result, sources, count);
  } else {
    combineInParts(result, sources, count);
  }
}

[[gnu::noinline]] void HostCombiner::combineInParts(FoldResult result,
                                                    std::span<const FoldSource> sources,
                                                    size_t count) {
  Workers::forEachRun(count, elementSize_, [&](size_t first, size_t run) {
    const auto skip = [&](auto operand) {
      const bool wide = arithmetic_.wide && operand.partial != 0;
      operand.data += first * (wide ? gloo::detail::wideSizeOf(arithmetic_.type) : elementSize_);
      return operand;
    };
    std::array<FoldSource, kMostSharedSources> part;
    std::ranges::transform(sources, part.begin(), skip);
    const DefaultFloatingPointMode mode;
    combineHere(skip(result), {part.data(), sources.size()}, run);
  });
}

void HostCombiner::combineHere(FoldResult result, std::span<const FoldSource> sources,
                               size_t count) {
  const char* const left = sources[0].data;
  const char* const right = sources[1].data;
  if (fold_ != nullptr && needsFold(arithmetic_, sources.size())) {
    fold_(arithmetic_, result, sources.data(), sources.size(), count);
  } else if (sources.size() > 2) {
    reduceByTiles(result.data, sources, count);
  } else if (bypassCache_ && streamingKernel_ != nullptr && result.data != left &&
             result.data != right) {
    streamingKernel_(result.data, left, right, count);
  } else {
    reduce(result.data, left, right, count);
  }
}

// Only the last source is combined into the output, since that may be any of the sources.
void HostCombiner::reduceByTiles(char* out, std::span<const FoldSource> sources, size_t count) {
  const size_t tileCount = std::max<size_t>(kTileBytes / elementSize_, 1);
  alignas(kCacheLine) std::array<char, kTileBytes> own;
  char* const tile = elementSize_ <= kTileBytes ? own.data() : largeElement_.reserve(elementSize_);
  for (size_t done = 0; done < count; done += tileCount) {
    const size_t at = done * elementSize_;
    const char* left = sources[0].data + at;
    for (size_t next = 1; next < sources.size(); next++, left = tile) {
      reduce(next + 1 == sources.size() ? out + at : tile, left, sources[next].data + at,
             std::min(tileCount, count - done));
    }
  }
}

void HostCombiner::reduce(char* out, const char* left, const char* right, size_t count) {
  if (kernel_ != nullptr) {
    kernel_(out, left, right, count);
  } else {
    reduceCustom(out, left, right, count);
  }
}

// A user's function may rely on its type's alignment, which a link's memory need not have.
void HostCombiner::reduceCustom(char* out, const char* left, const char* right, size_t count) {
  const size_t bytes = count * elementSize_;
  const size_t alignment = std::min(elementSize_ & -elementSize_, kCacheLine);
  const auto aligned = [&](const char* source, AlignedBuffer& copy) -> const void* {
    return reinterpret_cast<uintptr_t>(source) % alignment == 0
               ? source
               : std::memcpy(copy.reserve(bytes), source, bytes);
  };
  // Operands that are the output itself must stay so: some functions only update in place.
  (*function_)(out, left == out ? out : aligned(left, realigned_[0]),
               right == out ? out : aligned(right, realigned_[1]), count);
}

}  // namespace regloo
