// Both ends of a large message that goes straight to its destination, over a link that has moves.
//
//   Offer    The sender has `word` bytes ready. It sends nothing else on the stream for now.
//   Target   The receiver takes `word` of them, at the key in the payload. With 0 it wants frames,
//            as it does to reduce: that reads straight from the link's memory.
//   Placed   `word` bytes are there. With 0 the move has failed, and frames follow.

#include "engine/operation.h"
#include "gloo/common/logging.h"

namespace regloo {

void Outbox::offer(size_t size, uint8_t flags, const std::string& ticket) {
  if (!started()) {
    announce();
  }
  FrameHeader header = destination_->frame(FrameKind::Offer, key_, size);
  header.flags = flags;
  peer().sendControl(header, ticket);
}

bool Outbox::sendDirectly(Outgoing& message, size_t ready) {
  if (!direct_) {
    direct_.emplace().size = ready - message.sent;
    offer(direct_->size, ready == message.size ? kLast : 0);
  }
  if (!direct_->key) {
    demand_.set(peer());
    return false;
  }
  size_t placed = direct_->size;
  try {
    if (!direct_->move && placed > 0) {
      direct_->move =
          peer().link().move({true, const_cast<char*>(message.next()), placed, *direct_->key, 0});
    }
    if (direct_->move && !direct_->move->finished()) {
      awaitMove();
      return false;
    }
  } catch (const gloo::IoException& error) {
    GLOO_INFO("Copying a large message, as its direct write failed: ", error.what());
    placed = 0;  // If the link itself is at fault, the frames will show it.
  }
  endDirectly(placed);
  message.staged = placed == 0;
  message.sent += placed;
  message.finished = message.sent == message.size;
  return true;
}

bool Outbox::sendFromGpu(Outgoing& message, size_t ready) {
  const bool taken = direct_ && direct_->key && direct_->size > 0;
  const bool moved = reachable() && sendDirectly(message, ready);
  peer().gpuWriteFailed |= taken && message.staged;
  return moved;
}

void Outbox::endDirectly(size_t placed) {
  direct_->move.reset();
  if (direct_->size > 0) {
    peer().sendControl(destination_->frame(FrameKind::Placed, key_, placed));
  }
  direct_.reset();
  coverEarlierFrames();
}

void Outbox::letGo() {
  if (direct_ && direct_->move) {
    direct_->move.reset();  // It starts again, from wherever the message now is.
    wake();
  }
}

void Inbox::onDirect(const FrameHeader& header, const std::string& payload) {
  if (header.kind == FrameKind::Offer) {
    if (offer_ || header.word == 0) {
      throw gloo::IoException("it made an offer out of turn");
    }
    offer_ = {header.word, header.has(kLast)};
    ticket_ = payload;
  } else if (loan_ == Loan::Returned) {
    loan_ = Loan::Confirmed;
    offer_.reset();
  } else if (target_.empty() || (header.word != 0 && header.word != target_.size())) {
    throw gloo::IoException("it placed what it had no room for");
  } else {
    placed_ = std::exchange(target_, {}).first(header.word);
    placedEndsMessage_ = offer_->endsMessage && header.word == offer_->size;
    offer_.reset();
    region_.reset();
  }
  wakeIfStarved();
}

void Inbox::answerOffer(char* destination, size_t room) {
  if (room >= std::min(offer_->size, kLeastDirectBytes)) {
    region_ =
        peer().lost() ? nullptr : peer().link().admit(destination, std::min(room, offer_->size));
  }
  if (region_) {
    target_ = {destination, region_->size()};
  } else {
    offer_.reset();
  }
  peer().sendControl(source_->frame(FrameKind::Target, first_.key(), target_.size()),
                     region_ ? region_->key() : "");
  starve();
}

}  // namespace regloo
