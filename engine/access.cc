#include "engine/access.h"

#include "engine/group.h"

namespace regloo {

using gloo::MakeString;

Access::Access(Group& group, Agenda& agenda, const Connector& connector, Order order, int rank)
    : Operation(group, agenda, kSend), connector_(connector), order_(std::move(order)) {
  outbox_.open(group.reach(rank), {}, 0);
}

void Access::startMove() {
  Peer& peer = *outbox_.destination().peer;
  move_ = peer.id() == connector_.endpoint().id ? connector_.moveWithin(order_)
                                                : peer.link().move(order_);
  if (!move_) {
    throw gloo::IoException(MakeString("the link is ", peer.transport(),
                                       ", which has no put or get. Set REGLOO_TRANSPORT=ibverbs"));
  }
}

// Its failure is its own: the link and the context go on.
bool Access::advance() {
  const Member& owner = outbox_.destination();
  owner.requirePresent();
  try {
    if (!move_ && owner.peer->connected()) {
      startMove();
    }
    if (move_ && move_->finished()) {
      return true;
    }
  } catch (const gloo::IoException& error) {
    error_ = std::make_exception_ptr(gloo::IoException(
        MakeString(describe(), " (", owner.record->endpoint.hostName, ") failed on ",
                   group.nameOf(group.rank()), ": ", error.what(), ".")));
    return true;
  }
  outbox_.awaitMove();
  return false;
}

std::string Access::describe() const {
  return MakeString(order_.writes ? "put of " : "get of ", order_.size,
                    order_.writes ? " bytes to rank " : " bytes from rank ",
                    outbox_.destination().rank);
}

}  // namespace regloo
