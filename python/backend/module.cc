// The extension module regloo._backend, whose types are in regloo/_backend.pyi.

#include <pybind11/chrono.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include "python/backend/backend.h"
#include "python/backend/future.h"
#include "python/backend/work.h"
#include "python/core/completer.h"

PYBIND11_MODULE(_backend, module) {
  using regloo::pytorch::Backend;
  using regloo::pytorch::Members;
  using regloo::pytorch::Work;
  using Options = Backend::Options;

  py::enum_<gloo::Compression>(module, "Compression", py::module_local())
      .value("bfloat16", gloo::Compression::BFloat16)
      .value("int8", gloo::Compression::Int8);

  py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>> backend(module,
                                                                          "ProcessGroupRegloo");
  backend
      .def(py::init([](const Backend::StorePointer& store, int rank, int size,
                       std::chrono::milliseconds timeout, const std::optional<Members>& ranks,
                       bool queued) {
             return c10::make_intrusive<Backend>(
                 store, rank, size, timeout,
                 Backend::Origin{ranks.value_or(Members()), ranks.has_value()}, queued);
           }),
           py::arg("store"), py::arg("rank"), py::arg("size"), py::arg("timeout"),
           py::arg("global_ranks") = py::none(), py::arg("queued") = false)
      .def("link_to", &Backend::linkTo, py::arg("rank"))
      .def("zeros", &Backend::zeros, py::arg("size"), py::arg("dtype"), py::arg("device"))
      .def("allreduce_compressed", &Backend::allreduceCompressed, py::arg("tensor"),
           py::arg("residual"), py::arg("compression"))
      .def_property_readonly("options", &Backend::getBackendOptions)
      // Called on the ranks that are not in a new group, which have no part in making it.
      .def("perform_nocolor_split", [](const Backend& /*self*/, const py::object& /*device*/) {});

  py::class_<Options, c10d::Backend::Options, c10::intrusive_ptr<Options>>(backend, "Options")
      .def(py::init([](bool queued) {
             return c10::make_intrusive<Options>(kBackendDefaultTimeout, queued);
           }),
           py::kw_only(), py::arg("queued") = false)
      .def_readwrite("queued", &Options::queued)
      .def("__deepcopy__", [](const Options& self, const py::object& /*memo*/) {
        return c10::make_intrusive<Options>(self.timeout, self.queued);
      });

  // Whatever returns one of torch's Work objects to Python finds this class from its dynamic type.
  py::class_<Work, c10d::Work, c10::intrusive_ptr<Work>>(module, "Work")
      .def("get_future", [](const Work& self) { return regloo::pytorch::futures::of(self.job()); });
  regloo::pytorch::futures::define(module);

  module.def("stop_callbacks", &regloo::pytorch::completer::stop,
             py::call_guard<py::gil_scoped_release>());
}
