#include "engine/operation.h"

#include "common/errors.h"
#include "cuda/error.h"
#include "engine/collective.h"
#include "engine/group.h"
#include "gloo/common/logging.h"

namespace regloo {

// Diagnostics are dropped rather than fail a call.

void Operation::beginSpan() noexcept try {
  std::optional<Trace::Sequence> sequence;
  if (role == kCollective) {
    const Key& key = static_cast<const Collective&>(*this).key();
    sequence = {key.tag, key.ordinal};
  }
  span_.emplace(*agenda_.trace, group.rank(), group.size(), describe(), sequence);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
}

void Operation::report(const Outcome& outcome) noexcept try {
  if (span_) {
    span_->end(outcome.error);
    span_.reset();
  }
  if (agenda_.explanations) {
    Explanations::ofNewLinks(group);
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
}

void Operation::reportGpuFailure() {
  const std::string self = group.nameOf(group.rank());
  const std::string call = describe() + " on " + self + ": ";
  try {
    throw;
  } catch (const gloo::EnforceNotMet& error) {
    throwBadArgument(call + error.what() + ".");
  } catch (const gloo::InvalidOperationException& error) {
    throw gloo::InvalidOperationException(call + error.what());
  } catch (const cuda::Error& error) {
    // The others would wait for a call that this rank never enters.
    group.abort(self + " had a " + error.what());
    throw gloo::IoException(call + error.what());
  }
}

void Operation::forsake(const std::exception_ptr& error) noexcept {
  leaveGpu();
  if (Listener* const waiting = std::exchange(listener, nullptr)) {
    agenda_.cleanUp([&] { waiting->finished({error}); });
  }
  land({error});
}

}  // namespace regloo
