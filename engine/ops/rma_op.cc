#include "engine/ops/rma_op.h"

#include "engine/net/connector.h"

namespace regloo {

using gloo::MakeString;

RmaOp::RmaOp(const OperationContext& context, Order order, int rank)
    : Operation(context, Kind::Rma), order_(std::move(order)) {
  outbox_.open(roster().reach(rank), {}, 0);
}

void RmaOp::startMove() {
  const Connector& connector = roster().connector();
  Peer& peer = *outbox_.destination().peer;
  move_ = peer.id() == connector.endpoint().id ? connector.moveWithin(order_)
                                               : peer.link().move(order_);
  if (!move_) {
    throw gloo::IoException(MakeString("the link is ", peer.transport(),
                                       ", which has no put or get. Set REGLOO_TRANSPORT=ibverbs"));
  }
}

// Its failure is its own: the link and the context go on.
bool RmaOp::advance() {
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
    error_ = std::make_exception_ptr(
        gloo::IoException(MakeString(describe(), " (", owner.record->endpoint.hostName,
                                     ") failed on ", roster().ownName(), ": ", error.what(), ".")));
    return true;
  }
  outbox_.awaitMove();
  return false;
}

std::string RmaOp::describe() const {
  return MakeString(order_.writes ? "put of " : "get of ", order_.size,
                    order_.writes ? " bytes to rank " : " bytes from rank ",
                    outbox_.destination().rank);
}

}  // namespace regloo
