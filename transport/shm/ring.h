#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace regloo::shm {

// Processors fetch cache lines in pairs, so data with different writers is kept two lines apart.
constexpr size_t kApart = 128;

/// Where the bytes that follow a cell's inline ones are.
enum class SlotKind : uint8_t {
  None,
  Shown,     ///< In the writer's pool, until the cell has been read.
  Lent,      ///< In the writer's pool. The reader keeps the slot, to send something back in.
  Returned,  ///< In the reader's pool: a slot that it once lent.
};

/// One send. A small one shares a cache line with its stamp, and so crosses in one transfer.
struct alignas(kApart) Cell {
  static constexpr size_t kInlineBytes = 9 * kApart - 16;

  std::atomic<uint32_t> stamp;  ///< The number of cells written so far, this one included.
  uint32_t inlineBytes;
  uint32_t slotBytes;
  uint16_t slot;
  SlotKind slotKind;
  uint8_t skew;
  alignas(8) std::array<char, kInlineBytes> bytes;
};

/// How far the writer's heap has got on its way to the reader.
enum class HeapState : uint8_t { Unsent, Sent, Mapped, Refused, Closed };

/// One direction of a link, in memory that both ends map and that starts as zeros. The reader
/// polls the next cell's stamp; the writer looks at `read` only when it seems out of room.
struct Ring {
  static constexpr uint32_t kCells = 32;

  alignas(kApart) std::atomic<uint32_t> read;
  alignas(kApart) std::atomic<uint32_t> readerAsleep;
  alignas(kApart) std::atomic<uint32_t> writerAsleep;
  alignas(kApart) std::atomic<HeapState> heap;
  std::array<Cell, kCells> cells;
};

}  // namespace regloo::shm
