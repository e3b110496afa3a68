#include "transport/shm/link.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <bitset>
#include <list>

#include "gloo/common/error.h"
#include "os/shared_heap.h"
#include "transport/shm/distance.h"
#include "transport/shm/ring.h"

namespace regloo::shm {
namespace {

using gloo::transport::ByteSpan;

// A peer that is slow to read must not take the whole pool, and pieces in flight should fit a
// cache.
constexpr uint32_t kMostSlotsInFlight = 3;
constexpr size_t kMostLoans = kMostSlotsInFlight + 1;
// Up to here a message is quickest from cache to cache, however far the reader is.
constexpr size_t kMostCachedRun = size_t{1} << 20;
constexpr char kPassedMark = 'P';
constexpr size_t kRingsBytes = 2 * sizeof(Ring);

// GCC's builtin would fetch the line for reading, unless told which processor it is for.
void prefetchForWriting(const char* line) {
#if defined(__x86_64__)
  asm volatile("prefetchw %0" : : "m"(*line));
#else
  __builtin_prefetch(line, 1);
#endif
}

struct Slot {
  SlotKind kind = SlotKind::None;
  uint16_t index = 0;
};

// A slot that has just been read is in the reader's cache, where writing it again is cheap. So
// slots are lent and go back and forth, which saves a quarter of the time of a large exchange.
class ShmLink final : public gloo::transport::Link, Pool::Holder {
 public:
  ShmLink(Descriptor socket, Side side, Pool& pool)
      : socket_(std::move(socket)), side_(side), pool_(pool) {
    borrowed_.reserve(kMostLoans);
    if (side_ == Side::Dialler) {
      const Descriptor rings = createSegment(kRingsBytes);
      rings_ = Mapping(rings, kRingsBytes);
      sendSegment(socket_, rings.get());
      sendSegment(socket_, pool_.segment().get());
    }
  }

  // A peer that is still there may yet use its slots, so those never go back to the pool.
  ~ShmLink() override {
    if (out_ != nullptr) {
      out_->heap = HeapState::Closed;
    }
    if (!hungUp_) {
      if (out_ != nullptr) {
        reclaim();
      }
      return;
    }
    reclaimUpTo(written_);
    for (uint32_t slot = 0; slot < Pool::kSlots; slot++) {
      if (lent_[slot]) {
        pool_.endLoan(slot);
      }
    }
  }

  size_t send(ByteSpan head, ByteSpan body, uint64_t bodyId) override {
    if (out_ == nullptr && !finishSetUp()) {
      return 0;
    }
    if (hungUp_) {
      throwHungUp();
    }
    const bool wantsSlot =
        head.size + body.size > Cell::kInlineBytes && head.size <= Cell::kInlineBytes;
    if (!hasRoom(wantsSlot)) {
      reclaim();
      if (!hasRoom(wantsSlot)) {
        return 0;
      }
    }
    body.size = std::min(body.size, Pool::kSlotBytes);
    const Slot slot = wantsSlot ? store(body, bodyId) : Slot{};
    // With no slot of our own to wait for, go on through the ring: other peers may never read.
    if (wantsSlot && slot.kind == SlotKind::None && slotsInFlight_ > 0) {
      return 0;
    }
    return publish(head, body, slot);
  }

  ByteSpan peek(size_t /*wanted*/) override {
    if (front_.size == 0) {
      openCell();
    }
    return front_;
  }

  void release(size_t size) override {
    front_ = {front_.data + size, front_.size - size};
    if (front_.size == 0) {
      front_ = std::exchange(behind_, {});
      if (front_.size == 0) {
        closeCell();
      }
    }
  }

