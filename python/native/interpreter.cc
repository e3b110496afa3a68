#include "python/native/interpreter.h"

#include <sys/syscall.h>
#include <unistd.h>

namespace regloo::python {
namespace {

thread_local WithoutGil* innermost = nullptr;

// Error texts quote host names and paths, which need not be UTF-8.
std::string describe(const py::handle& error) {
  return py::bytes(py::str(error).attr("encode")("utf-8", "replace"));
}

}  // namespace

WithoutGil::WithoutGil() : outer_(std::exchange(innermost, this)), state_(PyEval_SaveThread()) {}

WithoutGil::~WithoutGil() {
  innermost = outer_;
  PyEval_RestoreThread(state_);
  for (PyObject* const object : dropped_) {
    Py_DECREF(object);
  }
}

void Held::drop(PyObject* object) noexcept {
  if (Py_IsInitialized() == 0) {
    return;  // A thread that asks for the GIL now would be ended.
  }
  if (innermost != nullptr && PyGILState_Check() == 0) {
    innermost->dropped_.push_back(object);
    return;
  }
  const PyGILState_STATE state = PyGILState_Ensure();
  Py_DECREF(object);
  PyGILState_Release(state);
}

void Held::operator()() const {
  withGil([this] { get()(); });
}

PythonError::PythonError(const py::error_already_set& error)
    : runtime_error(describe(error.value())), value_(error.value()) {}

void PythonError::raise() const {
  PyErr_SetObject(py::type::handle_of(value_.get()).ptr(), value_.get().ptr());
}

void checkSignals() {
  // Only the main thread has handlers.
  if (Py_IsInitialized() != 0 && ::syscall(SYS_gettid) == ::getpid()) {
    withGil([] {
      if (PyErr_CheckSignals() != 0) {
        throw py::error_already_set();
      }
    });
  }
}

}  // namespace regloo::python
