#include "gloo/options.h"

#include "common/deadline.h"
#include "common/errors.h"
#include "gloo/common/utils.h"

GLOO_NAMESPACE_BEGIN
namespace detail {

void Buffers::set(Unbound buffer) {
  std::vector<Unbound> one;
  one.push_back(std::move(buffer));
  set(std::move(one));
}

void Buffers::set(std::vector<Unbound> buffers) {
  std::vector<char*> pointers;
  for (const Unbound& buffer : buffers) {
    if (!buffer || buffer->size != buffers.front()->size) {
      regloo::throwBadArgument("The buffers of a collective must not be null or differ in size.");
    }
    pointers.push_back(static_cast<char*>(buffer->ptr));
  }
  set(pointers.data(), pointers.size(), buffers.empty() ? 0 : buffers.front()->size);
  owned_ = std::move(buffers);
}

void Buffers::rejectCount(size_t elements) {
  regloo::throwBadArgument(MakeString("A buffer of ", elements,
                                      " elements is more than memory can hold. Was it negative?"));
}

void Options::setTimeout(std::chrono::milliseconds timeout) {
  regloo::checkTimeout(timeout);
  call_.timeout = timeout;
}

size_t Options::elements(const Buffers& side) const {
  if (side.bytes() % call_.elementSize != 0) {
    reject(MakeString("a buffer of ", side.bytes(), " bytes does not hold whole elements of ",
                      call_.elementSize));
  }
  return side.bytes() / call_.elementSize;
}

void Options::reject(const std::string& problem) const {
  const std::string where =
      context_ ? MakeString(" on rank ", context_->rank, " (", getHostname(), ")") : "";
  regloo::throwBadArgument(MakeString(toString(call_.collective), where, ": ", problem, "."));
}

Call ReducingOptions::reducingCall(const void* input) const {
  if (outputs_.empty()) {
    reject("it has no output. Call setOutput");
  }
  if (!inputs_.empty() && inputs_.bytes() != outputs_.bytes()) {
    reject(MakeString("the input has ", inputs_.bytes(), " bytes and the output ", outputs_.bytes(),
                      ", but they must be the same size"));
  }
  Call call = call_;
  call.input = input;
  call.output = outputs_[0];
  call.count = elements(outputs_);
  applyReduction_(reduction_, call);
  return call;
}

}  // namespace detail
GLOO_NAMESPACE_END
