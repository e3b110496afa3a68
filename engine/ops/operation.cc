#include "engine/ops/operation.h"

#include "common/errors.h"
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
    if (gpu) {
      context_.scheduler.explanations->ofGpuPaths(roster(), describe(), *gpu);
    }
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
}

}  // namespace regloo
