#include "gloo/allreduce.h"

#include "api/local_buffers.h"

GLOO_NAMESPACE_BEGIN

void allreduce(const AllreduceOptions& opts) {
  const detail::Buffers& inputs = opts.inputs_.empty() ? opts.outputs_ : opts.inputs_;
  Call call = opts.reducingCall(inputs[0]);
  if (call.algorithm == AlgorithmKind::Bcube) {
    call.radix = opts.context_->base;
  }
  if (inputs.count() > 1) {
    regloo::reduceLocally(call, inputs);
    call.input = call.output;
  }
  opts.context_->run(call);
  regloo::copyToAll(call.output, opts.outputs_);
}

GLOO_NAMESPACE_END
