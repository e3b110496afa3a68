#include "engine/ops/messages.h"

#include <algorithm>

#include "engine/pack/payload.h"
#include "kernels/combiner.h"

namespace regloo {

using gloo::MakeString;

static const char* placeOf(const std::shared_ptr<GpuTask>& gpu) {
  return !gpu                  ? ""
         : gpu->awaitsStream() ? " in GPU memory, behind earlier work on its CUDA stream"
                               : " in GPU memory";
}

Send::Send(const OperationContext& context, const Message& message, int rank, uint32_t serial)
    : Operation(context, Kind::Send), message_(message), outgoing_{message.data, message.size} {
  buffers_.set(CallBuffers::kInput, message.data, message.size);
  outgoing_.packing = packingFor(message.type, gloo::Compression::Auto);
  outbox_.open(roster().reach(rank), {message.space, serial, message.tag},
               message.space == Space::Write ? message.remoteOffset : message.size,
               message.confirmed ? kWantsAck : 0);
  if (message.space == Space::Write) {
    outbox_.destination().writes.pushBack(writeHook_);
  }
  outbox_.destination().openSends++;
}

Send::~Send() {
  outbox_.destination().openSends--;
}

void Send::skipToDeparture() {
  outgoing_.sent = outgoing_.size;
  outgoing_.finished = true;
  outbox_.coverEarlierFrames();
}

void Send::sendPiece() {
  // Writes land in order, since one often announces another: each wakes the next.
  List<Task>& writes = outbox_.destination().writes;
  if (writeHook_.linked() && &writes.front() != this) {
    outbox_.destination().requirePresent();
    return;
  }
  if ((gpu ? sendFromGpu() : outbox_.send(outgoing_, outgoing_.size)) && !outgoing_.finished) {
    wake();
  }
  // A later send might find room first, and must not overtake this one.
  if (!outbox_.started()) {
    outbox_.announce();
  }
  if (outgoing_.finished && writeHook_.linked()) {
    writeHook_.unlink();
    if (!writes.empty()) {
      writes.front().wake();
    }
  }
}

bool Send::sendFromGpu() {
  const Executor::State state = gpu->send(outbox_, outgoing_.packing);
  outgoing_.finished = state == Executor::State::Finished;
  return state != Executor::State::Waiting;
}

bool Send::advance() {
  if (!outgoing_.finished) {
    sendPiece();
  }
  return outgoing_.finished && (message_.confirmed ? outbox_.acknowledged() : outbox_.departed());
}

// The receiver may already be counting on this message, so it goes on from a copy.
bool Send::abandon() {
  outbox_.letGo();
  buffers_.clear();
  copy_.assign(outgoing_.data + outgoing_.sent, outgoing_.data + outgoing_.size);
  outgoing_ = {copy_.data(), copy_.size(), 0, 0, outgoing_.finished};
  return true;
}

std::string Send::describe() const {
  return MakeString("send of ", message_.size, " bytes to rank ", outbox_.destination().rank,
                    " with tag ", message_.tag, placeOf(gpu));
}

Receive::Receive(const OperationContext& context, const Message& message,
                 std::span<const int> ranks)
    : Operation(context, Kind::Receive),
      message_(message),
      // This rank is never gone, so as a candidate it would hide that all the others are.
      acceptsOwn_(ranks.size() > 1 && std::ranges::count(ranks, roster().rank()) > 0),
      candidates_(ranks.size() - (acceptsOwn_ ? 1 : 0)) {
  auto candidate = candidates_.begin();
  for (const int rank : ranks) {
    if (!acceptsOwn_ || rank != roster().rank()) {
      candidate++->member = &roster().reach(rank);
    }
  }
}

std::optional<int> Receive::soleSource() const {
  return candidates_.size() == 1 && !acceptsOwn_ ? std::optional(candidates_[0].member->rank)
                                                 : std::nullopt;
}

std::vector<int> Receive::sources() const {
  std::vector<int> ranks = awaited();
  if (acceptsOwn_) {
    ranks.push_back(roster().rank());
  }
  return ranks;
}

bool Receive::accepts(int rank) const {
  return (acceptsOwn_ && rank == roster().rank()) ||
         std::ranges::any_of(candidates_, [&](const Candidate& candidate) {
           return candidate.member->rank == rank;
         });
}

void Receive::adopt(std::unique_ptr<Inbox> stream) {
  candidates_.clear();
  inbox_ = std::move(stream);
  buffers_.set(CallBuffers::kOutput, message_.data, message_.size);
  inbox_->setOwner(*this, &buffers_);
  reply_.open(inbox_->source(), inbox_->first().key(), 0);
  wake();
}

bool Receive::advance() {
  if (!inbox_) {
    awaitCandidates();
    return false;
  }
  // All that has arrived is taken now, so that a later write cannot land first.
  while (!complete_ && receivePiece()) {
    if (complete_ && inbox_->first().has(kWantsAck)) {
      reply_.sendAck();
    } else if (inbox_->isReferred()) {
      wake();  // Its sender begins no later write until this has been read.
      break;
    }
  }
  if (inbox_->takeReleased()) {
    reply_.coverEarlierFrames();
  }
  return complete_ && reply_.departed();
}

void Receive::awaitCandidates() {
  bool anyLeft = false;
  for (Candidate& candidate : candidates_) {
    if (candidate.member->gone()) {
      candidate.demand.clear();
    } else {
      candidate.demand.set(*candidate.member->peer);
      anyLeft = true;
    }
  }
  if (!anyLeft) {
    throw RankGone(candidates_.front().member->rank);
  }
}

bool Receive::receivePiece() {
  const bool isWrite = message_.space == Space::Write;
  const uint64_t word = inbox_->first().word;
  if (!isWrite && word > message_.size) {
    reportOverflow(MakeString("sent ", word, " bytes"));
  }
  if (gpu) {
    return receiveOnGpu(word);
  }
  const auto front = inbox_->front();
  if (!front) {
    return false;
  }
  const size_t offset = (isWrite ? word : 0) + received_;
  if (offset > message_.size || front->size > message_.size - offset) {
    reportOverflow(
        MakeString("wrote ", received_ + front->size, " bytes or more at offset ", word));
  }
  std::optional<size_t> size;
  const bool pastCache = !isWrite && word >= kUncachedBytes && inbox_->sharesMemory();
  if (!discarding_ && !pastCache) {
    size = inbox_->read(message_.data + offset, front->size, message_.size - offset);
  } else if (const ByteSpan arrived = inbox_->peek(); arrived.size > 0 || front->size == 0) {
    if (!discarding_) {
      copyPastCache(message_.data + offset, arrived.data, arrived.size);
    }
    inbox_->consume(arrived.size);
    size = arrived.size;
  }
  received_ += size.value_or(0);
  complete_ = front->endsMessage && size == front->size;
  return size.has_value();
}

bool Receive::receiveOnGpu(size_t bytes) {
  const Executor::State state = gpu->receive(*inbox_, bytes);
  if (state == Executor::State::Busy) {
    wake();
  }
  received_ = bytes;
  complete_ = state == Executor::State::Finished;
  return complete_;
}

// A message that has begun to arrive is taken to its end, or its sender would wait for ever.
bool Receive::abandon() {
  discarding_ = true;
  releaseBuffers();
  return inbox_ != nullptr;
}

void Receive::releaseBuffers() noexcept {
  if (inbox_) {
    context_.net.oom.cleanUp([&] { inbox_->letGo(); });
  }
  buffers_.clear();
}

void Receive::reportOverflow(const std::string& what) const {
  throw Disagreement(
      {inbox_->source().rank, roster().rank()},
      MakeString("A message is too long: ", roster().nameOf(inbox_->source().rank), " ", what,
                 " with tag ", message_.tag, ", but ", roster().ownName(), " has room for ",
                 message_.size, " bytes. Make the receive at least as large as the send."));
}

std::string Receive::describe() const {
  const std::vector<int> ranks = awaited();
  return MakeString("recv of ", message_.size, " bytes from ",
                    ranks.size() == 1 ? MakeString("rank ", ranks[0])
                                      : MakeString("any of ", ranks.size(), " ranks"),
                    " with tag ", message_.tag, placeOf(gpu));
}

std::vector<int> Receive::awaited() const {
  if (inbox_) {
    return {inbox_->source().rank};
  }
  std::vector<int> ranks;
  ranks.reserve(candidates_.size());
  for (const Candidate& candidate : candidates_) {
    ranks.push_back(candidate.member->rank);
  }
  return ranks;
}

}  // namespace regloo
