#include "python/backend/future.h"

#include <torch/csrc/jit/python/pybind_utils.h>

#include "python/backend/interpreter.h"

namespace regloo::pytorch::futures {
namespace {

using Wrapper = torch::jit::PythonFutureWrapper;

constexpr const char* kGroupAttribute = "_group";

py::handle futureClass;  // The module owns it.

const FuturePointer& inside(const py::object& future) {
  return future.cast<Wrapper&>().fut;
}

py::object wrap(FuturePointer future, const py::object& group) {
  py::object wrapped = futureClass(/*devices=*/py::list());
  wrapped.cast<Wrapper&>().fut = std::move(future);
  wrapped.attr(kGroupAttribute) = group;
  return wrapped;
}

py::object attach(const char* method, const py::object& self, const py::function& callback) {
  const py::object inherited = py::type::of<Wrapper>().attr(method);
  const FuturePointer& future = inside(self);
  if (future->completed()) {
    return inherited(self, callback);  // It runs now, and so its calls are in order.
  }
  // The callback goes on another future, which the queue completes. Torch so still chooses its
  // streams, and passes on its result or its exception.
  const FuturePointer turn = future->createInstance(c10::NoneType::get());
  py::object result =
      inherited(std::make_shared<Wrapper>(turn),
                py::cpp_function([self = self, callback = callback](py::handle /*turn*/) {
                  inside(self)->wait();  // For the current streams.
                  return callback(self);
                }));
  StartQueue& queue = self.attr(kGroupAttribute).cast<Group&>().queue();
  const WithoutGil unlocked;
  const auto trigger = queue.defer([turn] {
    c10::OptionalDeviceGuard onOwnDevice;
    if (!turn->devices().empty()) {
      onOwnDevice.reset_device(turn->devices().front());
    }
    turn->markCompleted();
  });
  future->addCallback([trigger](c10::ivalue::Future& /*done*/) { trigger(); },
                      /*uses_future=*/false);
  return result;
}

bool calledByQuantizationHook() {
  PyObject* const globals = PyEval_GetGlobals();
  PyObject* const name = globals != nullptr ? PyDict_GetItemString(globals, "__name__") : nullptr;
  return name != nullptr && PyUnicode_Check(name) &&
         PyUnicode_CompareWithASCIIString(
             name, "torch.distributed.algorithms.ddp_comm_hooks.quantization_hooks") == 0;
}

// Those hooks' callbacks read tensors of another stream that only their closures keep. The
// allocator would reuse that memory while their kernels are still queued.
py::function awaitingItsKernels(const py::function& callback) {
  return py::cpp_function([callback = callback](const py::object& future) {
    py::object result = callback(future);
    const std::vector<c10::Device> devices = inside(future)->devices();
    for (const c10::Device device : devices) {
      const WithoutGil unlocked;
      c10::impl::VirtualGuardImpl(device.type()).getStream(device).synchronize();
    }
    return result;
  });
}

py::object then(const py::object& self, const py::function& callback) {
  const py::function safe = calledByQuantizationHook() ? awaitingItsKernels(callback) : callback;
  return wrap(inside(attach("then", self, safe)), self.attr(kGroupAttribute));
}

void addDoneCallback(const py::object& self, const py::function& callback) {
  attach("add_done_callback", self, callback);
}

// The future of all_gather has a tensor for each rank, as under gloo. Torch's quantization hooks
// alone need what it has under NCCL, which is those tensors stacked into one.
py::list stackOutputs(const py::object& future) {
  py::list stacked;
  stacked.append(py::module_::import("torch").attr("stack")(future.attr("value")()));
  return stacked;
}

}  // namespace

// It is a class of Python's, as pybind11 cannot bind one that derives from `Wrapper` in C++.
void define(py::module_& module) {
  const py::class_<Group, std::shared_ptr<Group>> group(module, "Group");
  const py::type base = py::type::of<Wrapper>();
  const py::object derived = py::type::of(base)(
      "Future", py::make_tuple(base), py::dict(py::arg("__module__") = module.attr("__name__")));
  derived.attr("then") = py::cpp_function(&then, py::is_method(derived), py::arg("callback"));
  derived.attr("add_done_callback") =
      py::cpp_function(&addDoneCallback, py::is_method(derived), py::arg("callback"));
  module.attr("Future") = derived;
  futureClass = derived;
}

py::object of(Job& job) {
  FuturePointer future = [&] {
    const WithoutGil unlocked;
    return job.future();
  }();
  if (!job.finishesInOrder()) {
    return py::cast(std::make_shared<Wrapper>(std::move(future)));
  }
  py::object wrapped = wrap(std::move(future), py::cast(job.group().shared_from_this()));
  const auto handle = wrapped.cast<std::shared_ptr<Wrapper>>();
  {
    const WithoutGil unlocked;
    job.reservePlace(handle);
  }
  const bool stacks = std::string_view(job.name()) == "all_gather" && calledByQuantizationHook();
  return stacks ? then(wrapped, py::cpp_function(&stackOutputs)) : wrapped;
}

}  // namespace regloo::pytorch::futures