  void flush() override {
    // While armed, this might take the ring of the doorbell that a sleep is about to rely on.
    if (!armed_ && in_ != nullptr && in_->heap.load(std::memory_order_relaxed) == HeapState::Sent) {
      readSocket();
    }
    if (!hasWritten_ && !hasRead_) {
      return;
    }
    // Pairs with `arm`: either we see that the peer sleeps, or it sees what we have done.
    fullFence();
    const bool wakeReader = std::exchange(hasWritten_, false) && claim(out_->readerAsleep);
    const bool wakeWriter = std::exchange(hasRead_, false) && claim(in_->writerAsleep);
    if (wakeReader || wakeWriter) {
      ::send(socket_.get(), "", 1, MSG_NOSIGNAL);
    }
  }

  pollfd arm(bool sending) override {
    armed_ = true;
    if (out_ != nullptr) {
      setAsleep(true, sending);
      fullFence();
    }
    return {socket_.get(), POLLIN, 0};
  }

  void disarm(bool signalled) override {
    armed_ = false;
    if (out_ == nullptr) {
      return;
    }
    setAsleep(false, false);
    if (signalled) {
      readSocket();
    }
  }

  size_t pieceBytes() const override { return Pool::kSlotBytes; }
  bool sharesMemory() const override { return true; }

  bool sharesHeap() override {
    if (out_ != nullptr && out_->heap == HeapState::Unsent) {
      out_->heap = HeapState::Sent;
      try {
        sendSegment(socket_, heap::segment().get());
      } catch (const gloo::IoException&) {
        out_->heap = HeapState::Refused;
      }
    }
    return out_ != nullptr && out_->heap == HeapState::Mapped;
  }

  Heap peerHeap() override {
    fullFence();  // What has been read must come before the check.
    if (!peerHeap_) {
      return {};
    }
    return {in_->heap != HeapState::Closed ? peerHeap_.get() : nullptr,
            peerHeap_.get_deleter().size};
  }

  bool passDescriptor(int descriptor) override try {
    if (out_ != nullptr) {
      sendSegment(socket_, descriptor, kPassedMark);
    }
    return out_ != nullptr;
  } catch (const gloo::IoException&) {
    return false;
  }

  int takeDescriptor() override {
    while (passed_.empty() && readSocket()) {
    }
    if (passed_.empty()) {
      return -1;
    }
    const int copy = ::fcntl(passed_.front().get(), F_DUPFD_CLOEXEC, 0);
    passed_.pop_front();
    return copy;
  }

 private:
  // Besides the doorbell's bytes, it brings the peer's heap and what the engine passes.
  bool readSocket() {
    Delivery delivery = skipBytes(socket_);
    hungUp_ |= delivery.ended;
    if (delivery.mark == kPassedMark) {
      passed_.push_back(std::move(delivery.segment));
    } else if (delivery.mark) {
      mapHeap(delivery.segment);
    }
    return delivery.any;
  }

  void mapHeap(const Descriptor& segment) {
    HeapState answer = HeapState::Refused;
    try {
      if (segment.get() >= 0 && !peerHeap_ && heap::mayMapPeers()) {
        peerHeap_ = mapSparseMemory(segment, sealedSizeOf(segment));
        answer = HeapState::Mapped;
      }
    } catch (const gloo::IoException&) {
      answer = HeapState::Refused;  // Its buffers will come through the pool.
    }
    HeapState sent = HeapState::Sent;
    in_->heap.compare_exchange_strong(sent, answer);
  }

  // The dialler writes nothing before the acceptor's pool arrives, which the acceptor sends last.
  // So a byte that crosses the link proves that both ends have mapped everything.
  bool finishSetUp() {
    if (!mapOffered(rings_, kRingsBytes) || !mapOffered(peerPool_, Pool::kBytes)) {
      return false;
    }
    if (side_ == Side::Acceptor) {
      sendSegment(socket_, pool_.segment().get());
    }
    auto* const rings = reinterpret_cast<Ring*>(rings_.data());
    out_ = &rings[side_ == Side::Dialler ? 0 : 1];
    in_ = &rings[side_ == Side::Dialler ? 1 : 0];
    pool_.enrol(holder_);
    // An `arm` that came before this point could not raise the flag.
    setAsleep(true, false);
    fullFence();
    return true;
  }

