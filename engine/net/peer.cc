#include "engine/net/peer.h"

#include <utility>

#include "engine/net/inbox.h"
#include "engine/net/outbox.h"
#include "engine/pack/payload.h"
#include "gloo/common/logging.h"

namespace regloo {
namespace {

// One talkative peer must not hold up the rest of a pass.
constexpr int kMostFramesInPass = 64;
// Those that must wait on go to the back, so all get their turn.
constexpr int kMostWoken = 256;
// Shared memory has no system call to save, but only a few frames fit its ring.
constexpr size_t kMostBatchedBytesInMemory = 1024;
constexpr size_t kBatchBytes = size_t{128} << 10;

ByteSpan bytesOf(const FrameHeader& header) {
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

bool isPlainStream(const gloo::transport::Link& link) {
  return !link.hasMoves() && !link.sharesMemory() && link.lending() == Lending::None;
}

}  // namespace

Loss lossOf(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    throw std::bad_alloc();
  }
  if (dynamic_cast<const gloo::transport::Refusal*>(&error) != nullptr) {
    return Loss::Refused;
  }
  const bool unreachable = dynamic_cast<const gloo::transport::Unreachable*>(&error) != nullptr;
  return unreachable ? Loss::Unreachable : Loss::Closed;
}

Peer::Peer(uint64_t id, NetState& net, Router& router)
    : id_(id), net_(net), router_(router), offered_(net.credit.take()) {}

Peer::~Peer() {
  net_.credit.giveBack(offered_);
}

void Peer::connect(std::unique_ptr<gloo::transport::Link> link, std::string transport,
                   size_t credit, ByteSpan greeting) {
  link_ = std::move(link);
  link_->trust();
  transport_ = std::move(transport);
  if ((transport_ == "tcp" || transport_ == "tls") && isPlainStream(*link_)) {
    auto resumable = std::make_unique<ResumableLink>(std::move(link_), greeting.size);
    resumable_ = resumable.get();
    link_ = std::move(resumable);
  }
  sharesMemory_ = link_->sharesMemory();
  // On an encrypted link, the sizes of packed frames would tell of their contents.
  measuresPace_ = !sharesMemory_ && link_->channelBinding().empty();
  credit_ = credit;
  backlog_.insert(backlog_.begin(), greeting.data, greeting.data + greeting.size);
  net_.moved = true;
  watch();
}

void Peer::lose(std::string_view cause, Loss loss) noexcept {
  lost_ = true;
  resumable_ = nullptr;
  suspensionHook_.unlink();
  keepingHook_.unlink();
  net_.oom.cleanUp([&] { lossCause_ = cause.empty() ? "the link broke" : cause; });
  loss_ = std::max(loss_, loss);
  lostAt_ = Clock::now();
  net_.retire(std::move(link_));
  gpuRegions_.dropImports();
  backlog_ = {};
  backlogSent_ = 0;
  reader_ = nullptr;
  net_.peerLost = net_.moved = true;
}

void Peer::onBreak(const std::exception& error) {
  const std::string cause = transport_ + ": " + error.what();
  const Loss loss = lossOf(error);
  const bool byNetwork =
      loss == Loss::Unreachable || dynamic_cast<const gloo::transport::Reset*>(&error) != nullptr;
  if (!byNetwork || !endpoint || !resumable_ || users == 0) {
    return lose(cause, loss);
  }
  resumable_->noteBreak();
  lossCause_ = cause;
  loss_ = std::max(loss_, loss);
  unwritable_ = false;
  net_.moved = true;
  net_.suspended.pushBack(suspensionHook_);
}

Deadline Peer::review(Clock::time_point now) {
  if (suspended()) {
    return kNever;
  }
  const Deadline next = resumable_->review(now);
  if (!resumable_->keepsBytes()) {
    keepingHook_.unlink();
  } else if (suspended()) {
    net_.suspended.pushBack(suspensionHook_);
  }
  return next;
}

void Peer::resume(std::unique_ptr<gloo::transport::Link>&& link, ByteSpan greeting,
                  const Tally& theirs) {
  net_.retire(resumable_->resume(std::move(link), greeting, theirs));
  suspensionHook_.unlink();
  unwritable_ = false;
  lossCause_.clear();
  loss_ = Loss::Closed;
  watch();
}

void Peer::giveUp(bool answered) noexcept {
  answeredSince_ = answered;
  const std::string cause = std::move(lossCause_);
  lose(cause, loss_);
}

// Runs something that reads from the link. If the link has broken, the result is "nothing".
template <typename Action>
auto Peer::onLink(Action action) -> decltype(action()) {
  try {
    return action();
  } catch (const std::exception& error) {
    net_.oom.critical([&] { onBreak(error); });
    return decltype(action())();
  }
}

size_t Peer::write(ByteSpan head, ByteSpan body, uint64_t bodyId) {
  if (!link_ || unwritable_) {
    return 0;
  }
  watch();
  try {
    const size_t taken = link_->send(head, body, bodyId);
    net_.moved |= taken > 0;
    if (resumable_ && resumable_->keepsBytes()) {
      net_.keeping.pushBack(keepingHook_);
    }
    return taken;
  } catch (const std::exception& error) {
    // What the peer sent before it went may still be unread. Reading will find the end.
    unwritable_ = net_.moved = true;
    loss_ = net_.oom.critical([&] { return lossOf(error); });
    return 0;
  }
}

// Queues all but the first `skip` bytes. Nothing may follow a frame that is cut short.
void Peer::keep(ByteSpan head, ByteSpan body, size_t skip) try {
  for (const ByteSpan part : {head, body}) {
    const size_t skipped = std::min(skip, part.size);
    backlog_.insert(backlog_.end(), part.data + skipped, part.data + part.size);
    skip -= skipped;
  }
} catch (const std::bad_alloc&) {
  unwritable_ = true;
  net_.oom.trip();
  throw;
}

bool Peer::writeBacklog() {
  while (!backlog_.empty()) {
    const size_t taken =
        write({}, {backlog_.data() + backlogSent_, backlog_.size() - backlogSent_}, 0);
    if (taken == 0) {
      return false;
    }
    backlogSent_ += taken;
    if (backlogSent_ == backlog_.size()) {
      backlog_.clear();
      backlogSent_ = 0;
    }
  }
  return true;
}

bool Peer::joinsBatch(const FrameHeader& header) const {
  return net_.batching && link_ &&
         header.length <= (sharesMemory_ ? kMostBatchedBytesInMemory : kMostBatchedBytes);
}

void Peer::enqueue(FrameHeader& header, const char* payload) {
  header.credit = owed_;
  used_ -= std::exchange(owed_, 0);
  position_ += sizeof header + header.length;
  keep(bytesOf(header), {payload, header.length}, 0);
  watch();
}

bool Peer::trySend(FrameHeader& header, const char* payload, uint64_t bodyId) {
  if (joinsBatch(header)) {
    if (backlog_.size() + sizeof header + header.length > kBatchBytes && !writeBacklog()) {
      return false;
    }
    enqueue(header, payload);
    net_.moved = true;
    return true;
  }
  if (!backlog_.empty() && !writeBacklog()) {
    return false;
  }
  header.credit = owed_;
  const ByteSpan body{payload, header.length};
  const size_t taken = write(bytesOf(header), body, bodyId);
  if (taken == 0) {
    return false;
  }
  used_ -= std::exchange(owed_, 0);
  position_ += sizeof header + body.size;
  // Keeping a copy of the rest means that a cancelled call leaves no frame half written.
  if (taken < sizeof header + body.size) {
    keep(bytesOf(header), body, taken);
  }
  return true;
}

void Peer::send(FrameHeader& header, const char* payload, uint64_t bodyId) {
  if (!lost() && !trySend(header, payload, bodyId)) {
    enqueue(header, payload);
  }
}

void Peer::sendControl(FrameHeader header, const std::string& payload) {
  header.length = std::min(payload.size(), kMaxControlBytes);
  send(header, payload.data(), 0);
}

// Nothing waits for a peer that is lost.
uint64_t Peer::departedPosition() {
  const size_t unsent = link_ ? onLink([&] { return link_->unsent(); }) : 0;
  if (!link_) {
    return lost() ? UINT64_MAX : 0;
  }
  departed_ = std::max(departed_, written() - std::min<uint64_t>(written(), unsent));
  return departed_;
}

void Peer::awaitDelivery(Deadline deadline) {
  deliveryEnd_ = link_ ? departedPosition() : 0;
  deliverBy_ = std::max(deliverBy_, deadline);
}

bool Peer::delivering(Clock::time_point now) {
  const bool canDeliver = (!unwritable_ && !broken()) || (resumable_ && resumable_->keepsBytes());
  if (deliveryEnd_ != 0 && link_ && canDeliver && !presumedDown_) {
    const size_t onTheWay = onLink([&] { return link_->unacknowledged(); });
    if (link_ && written() - std::min<uint64_t>(written(), onTheWay) < deliveryEnd_) {
      if (now < deliverBy_) {
        return true;
      }
      presumedDown_ = true;
      GLOO_WARN("Closing although a peer's host has not acknowledged all that was sent to it over ",
                transport_, ". Its network is probably down, and its calls will fail.");
    }
  }
  deliveryEnd_ = 0;
  return false;
}

void Peer::awaitRoom(Hook<Outbox>& outbox) {
  awaitingRoom_.pushBack(outbox);
  watch();
}

void Peer::awaitDeparture(Hook<Outbox>& outbox) {
  awaitingDeparture_.pushBack(outbox);
  watch();
}

// One at a time is enough: a sender that succeeds makes for another pass.
void Peer::wakeSenders(bool many) {
  if (writeBacklog()) {
    for (int left = many ? kMostWoken : 1; left > 0 && !awaitingRoom_.empty(); left--) {
      awaitingRoom_.front().wake();
    }
  }
  while (!awaitingDeparture_.empty() && departed(awaitingDeparture_.front().end())) {
    awaitingDeparture_.front().wake();
  }
  for (size_t needed = 0; !deferred_.empty(); net_.moved = true) {
    needed += deferred_.front().creditNeeded();
    if (needed > credit_ && !many) {
      break;
    }
    deferred_.front().wake();
  }
  if (!awaitingCredit_.empty() && credit_ >= awaitingCredit_.front().creditNeeded()) {
    awaitingCredit_.front().wake();
    net_.moved = true;
  }
}

void Peer::releaseReference(const Reference& reference, bool used) {
  FrameHeader header{};
  header.kind = FrameKind::Release;
  header.flags = used ? kLast : 0;
  header.word = reference.lease;
  sendControl(header);
}

ByteSpan Peer::peek() {
  if (payloadLeft_ == 0) {
    return {};
  }
  const ByteSpan arrived = onLink([&] { return link_->peek(payloadLeft_); });
  if (arrived.size == 0) {
    noteWait();
  }
  return {arrived.data, std::min(arrived.size, payloadLeft_)};
}

void Peer::noteWait() {
  if (paceMeter_.measuring()) {
    paceMeter_.noteWait(payloadLeft_, Clock::now());
  }
}

void Peer::release(size_t size) {
  if (size > 0) {
    onLink([&] { link_->release(size); });
  }
  advance(size);
}

size_t Peer::receive(char* destination, size_t size) {
  const size_t received = size == 0 ? 0 : onLink([&] { return link_->receive(destination, size); });
  if (received > 0 || payloadLeft_ == 0) {
    advance(received);
  } else {
    noteWait();
  }
  return received;
}

void Peer::advance(size_t size) {
  payloadLeft_ -= size;
  if (payloadLeft_ == 0) {
    headerBytes_ = 0;
    open_ = false;
    reader_ = nullptr;
    if (paceMeter_.measuring()) {
      paceMeter_.endFrame();
      paceChanged_ = true;
    }
  }
  consumed_ = net_.moved = true;
  watch();
}

void Peer::forget(const Inbox& inbox) {
  if (reader_ == &inbox) {
    reader_ = nullptr;
    watch();
  }
}

void Peer::repay(size_t cost) {
  owed_ += cost;
  watch();
}

bool Peer::readHeader() {
  // With several operations waiting and a small frame behind us, more small ones are likely.
  const bool readsAhead =
      demand_ > 2 && !sharesMemory_ && headerBytes_ == 0 && header_.length <= kMostBatchedBytes;
  if (readsAhead && link_->peek(kBatchBytes).size == 0) {
    return false;
  }
  while (headerBytes_ < sizeof header_) {
    const size_t got = link_->receive(reinterpret_cast<char*>(&header_) + headerBytes_,
                                      sizeof header_ - headerBytes_);
    if (got == 0) {
      return false;
    }
    headerBytes_ += got;
    net_.moved = true;
  }
  return true;
}

template <typename Suits>
Peer::Arrival Peer::expect(size_t likelyLength, Suits suits, const char*& payload) {
  if (!link_ || open_) {
    return Arrival::Other;
  }
  return onLink([&] {
    if (headerBytes_ == 0) {
      const ByteSpan arrived = link_->peek(sizeof header_ + likelyLength);
      if (arrived.size == 0) {
        return Arrival::Pending;
      }
      // The usual case: header and payload lie together, and stay in the link for now.
      if (arrived.size >= sizeof header_) {
        std::memcpy(&header_, arrived.data, sizeof header_);
        if (!suits()) {
          return Arrival::Other;
        }
        if (arrived.size - sizeof header_ >= header_.length) {
          payload = arrived.data + sizeof header_;
          return Arrival::Whole;
        }
      }
    }
    if (!readHeader() || !suits()) {
      return Arrival::Other;
    }
    const ByteSpan arrived = header_.length > 0 ? link_->peek(header_.length) : ByteSpan{};
    payload = arrived.data;
    return arrived.size >= header_.length ? Arrival::Whole : Arrival::Other;
  });
}

Peer::Arrival Peer::expectWhole(const FrameHeader& expected, const char*& payload) {
  return expect(
      expected.length, [&] { return header_.sameExceptCredit(expected); }, payload);
}

Peer::Arrival Peer::expectMessage(const FrameHeader& longest, const char*& payload) {
  const auto suits = [&] {
    return header_.sameKindOfFrame(longest) && header_.length <= longest.length &&
           header_.word == header_.length;
  };
  return expect(0, suits, payload);
}

void Peer::takeWhole() {
  credit_ += header_.credit;
  used_ += header_.length + kFrameCost;
  owed_ += header_.length + kFrameCost;
  payloadLeft_ = sizeof header_ - headerBytes_ + header_.length;
  release(payloadLeft_);
}

void Peer::charge(size_t size) {
  used_ += size + kFrameCost;
  if (used_ > offered_) {
    throw gloo::IoException("it sent more than its credit allows");
  }
}

void Peer::openFrame() {
  open_ = true;
  presumedDown_ = false;
  credit_ += header_.credit;
  payloadLeft_ = header_.length;
  if (header_.kind != FrameKind::Data) {
    if (header_.length > kMaxControlBytes || header_.kind > FrameKind::Report) {
      throw gloo::IoException("it sent a malformed frame");
    }
    controlPayload_.resize(header_.length);
    return;
  }
  if (!header_.has(kGranted) && !header_.isAnnouncement()) {
    charge(header_.length);
  }
  if (header_.packing) {
    if (header_.length == 0 || header_.length > kMostPackedBytes) {
      throw gloo::IoException("it sent a malformed frame");
    }
    packedPayload_.resize(header_.length);
  }
  if (measuresPace_ && header_.length >= PaceMeter::kLeastFrameBytes) {
    paceMeter_.beginFrame();
  }
  reader_ = router_.route(*this, header_);
  if (header_.isAnnouncement()) {
    advance(0);
  }
}

bool Peer::readWhole(std::span<char> payload) {
  while (payloadLeft_ > 0) {
    if (receive(payload.last(payloadLeft_).data(), payloadLeft_) == 0) {
      return false;
    }
  }
  advance(0);
  return true;
}

void Peer::takeControl() {
  if (header_.kind == FrameKind::Reference) {
    takeReference();
  } else if (header_.kind == FrameKind::Release) {
    leases_.onRelease(header_.word, header_.has(kLast));
  } else if (header_.kind == FrameKind::Export || header_.kind == FrameKind::Unexport) {
    gpuRegions_.hear(*this, header_);
  } else if (header_.kind == FrameKind::Pace) {
    packing_.setPace(Pace(header_.word));
  } else {
    router_.control(*this, header_, controlPayload_);
  }
}

bool Peer::readPacked() {
  Inbox* const reader = reader_;
  const size_t leftBefore = payloadLeft_;
  if (!readWhole(packedPayload_)) {
    if (reader_ != nullptr && payloadLeft_ < leftBefore) {
      reader_->notePartOfFrame();
    }
    return false;
  }
  std::vector<char> payload = std::exchange(packedPayload_, {});
  if (payload.size() < PaceMeter::kLeastFrameBytes &&
      plainSizeOf(header_.packing, {payload.data(), payload.size()}) >=
          PaceMeter::kLeastFrameBytes) {
    paceMeter_.missFrame();
    paceChanged_ = true;
  }
  if (reader != nullptr) {
    reader->bufferPacked(header_, std::move(payload));
  } else if (!header_.has(kGranted)) {
    repay(payload.size() + kFrameCost);
  }
  return true;
}

void Peer::takeReference() {
  Reference reference{};
  controlPayload_.copy(reinterpret_cast<char*>(&reference), sizeof reference);
  const std::string key =
      controlPayload_.substr(std::min(sizeof reference, controlPayload_.size()));
  // Their readers check those that are not in the heap.
  const size_t heapSize = header_.has(kOnGpu) || !key.empty() ? SIZE_MAX : heap().size;
  if (reference.size == 0 || reference.size > heapSize ||
      std::max(reference.source, reference.result) > heapSize - reference.size) {
    throw gloo::IoException("it referred to memory that it has not shared");
  }
  if (header_.has(kEager)) {
    charge(reference.size);
  }
  Inbox* const inbox = router_.route(*this, header_);
  if (inbox != nullptr) {
    inbox->onReference(header_, reference, key);
  } else {
    releaseReference(reference, false);
  }
  if (header_.has(kEager) && (inbox == nullptr || inbox->owned() || !inbox->bufferReferred())) {
    repay(reference.size + kFrameCost);
  }
}

// Buffers or discards what has arrived of the open frame. Returns false if nothing has.
bool Peer::setAside() {
  const ByteSpan arrived = peek();
  if (arrived.size == 0 && payloadLeft_ > 0) {
    return false;
  }
  if (reader_ != nullptr) {
    reader_->buffer(arrived);
  } else if (!header_.has(kGranted)) {
    repay(arrived.size + (arrived.size == payloadLeft_ ? kFrameCost : 0));
  }
  release(arrived.size);
  return true;
}

void Peer::beginPass(bool drain) {
  consumed_ = false;
  const bool sweeping = drain;
  drain |= std::exchange(behind_, false);
  onLink([&] {
    for (int turn = 0; link_ && turn < kMostFramesInPass; turn++) {
      if (!open_) {
        if (!needed(drain) || !readHeader()) {
          return;
        }
        openFrame();
      } else if (header_.kind != FrameKind::Data) {
        if (!readWhole(controlPayload_)) {
          return;
        }
        takeControl();
      } else if (header_.packing) {
        if (!needed(drain) || !readPacked()) {
          return;
        }
      } else if (reader_ != nullptr && reader_->owned()) {
        reader_->wakeIfStarved();
        return;
      } else if (!needed(drain) || !setAside()) {
        return;
      }
    }
    behind_ = drain;
  });
  if (link_) {
    wakeSenders(sweeping);
  }
  while (!awaitingMoves_.empty()) {
    awaitingMoves_.popFront().wakeIfStarved();
  }
  if (link_ && sweeping) {
    gpuRegions_.withdrawFreed(*this);
  }
}

void Peer::endPass(bool drain) {
  if (reader_ != nullptr && !header_.packing && !consumed_ && !reader_->starved() &&
      needed(drain)) {
    setAside();
  }
  flush();
}

void Peer::flush() {
  if (const auto pace = std::exchange(paceChanged_, false) ? paceMeter_.takeNews() : std::nullopt) {
    FrameHeader news{};
    news.kind = FrameKind::Pace;
    news.word = static_cast<uint64_t>(pace->count());
    sendControl(news);
  }
  if (owed_ > offered_ / 2) {
    probe();
  }
  if (link_) {
    onLink([&] { link_->flush(); });
  }
  if (!link_ || !(needed(false) || sending())) {
    watchHook_.unlink();
  }
}

}  // namespace regloo
