#pragma once

#include <memory>

#include "os/descriptor.h"

// The memory of Context::allocate. A process keeps all of it in one sparse segment, which a peer on
// its host maps once, as a whole.
namespace regloo::heap {

/// Fewer bytes are quicker to copy than to refer to.
constexpr size_t kLeastSharedBytes = size_t{32} << 10;

class Block;

/// Bytes of the heap. Their allocation is not given back while this lives.
class Span {
 public:
  Span() = default;
  /// It is empty unless the bytes are many enough, all in one allocation, and still shared.
  Span(const void* data, size_t size);

  explicit operator bool() const { return block_ != nullptr; }
  /// In the segment.
  size_t offset() const { return offset_; }
  size_t size() const { return size_; }

  /// Whether this process and its peers still see the same bytes.
  bool isShared() const;
  /// Gives this process private copies of its pages, for good. From then on it does not see what a
  /// peer writes, and a peer reads what was there before.
  void makePrivate() const noexcept;
  /// Copies to such pages what peers have since written between these two of its bytes.
  void fetch(size_t begin, size_t end) const;
  /// Keeps later allocations off its part of the segment, where a peer may yet write.
  void quarantine() const noexcept;

  /// The same bytes at another address, which stays valid and shared for good. Null if the heap
  /// cannot be mapped twice.
  char* alias() const;
  /// All of its allocation, whether shared or not.
  Span whole() const;
  std::weak_ptr<const void> lifetime() const { return block_; }

 private:
  std::shared_ptr<Block> block_;
  size_t offset_ = 0;
  size_t size_ = 0;
};

/// Zeros, aligned to a cache line. They are in the heap if it can have them, and else in ordinary
/// memory. Throws std::bad_alloc.
std::shared_ptr<void> allocate(size_t size);

/// For a process that has a `Span`.
const Descriptor& segment();

/// Whether a heap can be mapped without using up the limit of `ulimit -v`.
bool mayMapPeers();

}  // namespace regloo::heap
