#pragma once

#include <pybind11/functional.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <chrono>
#include <memory>
#include <vector>

namespace py = pybind11;

// Threads of the library take the GIL under its locks. So no call into the library keeps the GIL.
namespace regloo::python {

/// Releases the GIL for a while.
class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  friend class Held;

  WithoutGil* outer_;
  std::vector<PyObject*> dropped_;
  PyThreadState* state_;
};

/// A reference that any thread may copy and drop, with or without the GIL.
class Held {
 public:
  Held() = default;
  explicit Held(py::object object) : object_(object.release().ptr(), &drop) {}

  explicit operator bool() const { return object_ != nullptr; }
  py::handle get() const { return object_.get(); }
  /// Calls it, with the GIL. Throws PythonError.
  void operator()() const;

 private:
  static void drop(PyObject* object) noexcept;

  std::shared_ptr<PyObject> object_;
};

/// An exception of Python's. Unlike pybind11's, it can be raised again and again.
class PythonError : public std::runtime_error {
 public:
  explicit PythonError(const py::error_already_set& error);
  void raise() const;

 private:
  Held value_;
};

/// Runs Python code from a thread that may not have the GIL. Throws PythonError.
template <typename Action>
auto withGil(Action action) {
  const py::gil_scoped_acquire gil;
  try {
    return action();
  } catch (const py::error_already_set& error) {
    throw PythonError(error);
  }
}

/// Runs Python's pending signal handlers, and throws what they raise, such as KeyboardInterrupt.
void checkSignals();

/// Calls `waitFor` with short times until it succeeds, and obeys Ctrl-C between them. Returns false
/// once `patience` has run out, which a negative one never does.
template <typename WaitFor>
bool awaitInterruptibly(std::chrono::milliseconds patience, WaitFor waitFor) {
  constexpr std::chrono::milliseconds kInterval{100};
  const bool limited = patience.count() >= 0;
  while (!waitFor(limited ? std::min(patience, kInterval) : kInterval)) {
    if (limited && (patience -= kInterval).count() <= 0) {
      return false;
    }
    checkSignals();
  }
  return true;
}

}  // namespace regloo::python
