#include "engine/net/frame_writer.h"

#include "engine/net/outbox.h"
#include "engine/net/peer.h"
#include "gloo/common/logging.h"

namespace regloo {
namespace {

// Those that must wait on go to the back, so all get their turn.
constexpr int kMostWoken = 256;
// Shared memory has no system call to save, but only a few frames fit its ring.
constexpr size_t kMostBatchedBytesInMemory = 1024;

ByteSpan bytesOf(const FrameHeader& header) {
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

}  // namespace

inline size_t FrameWriter::write(ByteSpan head, ByteSpan body, uint64_t bodyId) {
  if (!peer_.connected() || failed_) {
    return 0;
  }
  peer_.watch();
  try {
    const size_t taken = peer_.link().send(head, body, bodyId);
    peer_.noteWritten(taken);
    return taken;
  } catch (const std::exception& error) {
    failed_ = true;
    peer_.noteFailedWrite(error);
    return 0;
  }
}

// Queues all but the first `skip` bytes. Nothing may follow a frame that is cut short.
void FrameWriter::keep(ByteSpan head, ByteSpan body, size_t skip) try {
  dropFirst(head, body, skip);
  backlog_.append(head, body);
} catch (const std::bad_alloc&) {
  failed_ = true;
  peer_.net().oom.trip();
  throw;
}

bool FrameWriter::writeBacklog() {
  return backlog_.writeTo([&](ByteSpan bytes) { return write({}, bytes, 0); });
}

bool FrameWriter::joinsBatch(const FrameHeader& header) const {
  return peer_.net().batching && peer_.connected() &&
         header.length <= (peer_.sharesMemory() ? kMostBatchedBytesInMemory : kMostBatchedBytes);
}

void FrameWriter::enqueue(FrameHeader& header, const char* payload) {
  header.credit = peer_.credit().owed();
  peer_.credit().noteReturned();
  position_ += sizeof header + header.length;
  keep(bytesOf(header), {payload, header.length}, 0);
  peer_.watch();
}

bool FrameWriter::trySend(FrameHeader& header, const char* payload, uint64_t bodyId) {
  if (joinsBatch(header)) {
    if (backlog_.size() + sizeof header + header.length > kBatchBytes && !writeBacklog()) {
      return false;
    }
    enqueue(header, payload);
    peer_.net().moved = true;
    return true;
  }
  if (!backlog_.empty() && !writeBacklog()) {
    return false;
  }
  header.credit = peer_.credit().owed();
  const ByteSpan body{payload, header.length};
  const size_t taken = write(bytesOf(header), body, bodyId);
  if (taken == 0) {
    return false;
  }
  peer_.credit().noteReturned();
  position_ += sizeof header + body.size;
  // Keeping a copy of the rest means that a cancelled call leaves no frame half written.
  if (taken < sizeof header + body.size) {
    keep(bytesOf(header), body, taken);
  }
  return true;
}

void FrameWriter::send(FrameHeader& header, const char* payload, uint64_t bodyId) {
  if (!peer_.lost() && !trySend(header, payload, bodyId)) {
    enqueue(header, payload);
  }
}

// Nothing waits for a peer that is lost.
uint64_t FrameWriter::departedPosition() {
  const size_t unsent = peer_.connected() ? peer_.onLink([&] { return peer_.link().unsent(); }) : 0;
  if (!peer_.connected()) {
    return peer_.lost() ? UINT64_MAX : 0;
  }
  departed_ = std::max(departed_, written() - std::min<uint64_t>(written(), unsent));
  return departed_;
}

void FrameWriter::awaitDelivery(Deadline deadline) {
  deliveryEnd_ = peer_.connected() ? departedPosition() : 0;
  deliverBy_ = std::max(deliverBy_, deadline);
}

bool FrameWriter::delivering(Clock::time_point now) {
  const bool canDeliver = (!failed_ && !peer_.broken()) || peer_.keepsBytes();
  if (deliveryEnd_ != 0 && peer_.connected() && canDeliver && !presumedDown_) {
    const size_t onTheWay = peer_.onLink([&] { return peer_.link().unacknowledged(); });
    if (peer_.connected() && written() - std::min<uint64_t>(written(), onTheWay) < deliveryEnd_) {
      if (now < deliverBy_) {
        return true;
      }
      presumedDown_ = true;
      GLOO_WARN("Closing although a peer's host has not acknowledged all that was sent to it over ",
                peer_.transport(), ". Its network is probably down, and its calls will fail.");
    }
  }
  deliveryEnd_ = 0;
  return false;
}

void FrameWriter::awaitRoom(Hook<Outbox>& outbox) {
  awaitingRoom_.pushBack(outbox);
  peer_.watch();
}

void FrameWriter::awaitDeparture(Hook<Outbox>& outbox) {
  awaitingDeparture_.pushBack(outbox);
  peer_.watch();
}

void FrameWriter::defer(Hook<Outbox>& outbox) {
  deferred_.pushBack(outbox);
  peer_.net().moved = true;
}

// One at a time is enough: a sender that succeeds makes for another pass.
void FrameWriter::wakeSenders(bool many) {
  if (writeBacklog()) {
    for (int left = many ? kMostWoken : 1; left > 0 && !awaitingRoom_.empty(); left--) {
      awaitingRoom_.front().wake();
    }
  }
  while (!awaitingDeparture_.empty() && departed(awaitingDeparture_.front().end())) {
    awaitingDeparture_.front().wake();
  }
  for (size_t needed = 0; !deferred_.empty(); peer_.net().moved = true) {
    needed += deferred_.front().creditNeeded();
    if (needed > peer_.credit().available() && !many) {
      break;
    }
    deferred_.front().wake();
  }
  if (!awaitingCredit_.empty() &&
      peer_.credit().available() >= awaitingCredit_.front().creditNeeded()) {
    awaitingCredit_.front().wake();
    peer_.net().moved = true;
  }
}

}  // namespace regloo
