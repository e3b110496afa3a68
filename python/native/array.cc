#include "python/native/array.h"

#include "python/native/dlpack.h"

namespace regloo::python {
namespace {

using gloo::DataType;

DataType floatType(size_t bytes) {
  return bytes == 2   ? DataType::Float16
         : bytes == 4 ? DataType::Float32
         : bytes == 8 ? DataType::Float64
                      : DataType::Opaque;
}

// A letter of the struct module.
DataType typeOfLetter(char letter, size_t bytes) {
  const auto among = [&](std::string_view letters) {
    return letters.find(letter) != std::string_view::npos;
  };
  return among("fde")      ? floatType(bytes)
         : among("bhilqn") ? gloo::detail::integerType(bytes, true)
         : among("BHILQN") ? gloo::detail::integerType(bytes, false)
         : letter == '?'   ? DataType::Bool
                           : DataType::Opaque;
}

// The names of fields stand between colons.
bool holdsObjects(std::string_view format) {
  bool inName = false;
  return std::ranges::any_of(format, [&](char letter) {
    inName ^= letter == ':';
    return !inName && letter == 'O';
  });
}

DataType typeOfCode(dlpack::Code code, size_t bytes) {
  switch (code) {
    case dlpack::kInt:
    case dlpack::kUInt: return gloo::detail::integerType(bytes, code == dlpack::kInt);
    case dlpack::kFloat:
    case dlpack::kComplex: return floatType(bytes);
    case dlpack::kBfloat: return DataType::BFloat16;
    case dlpack::kBool: return DataType::Bool;
  }
  return DataType::Opaque;
}

[[noreturn]] void refuseReadOnly() {
  throw Refusal{PyExc_ValueError, "it writes to an array that is read-only. Pass a copy"};
}

[[noreturn]] void refuseExport(py::handle object, const py::error_already_set& error) {
  throw Refusal{PyExc_TypeError, gloo::MakeString("a ", Py_TYPE(object.ptr())->tp_name,
                                                  " did not hand over its memory (",
                                                  std::string(py::str(error.value())), ")")};
}

py::object exportCapsule(py::handle object, const py::object& stream) {
  const py::object method = object.attr("__dlpack__");
  try {
    return method(py::arg("stream") = stream, py::arg("max_version") = py::make_tuple(1, 0));
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_TypeError)) {
      throw;
    }
  }
  return method(py::arg("stream") = stream);  // As DLPack prescribes for its older producers.
}

}  // namespace

Array::Array(py::handle object, bool written, gloo::DeviceStream stream) try {
  // CuPy's arrays claim to have buffers, but those are only for managed memory.
  if (PyObject_CheckBuffer(object.ptr()) != 0 &&
      PyObject_GetBuffer(object.ptr(), &view_, PyBUF_RECORDS_RO) == 0) {
    readBuffer(written);
    return;
  }
  std::optional<py::error_already_set> refused;
  if (PyErr_Occurred() != nullptr) {
    refused.emplace();
  }
  if (py::hasattr(object, "__dlpack__")) {
    readDlpack(object, written, stream);
  } else if (refused) {
    refuseExport(object, *refused);
  } else {
    throw Refusal{
        PyExc_TypeError,
        gloo::MakeString("it got a ", Py_TYPE(object.ptr())->tp_name,
                         ", but takes a NumPy array, or anything else with DLPack or the buffer "
                         "protocol. For other values there are methods such as allgather_object")};
  }
} catch (const py::error_already_set& error) {
  refuseExport(object, error);
}

void Array::readBuffer(bool written) {
  if (written && view_.readonly != 0) {
    refuseReadOnly();
  }
  data_ = view_.buf;
  itemSize_ = std::max<Py_ssize_t>(view_.itemsize, 1);
  std::string_view format = view_.format != nullptr ? view_.format : "B";
  if (format.starts_with('@') || format.starts_with('=') || format.starts_with('<')) {
    format.remove_prefix(1);
  }
  if (format.size() == 1 || (format.size() == 2 && format[0] == 'Z')) {
    scalars_ = format.size();
    type_ = typeOfLetter(format.back(), scalarSize());
  }
  if (type_ == DataType::Opaque && holdsObjects(format)) {
    throw Refusal{
        PyExc_TypeError,
        "its array holds Python objects. For those there are methods such as allgather_object"};
  }
  if (format.starts_with('>') || format.starts_with('!')) {
    throw Refusal{PyExc_TypeError, "its array is big-endian. Convert it with astype"};
  }
  elements_ = view_.len / itemSize_;
  if (view_.len > 0 && view_.strides != nullptr) {
    setLayout(view_.ndim, view_.shape, view_.strides, 1, written);
  }
}

