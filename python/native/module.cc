#include "python/core/completer.h"
#include "python/native/errors.h"
#include "python/native/parts.h"

PYBIND11_MODULE(_core, module) {
  using namespace regloo::python;
  // NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11's signature
  py::register_local_exception_translator([](std::exception_ptr error) { raiseInPython(error); });
  defineContexts(module);
  defineCalls(module);
  defineMemory(module);
  defineOperations(module);
  defineMeeting(module);
  module.def("stop_callbacks", &completer::stop, py::call_guard<WithoutGil>());
}
