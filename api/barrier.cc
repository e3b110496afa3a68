#include "gloo/barrier.h"

GLOO_NAMESPACE_BEGIN

void barrier(BarrierOptions& opts) {
  opts.context_->run(opts.call_);
}

GLOO_NAMESPACE_END