  bool mapOffered(Mapping& mapping, size_t size) try {
    if (mapping.data() == nullptr) {
      if (const Descriptor segment = receiveSegment(socket_); segment.get() >= 0) {
        mapping = Mapping(segment, size);
      }
    }
    return mapping.data() != nullptr;
  } catch (const gloo::IoException&) {
    // Closing with the next offer unread would tell the caller to try again.
    char next = 0;
    ::recv(socket_.get(), &next, 1, 0);
    throw;
  }

  bool hasRoom(bool wantsSlot) const {
    return written_ - reclaimed_ < Ring::kCells &&
           (!wantsSlot || slotsInFlight_ < kMostSlotsInFlight);
  }

  // The link is not told of messages, but the bodies of a long one follow each other in memory.
  size_t extendRun(ByteSpan body) {
    const auto start = reinterpret_cast<uintptr_t>(body.data);
    runBytes_ = (start == runEnd_ ? runBytes_ : 0) + body.size;
    runEnd_ = start + body.size;
    return runBytes_;
  }

  // Only our own pool can serve several peers.
  Slot store(ByteSpan body, uint64_t bodyId) {
    const bool far = extendRun(body) > kMostCachedRun && distance_.isFar();
    if (bodyId == 0 && !borrowed_.empty()) {
      const uint16_t index = borrowed_.back();
      borrowed_.pop_back();
      Pool::fill(peerPool_.data(), index, body, far);
      return {SlotKind::Returned, index};
    }
    const auto index = pool_.store(body, bodyId, far);
    if (!index) {
      return {};
    }
    if (bodyId == 0 && lent_.count() < kMostLoans && pool_.beginLoan()) {
      lent_.set(*index);
    }
    return {lent_[*index] ? SlotKind::Lent : SlotKind::Shown, static_cast<uint16_t>(*index)};
  }

  size_t publish(ByteSpan head, ByteSpan body, Slot slot) {
    const bool hasSlot = slot.kind != SlotKind::None;
    const size_t headBytes = std::min(head.size, Cell::kInlineBytes);
    const size_t bodyBytes = hasSlot ? 0 : std::min(body.size, Cell::kInlineBytes - headBytes);
    const size_t slotBytes = hasSlot ? body.size : 0;
    slotOfCell_[written_ % Ring::kCells] = slot;
    slotsInFlight_ += hasSlot ? 1 : 0;
    // The reader polls the first line, so that is written last and all at once.
    Cell& cell = out_->cells[written_ % Ring::kCells];
    std::copy_n(body.data, bodyBytes, cell.bytes.data() + headBytes);
    std::copy_n(head.data, headBytes, cell.bytes.data());
    cell.inlineBytes = headBytes + bodyBytes;
    cell.slotBytes = slotBytes;
    cell.slot = slot.index;
    cell.slotKind = slot.kind;
    cell.skew = Pool::skewOf(body.data);
    cell.stamp.store(++written_, std::memory_order_release);
    hasWritten_ = true;
    claimNextCell(headBytes + bodyBytes);
    return headBytes + bodyBytes + slotBytes;
  }

  // Taking its lines out of the reader's cache now saves the next send of this size from waiting.
  void claimNextCell(size_t inlineBytes) const {
    const Cell& next = out_->cells[written_ % Ring::kCells];
    const auto* const first = reinterpret_cast<const char*>(&next);
    for (const char* line = first; line < next.bytes.data() + inlineBytes; line += kCacheLine) {
      prefetchForWriting(line);
    }
  }

  void openCell() {
    if (in_ == nullptr && !finishSetUp()) {
      return;
    }
    const Cell& cell = in_->cells[read_ % Ring::kCells];
    if (cell.stamp.load(std::memory_order_acquire) != read_ + 1) {
      if (hungUp_) {
        throwHungUp();
      }
      return;
    }
    const ByteSpan inlined{cell.bytes.data(), cell.inlineBytes};
    if (inlined.size > Cell::kInlineBytes) {
      throwCorrupt();
    }
    reading_ = {cell.slotKind, cell.slot};
    behind_ = reading_.kind == SlotKind::None ? ByteSpan{} : openSlot(cell.skew, cell.slotBytes);
    front_ = inlined;
    release(0);  // Skips an empty first part.
  }

