#include "engine/ops/operation.h"

#include "common/errors.h"
#include "cuda/error.h"
#include "gloo/common/logging.h"

namespace regloo {

std::string Operation::describeWithKey() const {
  return describe() + (callKey() != nullptr ? ", " + callKey()->describe() + "," : "");
}

// Diagnostics are dropped rather than fail a call.

void Operation::beginSpan() noexcept try {
  std::optional<Trace::Sequence> sequence;
  if (const Key* const key = callKey()) {
    sequence = {key->tag, key->ordinal};
  }
  span_.emplace(*context_.scheduler.trace, roster().rank(), roster().size(), describe(), sequence);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
}

void Operation::report(const Outcome& outcome) noexcept try {
  if (span_) {
    span_->end(outcome.error);
    span_.reset();
  }
  if (context_.scheduler.explanations) {
    Explanations::ofNewLinks(roster());
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
}

void Operation::reportGpuFailure() {
  const std::string self = roster().ownName();
  const std::string call = describe() + " on " + self + ": ";
  try {
    throw;
  } catch (const gloo::EnforceNotMet& error) {
    throwBadArgument(call + error.what() + ".");
  } catch (const gloo::InvalidOperationException& error) {
    throw gloo::InvalidOperationException(call + error.what());
  } catch (const cuda::Error& error) {
    // The others would wait for a call that this rank never enters.
    context_.owner.abort({ErrorCode::Other, {roster().rank()}, self + " had a " + error.what()});
    throw gloo::IoException(call + error.what());
  }
}

}  // namespace regloo
