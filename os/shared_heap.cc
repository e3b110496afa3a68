#include "os/shared_heap.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <tuple>
#include <vector>

#include "common/aligned_buffer.h"
#include "gloo/common/logging.h"
#include "os/logging.h"
#include "os/shared_memory.h"

namespace regloo::heap {
namespace {

/// Which parts of the segment are taken. Low offsets are preferred, as each peer keeps page tables
/// for all that it has ever touched.
class Extents {
 public:
  explicit Extents(size_t capacity) : capacity_(capacity) {}

  size_t take(size_t size) {
    size_t offset = lowestFree_;
    for (auto next = taken_.lower_bound(offset);
         next != taken_.end() && next->first < offset + size; ++next) {
      const bool adjoins = next->first == lowestFree_;
      offset = next->first + next->second;
      lowestFree_ = adjoins ? offset : lowestFree_;
    }
    if (size > capacity_ - offset) {
      throw gloo::IoException("the shared heap is full");
    }
    taken_.emplace(offset, size);
    return offset;
  }

  void giveBack(size_t offset) noexcept {
    taken_.erase(offset);
    lowestFree_ = std::min(lowestFree_, offset);
  }

 private:
  size_t capacity_;
  size_t lowestFree_ = 0;
  std::map<size_t, size_t> taken_;
};

struct Heap {
  /// With room for gaps, but such that hundreds of peers' heaps fit an address space.
  static size_t capacity() { return std::min(4 * physicalMemory(), size_t{256} << 30); }

  bool inherited() const { return generation != forkGeneration(); }

