#pragma once

#include <bit>
#include <optional>

#include "cuda/pinned.h"

namespace regloo::gpu {

/// A pinned block through which a message passes in pieces, so that the GPU works on some while a
/// link works on others. Positions count from the start of the message.
class Ring {
 public:
  /// A smaller one if memory is short, and nothing while more is being pinned.
  static std::optional<Ring> take(const cuda::Gpu& gpu, size_t messageBytes) {
    using cuda::pinned::kSmallBytes;
    cuda::Arena::Block block;
    for (size_t size = 2 * std::bit_ceil(std::min(messageBytes, kMostBytes / 2));
         size > kSmallBytes && !block; size /= 2) {
      block = cuda::pinned::takeIfSpare(size);
    }
    block = block ? std::move(block) : cuda::pinned::takeSoon(gpu, kSmallBytes);
    return block ? std::optional(Ring(std::move(block))) : std::nullopt;
  }

  size_t size() const { return cuda::Arena::sizeOf(block_); }
  size_t pieceBytes() const { return size() / 4; }
  char* at(size_t position) const { return block_.get() + position % size(); }
  // The first position after this one that begins a piece, or does not follow it in memory.
  size_t endOfPiece(size_t position) const { return (position / pieceBytes() + 1) * pieceBytes(); }
  size_t endOfLap(size_t position) const { return (position / size() + 1) * size(); }

 private:
  // A piece then has enough for several threads.
  static constexpr size_t kMostBytes = size_t{8} << 20;

  explicit Ring(cuda::Arena::Block block) : block_(std::move(block)) {}

  cuda::Arena::Block block_;
};

}  // namespace regloo::gpu
