#pragma once

#include "gloo/gloo.h"
#include "python/native/interpreter.h"

// The parts of the module regloo._core, whose types are in regloo/_core.pyi.
namespace regloo::python {

using ContextPointer = std::shared_ptr<gloo::Context>;

/// None for the host, or the handle of a CUDA stream and whether calls are queued on it.
using Stream = std::optional<std::pair<uintptr_t, bool>>;

template <typename T = void>
T* pointerAt(uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

inline gloo::DeviceStream toStream(const Stream& stream) {
  if (!stream) {
    return {};
  }
  const gloo::DeviceStream plain = pointerAt<CUstream_st>(stream->first);
  return stream->second ? gloo::queued(plain) : plain;
}

/// Closing a context waits for its sends, and so must not keep the GIL.
template <typename T>
std::shared_ptr<T> freedWithoutGil(std::shared_ptr<T> object) {
  T* const pointer = object.get();
  if (pointer == nullptr) {
    return nullptr;
  }
  return {pointer, [object = std::move(object)](T* /*pointer*/) mutable {
            std::optional<WithoutGil> unlocked;
            if (Py_IsInitialized() != 0 && PyGILState_Check() != 0) {
              unlocked.emplace();
            }
            object.reset();
          }};
}

void defineContexts(py::module_& module);
void defineCalls(py::module_& module);
void defineMemory(py::module_& module);
void defineMeeting(py::module_& module);
void defineOperations(py::module_& module);

}  // namespace regloo::python
