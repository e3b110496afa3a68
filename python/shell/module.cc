// What regloo/_torch/shell.py describes, for the torch release that REGLOO_SHELL is named after.

#include "python/shell/backend.h"

#define REGLOO_MODULE(name, variable) PYBIND11_MODULE(name, variable)

REGLOO_MODULE(REGLOO_SHELL, module) {
  using namespace regloo::shell;
  const py::call_guard<py::gil_scoped_release> unlocked;

  py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module, "Backend")
      .def(py::init([](const py::object& group) { return c10::make_intrusive<Backend>(group); }))
      .def_property_readonly("group", &Backend::group)
      .def_property_readonly("options", &Backend::getBackendOptions)
      .def("_set_default_timeout", &Backend::setTimeout, py::arg("timeout"), unlocked)
      // Called on the ranks that are not in a new group, which have no part in making it.
      .def("perform_nocolor_split", [](const Backend& /*self*/, const py::object& /*device*/) {});

  py::class_<Options, c10d::Backend::Options, c10::intrusive_ptr<Options>>(module, "Options")
      .def(py::init([](bool queued) {
             return c10::make_intrusive<Options>("regloo", kBackendDefaultTimeout, queued);
           }),
           py::kw_only(), py::arg("queued") = false)
      .def_readwrite("queued", &Options::queued)
      .def("__deepcopy__", [](const Options& self, const py::object& /*memo*/) {
        return c10::make_intrusive<Options>(self.backend, self.timeout, self.queued);
      });

  // Whatever returns one of torch's Work objects to Python finds this class from its dynamic type.
  py::class_<Work, c10d::Work, c10::intrusive_ptr<Work>>(module, "Work")
      .def("get_future", [](const Work& self) { return self.job().invoke("get_future"); });

  module.def("succeed", [](const py::object& future, const std::variant<Tensors, int64_t>& value) {
    const FuturePointer inner = inside(future);
    const py::gil_scoped_release completing;
    std::visit([&](const auto& alternative) { inner->markCompleted(alternative); }, value);
  });
  module.def("fail", [](const py::object& future, const py::object& error) {
    const FuturePointer inner = inside(future);
    const std::exception_ptr cause = toTorchError(error);
    const py::gil_scoped_release completing;
    inner->setError(cause);
  });
}
