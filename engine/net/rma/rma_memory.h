#pragma once

#include <array>
#include <list>
#include <map>
#include <span>

#include "gloo/transport/link.h"
#include "os/shared_heap.h"

// The host memory that NICs read from and into, and for how long it stays registered.
namespace regloo {

using gloo::transport::Pinnable;
using Lending = gloo::transport::Link::Lending;

/// A message is read in pieces of at most this size.
constexpr size_t kReadPieceBytes = size_t{512} << 10;
/// Of one stream at a time.
constexpr size_t kMostPiecesLent = 8;
/// The probe of a link's reads: pieces carry a checksum, as their `source`, until so many have
/// passed.
constexpr size_t kCheckedPieces = 8;

/// It is never 0, and passes for an offset.
uint64_t checksumOf(std::span<const char> bytes);

/// The buffers of one operation. Each is registered on its first use, and until `clear`.
class CallBuffers {
 public:
  enum Role : uint8_t { kOutput, kInput, kScratch };

  /// It keeps the registration if the buffer is the same as before.
  void set(Role role, const char* data, size_t size);
  void clear(Role role) { ranges_[role] = {}; }
  void clear() { ranges_ = {}; }
  bool anyInUse() const { return ranges_[kOutput].memory || ranges_[kInput].memory; }
  /// Null unless one of them has these bytes.
  Pinnable* find(const char* data, size_t size, bool toWrite);

 private:
  struct Range {
    const char* data = nullptr;
    size_t size = 0;
    std::shared_ptr<Pinnable> memory;
  };

  std::array<Range, 3> ranges_;
};

/// Some bytes, as a link is to see them.
struct RmaSpan {
  explicit operator bool() const { return memory != nullptr; }

  Pinnable* memory = nullptr;
  char* data = nullptr;
  // If they are in the heap. `data` is then their alias.
  heap::Span shared{};
  std::shared_ptr<Pinnable> allocation{};  ///< To hold for as long as a NIC uses `memory`.
};

/// What an engine keeps registered between calls: allocations of the heap, and *landings*, where
/// pieces arrive that are to be reduced.
class RmaMemory {
 public:
  using Landing = std::list<std::shared_ptr<void>>;

  /// Empty if such a link cannot use these bytes. `buffers` may be null.
  RmaSpan find(const char* data, size_t size, bool toWrite, Lending lending, CallBuffers* buffers);

  /// Empty if there is none. A stream's second leaves some for the first of others.
  Landing takeLanding(bool isFirst);
  /// One that a NIC may still write to is not used again.
  void giveBack(Landing& landing, bool reusable) noexcept;

  void forgetFreed();
  /// Each registration ends as soon as no transfer holds it. A later use makes a new one.
  void clear() { allocations_.clear(); }

 private:
  struct Allocation {
    std::weak_ptr<const void> lifetime;
    std::shared_ptr<Pinnable> memory;
  };

  std::map<size_t, Allocation> allocations_;  // By their offset.
  Landing idle_;
  size_t inUse_ = 0;
};

}  // namespace regloo
