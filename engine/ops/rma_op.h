#pragma once

#include "engine/ops/operation.h"

namespace regloo {

/// Gloo's put and get: a move to or from memory that another rank has exposed.
class RmaOp final : public Operation {
 public:
  using Order = gloo::transport::Move::Order;

  RmaOp(const OperationContext& context, Order order, int rank);

  bool advance() override;
  std::string describe() const override;
  std::vector<int> awaited() const override { return {outbox_.destination().rank}; }
  int firstAwaited() const override { return outbox_.destination().rank; }
  Outcome success() const override { return {error_, outbox_.destination().rank, order_.size}; }

 private:
  void startMove();

  Order order_;
  Outbox outbox_{*this};  // Only to be woken through.
  std::unique_ptr<gloo::transport::Move> move_;
  std::exception_ptr error_;
};

}  // namespace regloo
