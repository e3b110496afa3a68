#include "api/local_buffers.h"

#include <cstring>

#include "common/errors.h"
#include "engine/combiner.h"

namespace regloo {
namespace {

void requireMemory(const void* buffer) {
  if (buffer == nullptr) {
    throwBadArgument("One of a collective's local buffers is null.");
  }
}

}  // namespace

void reduceLocally(const gloo::Call& call, const gloo::detail::Buffers& inputs) {
  if (inputs.bytes() == 0) {
    return;
  }
  if (call.op == gloo::Op::Custom && (call.function == nullptr || !*call.function)) {
    throwBadArgument("A reduction of several local buffers has no reduce function.");
  }
  requireMemory(call.output);
  std::vector<const char*> sources;
  for (size_t index = 0; index < inputs.count(); index++) {
    requireMemory(inputs[index]);
    sources.push_back(static_cast<const char*>(inputs[index]));
  }
  HostCombiner combiner;
  combiner.prepare(call);
  combiner.combine(static_cast<char*>(call.output), sources, inputs.bytes());
}

void copyToAll(const void* source, const gloo::detail::Buffers& outputs) {
  for (size_t index = 0; index < outputs.count() && outputs.bytes() > 0; index++) {
    if (outputs[index] != source) {
      requireMemory(outputs[index]);
      std::memcpy(outputs[index], source, outputs.bytes());
    }
  }
}

}  // namespace regloo
