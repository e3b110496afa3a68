#include "engine/operation.h"

#include "engine/collective.h"
#include "engine/group.h"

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

void Operation::forsake(const std::exception_ptr& error) {
  if (listener != nullptr) {
    listener->finished({error});
    listener = nullptr;
  }
  land({error});
}

}  // namespace regloo
