#pragma once

#include "engine/ops/collective.h"

namespace regloo {

/// Keeps finished collectives with their plans, so that a call of a shape that has been seen
/// before allocates and plans nothing.
class PlanCache {
 public:
  explicit PlanCache(const OperationContext& context) : context_(context) {}

  /// A collective that fits the call. Throws EnforceNotMet if that is not valid.
  Collective& find(const gloo::Call& call) {
    if (idle_.empty() || !latest().fits(call)) {
      bringForward(call);
    }
    return latest();
  }

  /// Moves the one that `find` returned last to the end of a list.
  void lendTo(Operations& list) { list.splice(list.end(), idle_, idle_.begin()); }
  void takeBack(Operations& list, Operations::iterator slot);

 private:
  Collective& latest() const { return *asCollective(*idle_.front()); }
  void bringForward(const gloo::Call& call);

  const OperationContext& context_;
  Operations idle_;  // The latest used first.
};

}  // namespace regloo
