#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

namespace regloo::pytorch {

/// Releases the GIL for a while, if this thread has it. A thread that finishes a job may need the
/// GIL, so whoever could wait for that thread must not keep it.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    if (state_ != nullptr) {
      PyEval_RestoreThread(state_);
    }
  }

 private:
  PyThreadState* state_ = Py_IsInitialized() && PyGILState_Check() ? PyEval_SaveThread() : nullptr;
};

/// Runs Python's pending signal handlers, and throws what they raise, such as KeyboardInterrupt.
inline void checkSignals() {
  if (Py_IsInitialized() && ::gettid() == ::getpid()) {  // Only the main thread has handlers.
    const pybind11::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) {
      throw pybind11::error_already_set();
    }
  }
}

}  // namespace regloo::pytorch
