#include "api/compat/local_buffers.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "common/errors.h"
#include "kernels/combiner.h"

namespace regloo {
namespace {

void move(void* destination, const void* source, size_t bytes) {
  if (bytes > 0 && destination != source) {
    std::memmove(destination, source, bytes);
  }
}

// Inputs are only read, so they may overlap each other.
void requireSameOrSeparate(const Buffers& buffers, const char* role, const Buffers& outputs) {
  for (size_t index = 0; index < buffers.count(); index++) {
    for (size_t output = 0; output < outputs.count(); output++) {
      const auto one = reinterpret_cast<uintptr_t>(buffers[index]);
      const auto other = reinterpret_cast<uintptr_t>(outputs[output]);
      if (one != other && std::max(one, other) - std::min(one, other) < outputs.bytes()) {
        throwBadArgument(gloo::MakeString("A reduction's ", role, " ", index, " and output ",
                                          output,
                                          " overlap in part, but must be the same or separate."));
      }
    }
  }
}

}  // namespace

void requireMemory(const Buffers& buffers) {
  for (size_t index = 0; index < buffers.count() && buffers.bytes() > 0; index++) {
    if (buffers[index] == nullptr) {
      throwBadArgument(gloo::MakeString("A collective's local buffer ", index,
                                        " is null, but must hold ", buffers.bytes(), " bytes."));
    }
  }
}

std::vector<const void*> addressesOf(const Buffers& buffers) {
  requireMemory(buffers);
  std::vector<const void*> addresses(buffers.count());
  for (size_t index = 0; index < buffers.count(); index++) {
    addresses[index] = buffers[index];
  }
  return addresses;
}

void pack(const Buffers& buffers, void* destination) {
  requireMemory(buffers);
  for (size_t index = 0; index < buffers.count(); index++) {
    move(static_cast<char*>(destination) + index * buffers.bytes(), buffers[index],
         buffers.bytes());
  }
}

void reduceLocally(gloo::Call& call, const Buffers& inputs, const Buffers& outputs) {
  requireSameOrSeparate(outputs, "output", outputs);
  requireSameOrSeparate(inputs, "input", outputs);
  if (inputs.count() == 1 || inputs.bytes() == 0) {
    return;
  }
  if (call.op == gloo::Op::Custom && (call.function == nullptr || !*call.function)) {
    throwBadArgument("A reduction of several local buffers has no reduce function.");
  }
  std::vector<FoldSource> sources(inputs.count());
  for (size_t index = 0; index < inputs.count(); index++) {
    sources[index].data = static_cast<const char*>(inputs[index]);
  }
  HostCombiner combiner;
  combiner.prepare({call.type, call.op}, call.elementSize);
  combiner.setFunction(call.function);
  combiner.combine(DefaultFloatingPointMode(), {static_cast<char*>(call.output)}, sources,
                   inputs.bytes() / call.elementSize);
  call.input = call.output;
}

void copyToAll(const void* source, size_t bytes, const Buffers& outputs) {
  // Backwards, since a source that lies within the first buffer is overwritten by the move there.
  for (size_t index = outputs.count(); index-- > 0;) {
    move(outputs[index], source, bytes);
  }
}

void allreduceSeveral(gloo::Context& context, gloo::Call call, const Buffers& inputs,
                      const Buffers& outputs) {
  requireMemory(inputs);
  requireMemory(outputs);
  reduceLocally(call, inputs, outputs);
  context.run(call);
  copyToAll(call.output, outputs.bytes(), outputs);
}

}  // namespace regloo
