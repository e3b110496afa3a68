#include "python/native/errors.h"

#include <cstring>

#include "gloo/gloo.h"

namespace regloo::python {
namespace {

py::str textOf(const std::exception& error) {
  return py::reinterpret_steal<py::str>(PyUnicode_DecodeUTF8(
      error.what(), static_cast<Py_ssize_t>(std::strlen(error.what())), "replace"));
}

void raiseFailure(const std::exception& error, gloo::ErrorCode code,
                  const std::vector<int>& ranks) {
  const py::object type = py::module_::import("regloo._errors").attr("Error");
  PyErr_SetObject(type.ptr(), type(textOf(error), static_cast<int>(code), ranks).ptr());
}

}  // namespace

void raiseInPython(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const PythonError& original) {
    original.raise();
  } catch (const gloo::EnforceNotMet& refusal) {
    PyErr_SetObject(PyExc_ValueError, textOf(refusal).ptr());
  } catch (const gloo::IoException& failure) {
    raiseFailure(failure, failure.code(), failure.ranks());
  } catch (const gloo::Exception& failure) {
    raiseFailure(failure, gloo::ErrorCode::Other, {});
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  }
}

py::object toPython(const std::exception_ptr& error) {
  if (!error) {
    return py::none();
  }
  try {
    raiseInPython(error);
  } catch (py::error_already_set& raised) {
    return raised.value();
  } catch (const py::builtin_exception& other) {
    other.set_error();
  } catch (const std::exception& other) {
    PyErr_SetObject(PyExc_RuntimeError, textOf(other).ptr());
  }
  return py::error_already_set().value();
}

}  // namespace regloo::python