void Array::readDlpack(py::handle object, bool written, gloo::DeviceStream stream) {
  // Torch would export the values without their sign.
  if (py::hasattr(object, "is_neg") && py::bool_(object.attr("is_neg")())) {
    throw Refusal{PyExc_ValueError, "its tensor is a negated view. Pass its resolve_neg()"};
  }
  const auto device = py::int_(object.attr("__dlpack_device__")()[py::int_(0)]).cast<int>();
  py::object consumer = py::none();
  if (device == dlpack::kCuda || device == dlpack::kCudaManaged) {
    stream_ = stream.isCuda() ? stream : gloo::DeviceStream(nullptr);
    // The producer makes this stream follow its own. To it, the default stream is 1.
    consumer = py::int_(std::max<uintptr_t>(reinterpret_cast<uintptr_t>(stream_.get()), 1));
  } else if (device != dlpack::kCpu && device != dlpack::kCudaHost) {
    throw Refusal{PyExc_TypeError,
                  gloo::MakeString("its array is on a device of DLPack's type ", device,
                                   ", but must be on the host or a CUDA GPU")};
  }
  // The capsule is not consumed, and so frees the tensor itself.
  capsule_ = exportCapsule(object, consumer);
  const dlpack::Tensor* tensor = nullptr;
  if (PyCapsule_IsValid(capsule_.ptr(), "dltensor_versioned") != 0) {
    const auto& versioned = *static_cast<dlpack::Versioned*>(
        PyCapsule_GetPointer(capsule_.ptr(), "dltensor_versioned"));
    if (written &&
        (versioned.flags & (dlpack::Versioned::kReadOnly | dlpack::Versioned::kCopied)) != 0) {
      refuseReadOnly();
    }
    tensor = &versioned.tensor;
  } else if (tensor =
                 static_cast<dlpack::Tensor*>(PyCapsule_GetPointer(capsule_.ptr(), "dltensor"));
             tensor == nullptr) {
    throw py::error_already_set();
  }
  if (tensor->bits * tensor->lanes % 8 != 0) {
    throw Refusal{PyExc_TypeError, "its array's elements are not whole bytes. View it as uint8"};
  }
  data_ = static_cast<char*>(tensor->data) + tensor->byteOffset;
  itemSize_ = tensor->bits * tensor->lanes / 8;
  scalars_ = tensor->code == dlpack::kComplex ? 2 : 1;
  type_ = tensor->lanes == 1 ? typeOfCode(tensor->code, scalarSize()) : DataType::Opaque;
  for (int dimension = 0; dimension < tensor->dimensions; dimension++) {
    elements_ *= tensor->shape[dimension];
  }
  if (elements_ > 0 && tensor->strides != nullptr) {
    setLayout(tensor->dimensions, tensor->shape, tensor->strides, itemSize_, written);
  }
}

template <typename Number>
void Array::setLayout(int dimensions, const Number* shape, const Number* strides, size_t strideUnit,
                      bool written) {
  const auto strideOf = [&](int dimension) {
    return static_cast<ptrdiff_t>(strides[dimension] * strideUnit);
  };
  bool oneRun = true;
  auto run = static_cast<ptrdiff_t>(itemSize_);
  for (int dimension = dimensions - 1; dimension >= 0; run *= shape[dimension--]) {
    oneRun = oneRun && (shape[dimension] == 1 || strideOf(dimension) == run);
  }
  for (int dimension = 0; !oneRun && dimension < dimensions; dimension++) {
    if (written && shape[dimension] > 1 && strides[dimension] == 0) {
      throw Refusal{PyExc_ValueError,
                    "it writes to an array whose elements share their memory. Pass a copy"};
    }
    dimensions_.push_back({static_cast<size_t>(shape[dimension]), strideOf(dimension)});
  }
}

void* Array::open(bool needed) {
  if (dimensions_.empty()) {
    return data_;
  }
  copy_.emplace(data_, itemSize_, dimensions_, stream_);
  if (needed) {
    copy_->load();
  }
  return copy_->data();
}

void Array::close() const {
  if (copy_) {
    copy_->store();
  }
}

}  // namespace regloo::python
