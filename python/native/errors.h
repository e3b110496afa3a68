#pragma once

#include "python/native/interpreter.h"

namespace regloo::python {

/// Sets Python's exception for one of C++: ValueError for a bad argument, and regloo.Error for a
/// failure. Throws any other again.
void raiseInPython(const std::exception_ptr& error);

/// The same as an object, or None for null.
py::object toPython(const std::exception_ptr& error);

}  // namespace regloo::python
