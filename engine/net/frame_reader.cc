#include "engine/net/frame_reader.h"

#include "engine/net/inbox.h"
#include "engine/net/peer.h"
#include "engine/pack/payload.h"

namespace regloo {
namespace {

// One talkative peer must not hold up the rest of a pass.
constexpr int kMostFramesInPass = 64;

}  // namespace

ByteSpan FrameReader::peek() {
  if (payloadLeft_ == 0) {
    return {};
  }
  const ByteSpan arrived = peer_.onLink([&] { return peer_.link().peek(payloadLeft_); });
  if (arrived.size == 0) {
    noteWait();
  }
  return {arrived.data, std::min(arrived.size, payloadLeft_)};
}

void FrameReader::noteWait() {
  if (paceMeter_.measuring()) {
    paceMeter_.noteWait(payloadLeft_, Clock::now());
  }
}

void FrameReader::release(size_t size) {
  if (size > 0) {
    peer_.onLink([&] { peer_.link().release(size); });
  }
  advance(size);
}

size_t FrameReader::receive(char* destination, size_t size) {
  const size_t received =
      size == 0 ? 0 : peer_.onLink([&] { return peer_.link().receive(destination, size); });
  if (received > 0 || payloadLeft_ == 0) {
    advance(received);
  } else {
    noteWait();
  }
  return received;
}

void FrameReader::advance(size_t size) {
  payloadLeft_ -= size;
  if (payloadLeft_ == 0) {
    headerBytes_ = 0;
    open_ = false;
    inbox_ = nullptr;
    if (paceMeter_.measuring()) {
      paceMeter_.endFrame();
      paceChanged_ = true;
    }
  }
  consumed_ = peer_.net().moved = true;
  peer_.watch();
}

void FrameReader::forget(const Inbox& inbox) {
  if (inbox_ == &inbox) {
    inbox_ = nullptr;
    peer_.watch();
  }
}

bool FrameReader::readHeader() {
  // With several operations waiting and a small frame behind us, more small ones are likely.
  const bool readsAhead = peer_.demand() > 2 && !peer_.sharesMemory() && headerBytes_ == 0 &&
                          header_.length <= kMostBatchedBytes;
  if (readsAhead && peer_.link().peek(kBatchBytes).size == 0) {
    return false;
  }
  while (headerBytes_ < sizeof header_) {
    const size_t got = peer_.link().receive(reinterpret_cast<char*>(&header_) + headerBytes_,
                                            sizeof header_ - headerBytes_);
    if (got == 0) {
      return false;
    }
    headerBytes_ += got;
    peer_.net().moved = true;
  }
  return true;
}

template <typename Suits>
FrameReader::Arrival FrameReader::expect(size_t likelyLength, Suits suits, const char*& payload) {
  if (!peer_.connected() || open_) {
    return Arrival::Other;
  }
  return peer_.onLink([&] {
    if (headerBytes_ == 0) {
      const ByteSpan arrived = peer_.link().peek(sizeof header_ + likelyLength);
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
    const ByteSpan arrived = header_.length > 0 ? peer_.link().peek(header_.length) : ByteSpan{};
    payload = arrived.data;
    return arrived.size >= header_.length ? Arrival::Whole : Arrival::Other;
  });
}

FrameReader::Arrival FrameReader::expectWhole(const FrameHeader& expected, const char*& payload) {
  return expect(
      expected.length, [&] { return header_.sameExceptCredit(expected); }, payload);
}

FrameReader::Arrival FrameReader::expectMessage(const FrameHeader& longest, const char*& payload) {
  const auto suits = [&] {
    return header_.sameKindOfFrame(longest) && header_.length <= longest.length &&
           header_.word == header_.length;
  };
  return expect(0, suits, payload);
}

void FrameReader::takeWhole() {
  peer_.credit().gain(header_.credit);
  peer_.credit().passThrough(header_.length);
  payloadLeft_ = sizeof header_ - headerBytes_ + header_.length;
  release(payloadLeft_);
}

void FrameReader::openFrame() {
  open_ = true;
  peer_.writer().presumeUp();
  peer_.credit().gain(header_.credit);
  payloadLeft_ = header_.length;
  if (header_.kind != FrameKind::Data) {
    if (header_.length > kMaxControlBytes || header_.kind > FrameKind::Report) {
      throw gloo::IoException("it sent a malformed frame");
    }
    controlPayload_.resize(header_.length);
    return;
  }
  if (!header_.has(kGranted) && !header_.isAnnouncement()) {
    peer_.credit().charge(header_.length);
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
  inbox_ = peer_.route(header_);
  if (header_.isAnnouncement()) {
    advance(0);
  }
}

bool FrameReader::readWhole(std::span<char> payload) {
  while (payloadLeft_ > 0) {
    if (receive(payload.last(payloadLeft_).data(), payloadLeft_) == 0) {
      return false;
    }
  }
  advance(0);
  return true;
}

bool FrameReader::readPacked() {
  Inbox* const inbox = inbox_;
  const size_t leftBefore = payloadLeft_;
  if (!readWhole(packedPayload_)) {
    if (inbox_ != nullptr && payloadLeft_ < leftBefore) {
      inbox_->notePartOfFrame();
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
  if (inbox != nullptr) {
    inbox->bufferPacked(header_, std::move(payload));
  } else if (!header_.has(kGranted)) {
    peer_.repay(payload.size() + kFrameCost);
  }
  return true;
}

// Buffers or discards what has arrived of the open frame. Returns false if nothing has.
bool FrameReader::setAside() {
  const ByteSpan arrived = peek();
  if (arrived.size == 0 && payloadLeft_ > 0) {
    return false;
  }
  if (inbox_ != nullptr) {
    inbox_->buffer(arrived);
  } else if (!header_.has(kGranted)) {
    peer_.repay(arrived.size + (arrived.size == payloadLeft_ ? kFrameCost : 0));
  }
  release(arrived.size);
  return true;
}

bool FrameReader::needed(bool drain) const {
  return drain || behind_ || peer_.demand() > 0 || peer_.writer().failed();
}

void FrameReader::readFrames(bool drain) {
  consumed_ = false;
  drain |= std::exchange(behind_, false);
  peer_.onLink([&] {
    for (int turn = 0; peer_.connected() && turn < kMostFramesInPass; turn++) {
      if (!open_) {
        if (!needed(drain) || !readHeader()) {
          return;
        }
        openFrame();
      } else if (header_.kind != FrameKind::Data) {
        if (!readWhole(controlPayload_)) {
          return;
        }
        peer_.takeControl(header_, controlPayload_);
      } else if (header_.packing) {
        if (!needed(drain) || !readPacked()) {
          return;
        }
      } else if (inbox_ != nullptr && inbox_->owned()) {
        inbox_->wakeIfStarved();
        return;
      } else if (!needed(drain) || !setAside()) {
        return;
      }
    }
    behind_ = drain;
  });
}

void FrameReader::clearTheWay(bool drain) {
  if (inbox_ != nullptr && !header_.packing && !consumed_ && !inbox_->starved() && needed(drain)) {
    setAside();
  }
}

}  // namespace regloo
