#pragma once

#include <algorithm>
#include <cstring>

#include "c/regloo.h"
#include "common/errors.h"
#include "gloo/gloo.h"

// NOLINTBEGIN(readability-identifier-naming): the names of C.
struct regloo_context {
  std::shared_ptr<gloo::Context> context;
};
struct regloo_work {
  gloo::Work work;
};
struct regloo_buffer {
  gloo::SharedBuffer<char> memory;
};
// NOLINTEND(readability-identifier-naming)

// What every function of the C interface does with its arguments and its exceptions.
namespace regloo::c {

/// Makes the exception being handled this thread's latest failure.
regloo_status noteFailure() noexcept;

template <typename Action>
regloo_status guarded(Action action) noexcept {
  try {
    action();
    return REGLOO_OK;
  } catch (...) {
    return noteFailure();
  }
}

template <typename T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) {
    throwBadArgument(gloo::MakeString("The argument `", name, "` is null."));
  }
  return *pointer;
}

inline gloo::Context& contextOf(const regloo_context* context) {
  return *required(context, "context").context;
}

/// Throws unless a program's struct has a likely size, and sets nothing beyond the `known` bytes.
void checkStruct(const void* given, size_t size, size_t known);

/// A program's struct as this release has it. Fields that the program lacks are zero.
template <typename Options>
Options complete(const Options* given) {
  Options options{};
  if (given != nullptr) {
    checkStruct(given, given->struct_size, sizeof options);
    std::memcpy(&options, given, std::min(given->struct_size, sizeof options));
  }
  return options;
}

std::chrono::milliseconds timeoutOf(int64_t milliseconds, std::chrono::milliseconds otherwise);
gloo::DeviceStream streamOf(const regloo_options& options);

/// One of the library's enumerations, whose values are those of the C interface.
template <typename Enum>
Enum toEnum(int32_t value, int32_t first, Enum last, const char* name) {
  if (value < first || value > static_cast<int32_t>(last)) {
    throwBadArgument(
        gloo::MakeString("The ", name, " is ", value, ", which regloo.h does not define."));
  }
  return static_cast<Enum>(value);
}

}  // namespace regloo::c
