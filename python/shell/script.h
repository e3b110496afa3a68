#pragma once

#include <pybind11/chrono.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

// The shell makes an object of regloo._torch a class of one torch release. It has no logic of its
// own: regloo/_torch/subclass.py does the same without a compiler, for releases that allow it.
namespace regloo::shell {

/// A Python object that threads without the GIL may call and drop.
class Script {
 public:
  explicit Script(py::object object) : object_(std::move(object)) {}
  Script(const Script&) = delete;
  Script& operator=(const Script&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): pybind11 has been set up long before
  ~Script() {
    if (isRunning()) {
      const py::gil_scoped_acquire gil;
      object_ = py::object();
    }
    object_.release();
  }

  /// Once it is not, a thread that asks for the GIL is ended.
  static bool isRunning() { return Py_IsInitialized() != 0; }

  /// These two need the GIL.
  const py::object& object() const { return object_; }
  template <typename... Arguments>
  py::object invoke(const char* method, const Arguments&... arguments) const {
    return object_.attr(method)(arguments...);
  }

  template <typename Result = void, typename... Arguments>
  Result call(const char* method, const Arguments&... arguments) const {
    const py::gil_scoped_acquire gil;
    return invoke(method, arguments...).template cast<Result>();
  }

 private:
  py::object object_;
};

}  // namespace regloo::shell
