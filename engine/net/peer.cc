#include "engine/net/peer.h"

#include <utility>

#include "engine/net/inbox.h"

namespace regloo {
namespace {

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
    : id_(id), net_(net), router_(router), credit_(net.credit) {}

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
  if (!sharesMemory_ && link_->channelBinding().empty()) {
    reader_.measurePace();
  }
  credit_.gain(credit);
  writer_.greet(greeting);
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
  writer_.dropBacklog();
  reader_.forgetAny();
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
  writer_.forgetFailure();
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
  writer_.forgetFailure();
  lossCause_.clear();
  loss_ = Loss::Closed;
  watch();
}

void Peer::giveUp(bool answered) noexcept {
  answeredSince_ = answered;
  const std::string cause = std::move(lossCause_);
  lose(cause, loss_);
}

// What the peer sent before it went may still be unread, so it is not lost yet.
void Peer::noteFailedWrite(const std::exception& error) {
  net_.moved = true;
  loss_ = net_.oom.critical([&] { return lossOf(error); });
}

void Peer::sendControl(FrameHeader header, const std::string& payload) {
  header.length = std::min(payload.size(), kMaxControlBytes);
  writer_.send(header, payload.data(), 0);
}

void Peer::releaseReference(const Reference& reference, bool used) {
  FrameHeader header{};
  header.kind = FrameKind::Release;
  header.flags = used ? kLast : 0;
  header.word = reference.lease;
  sendControl(header);
}

void Peer::repay(size_t cost) {
  credit_.repay(cost);
  watch();
}

void Peer::takeControl(const FrameHeader& header, const std::string& payload) {
  if (header.kind == FrameKind::Reference) {
    takeReference(header, payload);
  } else if (header.kind == FrameKind::Release) {
    leases_.onRelease(header.word, header.has(kLast));
  } else if (header.kind == FrameKind::Export || header.kind == FrameKind::Unexport) {
    gpuRegions_.hear(*this, header);
  } else if (header.kind == FrameKind::Pace) {
    packing_.setPace(Pace(header.word));
  } else {
    router_.control(*this, header, payload);
  }
}

void Peer::takeReference(const FrameHeader& header, const std::string& payload) {
  Reference reference{};
  payload.copy(reinterpret_cast<char*>(&reference), sizeof reference);
  const std::string key = payload.substr(std::min(sizeof reference, payload.size()));
  // Their readers check those that are not in the heap.
  const size_t heapSize = header.has(kOnGpu) || !key.empty() ? SIZE_MAX : heap().size;
  if (reference.size == 0 || reference.size > heapSize ||
      std::max(reference.source, reference.result) > heapSize - reference.size) {
    throw gloo::IoException("it referred to memory that it has not shared");
  }
  if (header.has(kEager)) {
    credit_.charge(reference.size);
  }
  Inbox* const inbox = route(header);
  if (inbox != nullptr) {
    inbox->onReference(header, reference, key);
  } else {
    releaseReference(reference, false);
  }
  if (header.has(kEager) && (inbox == nullptr || inbox->owned() || !inbox->bufferReferred())) {
    repay(reference.size + kFrameCost);
  }
}

void Peer::beginPass(bool drain) {
  reader_.readFrames(drain);
  if (link_) {
    writer_.wakeSenders(drain);
  }
  while (!awaitingMoves_.empty()) {
    awaitingMoves_.popFront().wakeIfStarved();
  }
  if (link_ && drain) {
    gpuRegions_.withdrawFreed(*this);
  }
}

void Peer::endPass(bool drain) {
  reader_.clearTheWay(drain);
  flush();
}

void Peer::flush() {
  if (const auto pace = reader_.takePaceNews()) {
    FrameHeader news{};
    news.kind = FrameKind::Pace;
    news.word = static_cast<uint64_t>(pace->count());
    sendControl(news);
  }
  if (credit_.isWorthAFrame()) {
    probe();
  }
  if (link_) {
    onLink([&] { link_->flush(); });
  }
  if (!link_ || !(reader_.needed(false) || sending())) {
    watchHook_.unlink();
  }
}

}  // namespace regloo
