// Making and ending contexts.

#include <future>

#include "python/native/parts.h"

namespace regloo::python {
namespace {

using std::chrono::milliseconds;

/// For calls that have no asynchronous form. After Ctrl-C the call goes on unattended, and its
/// result is dropped.
template <typename Make>
ContextPointer interruptibly(Make make) {
  const WithoutGil unlocked;
  std::packaged_task<ContextPointer()> task(std::move(make));
  std::future<ContextPointer> result = task.get_future();
  std::thread(std::move(task)).detach();
  awaitInterruptibly(milliseconds(-1), [&](milliseconds patience) {
    return result.wait_for(patience) == std::future_status::ready;
  });
  return freedWithoutGil(result.get());
}

gloo::ConnectOptions optionsFrom(int rank, int size, std::string store, std::string transport,
                                 int64_t timeout, std::string runId) {
  return {rank,
          size,
          std::move(store),
          std::move(transport),
          timeout < 0 ? gloo::defaultTimeout() : milliseconds(timeout),
          std::move(runId)};
}

py::tuple statsOf(const gloo::Context& context) {
  const gloo::Stats stats = (WithoutGil(), context.stats());
  py::list calls;
  for (const auto& [name, count, bytes, waited] : stats.calls) {
    calls.append(py::make_tuple(name, count, bytes, waited.count()));
  }
  py::list peers;
  for (const auto& [rank, transport, transfers, sent, received, waited] : stats.peers) {
    peers.append(py::make_tuple(rank, transport, transfers, sent, received, waited.count()));
  }
  return py::make_tuple(calls, peers);
}

void setLogCallback(const py::object& function) {
  gloo::LogCallback callback;
  if (!function.is_none()) {
    callback = [held = Held(function)](gloo::LogLevel level, const std::string& message) {
      withGil([&] { held.get()(static_cast<int>(level), py::bytes(message)); });
    };
  }
  const WithoutGil unlocked;
  gloo::setLogCallback(std::move(callback));
}

}  // namespace

void defineContexts(py::module_& module) {
  using gloo::Context;
  const py::call_guard<WithoutGil> unlocked;
  py::class_<gloo::ConnectOptions>(module, "ConnectOptions", py::module_local())
      .def(py::init(&optionsFrom));
  py::class_<Context, ContextPointer>(module, "Context", py::module_local())
      .def_readonly("rank", &Context::rank)
      .def_readonly("size", &Context::size)
      .def_property_readonly("parent_ranks", &Context::parentRanks)
      .def("timeout", [](const Context& self) { return self.getTimeout().count(); })
      .def(
          "set_timeout",
          [](Context& self, int64_t timeout) { self.setTimeout(milliseconds(timeout)); }, unlocked)
      .def("link_to", &Context::linkTo, unlocked)
      .def("abort", &Context::abort, unlocked)
      .def("close", &Context::closeConnections, unlocked)
      .def("split", [](const ContextPointer& self, int color,
                       int key) { return interruptibly([=] { return self->split(color, key); }); })
      .def("stats", &statsOf)
      .def("grow",
           [](const ContextPointer& self, std::optional<int> newcomers) {
             return interruptibly([=] {
               const ContextPointer grown = newcomers ? self->grow(*newcomers) : self->grow();
               return grown.get() != self.get() ? grown : nullptr;
             });
           })
      .def("shrink", [](const ContextPointer& self) {
        return interruptibly([=] { return self->shrink(); });
      });
  module.def("connect", [](const gloo::ConnectOptions& options) {
    return interruptibly([=] { return gloo::connect(options); });
  });
  module.def("join", [](const gloo::ConnectOptions& options) {
    return interruptibly([=] { return gloo::join(options); });
  });
  module.def("set_log_callback", &setLogCallback);
}

}  // namespace regloo::python