  const Descriptor segment = createSparseSegment(capacity());
  const uint32_t generation = forkGeneration();
  std::mutex mutex;
  Extents extents{capacity()};
  std::map<const char*, std::weak_ptr<Block>, std::greater<>> blocks;
  MappedMemory alias;
  Heap* parents = nullptr;  // That of the process which forked this one.
};

// Never destroyed, since buffers may outlive the static objects.
std::atomic<Heap*> latestHeap = nullptr;

Heap& ownHeap() {
  Heap* heap = latestHeap;
  if (heap == nullptr || heap->inherited()) {
    auto fresh = std::make_unique<Heap>();
    fresh->parents = heap;
    if (latestHeap.compare_exchange_strong(heap, fresh.get())) {
      heap = fresh.release();
    }
  }
  return *heap;
}

}  // namespace

/// One allocation: whole pages of the segment, in a mapping of their own.
class Block {
 public:
  Block(Heap& heap, size_t pages) : heap_(heap), private_(pages) {
    const std::lock_guard lock(heap_.mutex);
    offset_ = heap_.extents.take(size());
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  ~Block() {
    if (heap_.inherited()) {
      std::ignore = memory_.release();  // A child never had it, and may use its address.
      return;
    }
    discardPages(heap_.segment, offset_, size());
    const std::lock_guard lock(heap_.mutex);
    if (heap_.alias) {
      // libfabric's cache of registrations notices this, but not that the pages have gone.
      ::madvise(heap_.alias.get() + offset_, size(), MADV_DONTNEED);
    }
    heap_.blocks.erase(memory_.get());
    if (!quarantined_) {
      heap_.extents.giveBack(offset_);
    }
  }

  static std::shared_ptr<void> allocate(size_t size) {
    Heap& heap = ownHeap();
    const auto block = std::make_shared<Block>(heap, pagesFor(size));
    block->memory_ = mapSharedMemory(heap.segment, block->size(), block->offset_);
    reservePages(heap.segment, block->offset_, block->size());
    const std::lock_guard lock(heap.mutex);
    heap.blocks.emplace(block->memory_.get(), block);
    return {block, block->memory_.get()};
  }

  size_t size() const { return private_.size() * pageSize(); }
  size_t offsetOf(const char* data) const { return offset_ + (data - memory_.get()); }

  bool isShared(size_t offset, size_t size) const {
    if (offset - offset_ > this->size() || size > this->size() - (offset - offset_)) {
      return false;
    }
    if (!anyPrivate_) {
      return true;
    }
    const std::lock_guard lock(heap_.mutex);
    const auto end = private_.begin() + endPage(offset, size);
    return std::find(private_.begin() + firstPage(offset), end, true) == end;
  }

  void makePrivate(size_t offset, size_t size) noexcept {
    const std::lock_guard lock(heap_.mutex);
    anyPrivate_ = true;
    const auto end = private_.begin() + endPage(offset, size);
    // Replacing a page twice would lose what has been written to its copy.
    for (auto run = private_.begin() + firstPage(offset);
         (run = std::find(run, end, false)) != end;) {
      const auto runEnd = std::find(run, end, true);
      const size_t start = (run - private_.begin()) * pageSize();
      if (!replaceWithCopies(memory_.get() + start, (runEnd - run) * pageSize(), heap_.segment,
                             offset_ + start)) {
        logError("Another rank may still reach the buffer of a call that has failed",
                 "its pages cannot be replaced; raise vm.max_map_count");
      }
      std::fill(run, runEnd, true);
    }
  }

  void fetch(size_t offset, size_t size) const {
    if (size > 0) {
      const size_t skew = offset % pageSize();
      const MappedMemory shared = mapSharedMemory(heap_.segment, skew + size, offset - skew);
      std::memcpy(memory_.get() + (offset - offset_), shared.get() + skew, size);
    }
  }

  void quarantine() { quarantined_ = true; }

  size_t offset() const { return offset_; }

 private:
  ptrdiff_t firstPage(size_t offset) const {
    return static_cast<ptrdiff_t>((offset - offset_) / pageSize());
  }
  ptrdiff_t endPage(size_t offset, size_t size) const {
    return static_cast<ptrdiff_t>(pagesFor(offset - offset_ + size));
  }

  Heap& heap_;
  size_t offset_ = 0;
  MappedMemory memory_;
  std::vector<bool> private_;  // By page.
  std::atomic<bool> anyPrivate_ = false;
  std::atomic<bool> quarantined_ = false;
};

Span::Span(const void* data, size_t size) {
  Heap* const heap = latestHeap.load(std::memory_order_acquire);
  if (size < kLeastSharedBytes || heap == nullptr || heap->inherited()) {
    return;
  }
  const auto* const bytes = static_cast<const char*>(data);
  std::shared_ptr<Block> block;
  {
    const std::lock_guard lock(heap->mutex);
    if (const auto below = heap->blocks.lower_bound(bytes); below != heap->blocks.end()) {
      block = below->second.lock();
    }
  }
  if (block && block->isShared(block->offsetOf(bytes), size)) {
    offset_ = block->offsetOf(bytes);
    size_ = size;
    block_ = std::move(block);
  }
}

char* Span::alias() const try {
  Heap& heap = ownHeap();
  const std::lock_guard lock(heap.mutex);
  if (!heap.alias && mayMapPeers()) {
    heap.alias = mapSparseMemory(heap.segment, Heap::capacity());
  }
  return heap.alias ? heap.alias.get() + offset_ : nullptr;
} catch (const gloo::IoException&) {
  return nullptr;
}

Span Span::whole() const {
  Span all = *this;
  all.offset_ = block_->offset();
  all.size_ = block_->size();
  return all;
}

bool Span::isShared() const {
  return block_ && block_->isShared(offset_, size_);
}

void Span::makePrivate() const noexcept {
  if (block_) {
    block_->makePrivate(offset_, size_);
  }
}

void Span::fetch(size_t begin, size_t end) const {
  block_->fetch(offset_ + begin, end - begin);
}

void Span::quarantine() const noexcept {
  if (block_) {
    block_->quarantine();
  }
}

std::shared_ptr<void> allocate(size_t size) {
  // Reserving more than there is would call the kernel's out-of-memory killer.
  if (size >= kLeastSharedBytes && size <= physicalMemory()) {
    try {
      return Block::allocate(size);
    } catch (const gloo::IoException& error) {
      GLOO_INFO("A buffer of ", size, " bytes is ordinary memory: ", error.what());
    }
  }
  const auto buffer = std::make_shared<AlignedBuffer>();
  return {buffer, size > 0 ? std::memset(buffer->reserve(size), 0, size) : nullptr};
}

const Descriptor& segment() {
  return ownHeap().segment;
}

bool mayMapPeers() {
  rlimit limit{};
  return ::getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
}

}  // namespace regloo::heap
