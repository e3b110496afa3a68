#include "gloo/options.h"

#include "common/deadline.h"
#include "common/errors.h"
#include "gloo/common/utils.h"
#include "gloo/short_names.h"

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

void Options::setPositiveTimeout(std::chrono::milliseconds timeout) {
  if (timeout.count() <= 0) {
    reject(MakeString("the timeout is ", timeout.count(), " ms, but must be positive"));
  }
  call_.timeout = timeout;
}

bool Options::isRoot() const {
  if (call_.root < 0 || call_.root >= context().size) {
    reject(MakeString("root is ", call_.root, ", but must be from 0 to ", context().size - 1,
                      ". Call setRoot"));
  }
  return call_.root == context().rank;
}

size_t Options::elements(const Buffers& side) const {
  if (side.empty()) {
    reject(&side == &inputs_ ? "it has no input. Call setInput"
                             : "it has no output. Call setOutput");
  }
  if (side.bytes() % call_.elementSize != 0) {
    reject(MakeString("a buffer of ", side.bytes(), " bytes does not hold whole elements of ",
                      call_.elementSize));
  }
  return side.bytes() / call_.elementSize;
}

void Options::requireElements(const Buffers& side, size_t expected, const char* rule) const {
  if (elements(side) != expected) {
    reject(MakeString(&side == &inputs_ ? "the input" : "the output", " has ", elements(side),
                      " elements, but must have ", expected, ", ", rule));
  }
}

void Options::reject(const std::string& problem) const {
  const std::string where =
      context_ ? MakeString(" on rank ", context_->rank, " (", getHostname(), ")") : "";
  regloo::throwBadArgument(MakeString(toString(call_.collective), where, ": ", problem, "."));
}

Call Options::callOf(size_t count) const {
  Call call = call_;
  call.input = inputs_[0];
  call.output = outputs_[0];
  call.count = count;
  return call;
}

Call ReducingOptions::reducingCall() const {
  Call call = callOf(elements(outputs_));
  if (inputs_.empty()) {
    call.input = call.output;
  } else if (inputs_.bytes() != outputs_.bytes()) {
    requireElements(inputs_, call.count, "as many as the output");
  }
  applyReduction_(reduction_, call);
  return call;
}

void UnevenOptions::requireElementSize(const Buffers& otherSide, size_t elementSize) const {
  if (!otherSide.empty() && elementSize != call_.elementSize) {
    reject(MakeString("the input and the output have elements of different sizes, ",
                      call_.elementSize, " and ", elementSize, " bytes"));
  }
}

void UnevenOptions::requireOneForEachRank(const std::vector<size_t>& counts) const {
  if (std::ssize(counts) != context().size) {
    reject(MakeString("it was given ", counts.size(), " counts, but needs one for each of ",
                      context().size, " ranks"));
  }
}

size_t UnevenOptions::total(const std::vector<size_t>& counts) const {
  requireOneForEachRank(counts);
  size_t sum = 0;
  for (const size_t count : counts) {
    if (__builtin_add_overflow(sum, count, &sum)) {
      reject("the counts add up to more than memory can hold. One may be negative");
    }
  }
  return sum;
}

void UnevenOptions::requireRoom(const Buffers& side, const std::vector<size_t>& counts) const {
  const size_t room = elements(side);
  if (room < total(counts)) {
    requireElements(side, total(counts), "the sum of its counts");
  }
}

}  // namespace detail
GLOO_NAMESPACE_END
