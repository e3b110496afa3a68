#pragma once

#include <optional>

#include "gloo/flat_copy.h"
#include "gloo/gloo.h"
#include "python/native/interpreter.h"

namespace regloo::python {

/// What is wrong with an argument. Whoever knows the call and the rank adds those.
struct Refusal {
  PyObject* type;
  std::string problem;
};

/// The elements of an object that has the buffer protocol or DLPack, as one run of memory in
/// row-major order. It is made and destroyed with the GIL, and used without.
class Array {
 public:
  /// Throws Refusal. Unless a `stream` is given, a GPU's default stream serves.
  Array(py::handle object, bool written, gloo::DeviceStream stream);
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;

  gloo::DataType type() const { return type_; }
  /// Complex numbers are pairs of scalars.
  size_t scalars() const { return scalars_; }
  size_t scalarSize() const { return itemSize_ / scalars_; }
  size_t elements() const { return elements_; }
  gloo::DeviceStream stream() const { return stream_; }

  /// The run, which is a copy if the array has gaps. That has its contents only if they are
  /// `needed`.
  void* open(bool needed);
  bool isCopied() const { return copy_.has_value(); }
  /// Brings the array up to date with its copy.
  void close() const;

 private:
  void readBuffer(bool written);
  void readDlpack(py::handle object, bool written, gloo::DeviceStream stream);
  template <typename Number>
  void setLayout(int dimensions, const Number* shape, const Number* strides, size_t strideUnit,
                 bool written);

  struct View : Py_buffer {
    View() : Py_buffer{} {}
    View(const View&) = delete;
    View& operator=(const View&) = delete;
    ~View() { PyBuffer_Release(this); }
  } view_;
  py::object capsule_;
  void* data_ = nullptr;
  gloo::DataType type_ = gloo::DataType::Opaque;
  size_t itemSize_ = 1;
  size_t scalars_ = 1;
  size_t elements_ = 1;
  gloo::DeviceStream stream_;
  std::vector<gloo::FlatCopy::Dimension> dimensions_;  // Empty if it is one run.
  std::optional<gloo::FlatCopy> copy_;
};

}  // namespace regloo::python