  ByteSpan openSlot(uint8_t skew, size_t size) const {
    const bool ours = reading_.kind == SlotKind::Returned;
    if (size > Pool::kSlotBytes || reading_.index >= Pool::kSlots ||
        (ours && !lent_[reading_.index])) {
      throwCorrupt();
    }
    return {(ours ? pool_.data() : peerPool_.data()) + Pool::offsetOf(reading_.index, skew), size};
  }

  void closeCell() {
    if (reading_.kind == SlotKind::Lent) {
      borrowed_.push_back(reading_.index);
    } else if (reading_.kind == SlotKind::Returned) {
      lent_.reset(reading_.index);
      pool_.endLoan(reading_.index);
    }
    in_->read.store(++read_, std::memory_order_release);
    // A writer that lacks no slot sleeps only on a full ring, so not every cell need wake it.
    hasRead_ |= reading_.kind != SlotKind::None || read_ % (Ring::kCells / 4) == 0;
  }

  void reclaim() override {
    const uint32_t read = slotsInFlight_ > 0 ? distance_.load(out_->read, reclaimed_)
                                             : out_->read.load(std::memory_order_acquire);
    if (read - reclaimed_ <= written_ - reclaimed_) {
      reclaimUpTo(read);
    }
  }

  void reclaimUpTo(uint32_t end) {
    for (; reclaimed_ != end; reclaimed_++) {
      const Slot slot = slotOfCell_[reclaimed_ % Ring::kCells];
      slotsInFlight_ -= slot.kind != SlotKind::None ? 1 : 0;
      if (slot.kind == SlotKind::Shown) {
        pool_.release(slot.index);
      }
    }
  }

  void setAsleep(bool reader, bool writer) {
    in_->readerAsleep.store(reader ? 1 : 0, std::memory_order_relaxed);
    out_->writerAsleep.store(writer ? 1 : 0, std::memory_order_relaxed);
  }

  static bool claim(std::atomic<uint32_t>& asleep) {
    return asleep.load(std::memory_order_relaxed) != 0 && asleep.exchange(0) != 0;
  }

  // GCC refuses std::atomic_thread_fence under ThreadSanitizer; this is the same instruction.
  static void fullFence() { __sync_synchronize(); }

  [[noreturn]] static void throwCorrupt() { throw gloo::IoException("its memory is corrupt"); }
  [[noreturn]] static void throwHungUp() { throw gloo::IoException("it hung up"); }

  Descriptor socket_;
  Side side_;
  Pool& pool_;
  Hook<Pool::Holder> holder_{this};
  Mapping rings_;
  Mapping peerPool_;
  MappedMemory peerHeap_;
  std::list<Descriptor> passed_;
  bool hungUp_ = false;
  bool armed_ = false;

  Ring* out_ = nullptr;
  uint32_t written_ = 0;
  uint32_t reclaimed_ = 0;
  uint32_t slotsInFlight_ = 0;
  std::array<Slot, Ring::kCells> slotOfCell_{};
  std::bitset<Pool::kSlots> lent_;
  std::vector<uint16_t> borrowed_;  // The one read last is at the back.
  bool hasWritten_ = false;
  Distance distance_;
  uintptr_t runEnd_ = 0;
  size_t runBytes_ = 0;

  Ring* in_ = nullptr;
  uint32_t read_ = 0;
  ByteSpan front_{};   // What is left of the open cell,
  ByteSpan behind_{};  // and its slot, if that is still to come.
  Slot reading_;
  bool hasRead_ = false;
};

}  // namespace

std::unique_ptr<gloo::transport::Link> makeLink(Descriptor socket, Side side, Pool& pool) {
  return std::make_unique<ShmLink>(std::move(socket), side, pool);
}

}  // namespace regloo::shm
