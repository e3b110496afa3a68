// The collectives and messages of regloo.World.

#include <numeric>

#include "gloo/common/utils.h"
#include "python/native/errors.h"
#include "python/native/parts.h"
#include "python/native/pending.h"

namespace regloo::python {
namespace {

using enum gloo::CollectiveKind;
using Counts = std::vector<size_t>;

/// The stream, the tag, the timeout in milliseconds or -1, the compression and the algorithm.
using Settings = std::tuple<Stream, uint64_t, int64_t, int, std::string>;

template <typename... Parts>
void require(bool condition, const Parts&... problem) {
  if (!condition) [[unlikely]] {
    throw Refusal{PyExc_ValueError, gloo::MakeString(problem...)};
  }
}

[[noreturn]] void reject(const Refusal& refusal, const char* call, int rank) {
  PyErr_SetString(refusal.type, gloo::MakeString(call, " on rank ", rank, " (", gloo::getHostname(),
                                                 "): ", refusal.problem, ".")
                                    .c_str());
  throw py::error_already_set();
}

const Array& anyArrayOf(const Transfer& transfer) {
  require(transfer.input || transfer.output, "it got None in place of its array");
  return transfer.input ? *transfer.input : *transfer.output;
}

void takeArrays(Transfer& transfer, py::handle input, py::handle output,
                gloo::DeviceStream stream) {
  if (!output.is_none()) {
    transfer.output.emplace(output, /*written=*/true, stream);
  }
  if (!input.is_none() && !input.is(output)) {
    transfer.input.emplace(input, /*written=*/false, stream);
  }
  const Array& any = anyArrayOf(transfer);
  require(any.stream().isCuda() || !stream.isCuda(),
          "it got a stream, but its array is on the host");
  if (transfer.input && transfer.output) {
    const Array& other = *transfer.output;
    require(any.type() == other.type() && any.scalars() == other.scalars() &&
                any.scalarSize() == other.scalarSize(),
            "its array and `out` must have one dtype");
    require(any.stream().isCuda() == other.stream().isCuda(),
            "its array and `out` must both be on the host, or both on a GPU");
  }
}

/// Sets the call's count from the arrays' sizes, and checks that they fit each other.
void measure(gloo::Call& call, const gloo::Context& context, const Array* input,
             const Array* output, const Counts& counts, const Counts& receiveCounts) {
  const auto has = [](const Array* array, const char* name, size_t needed, const char* rule) {
    require(array != nullptr, name, " is None");
    require(array->elements() == needed, name, " has ", array->elements(),
            " elements, but must have ", needed, ", ", rule);
  };
  const auto total = [&](const Counts& list) {
    require(std::ssize(list) == context.size, "it got ", list.size(),
            " counts, but needs one for each of ", context.size, " ranks");
    return std::accumulate(list.begin(), list.end(), size_t{0});
  };
  const size_t ranks = context.size;
  const bool root = context.rank == call.root;
  const size_t given = input != nullptr ? input->elements() : 0;
  const size_t taken = output != nullptr ? output->elements() : 0;
  constexpr const char* kInput = "its array";
  constexpr const char* kOutput = "`out`";
  constexpr const char* kSum = "the sum of the counts";
  constexpr const char* kOwn = "this rank's count";
  call.count = given;
  switch (call.collective) {
    case Broadcast: call.count = root ? given : taken; return;
    case Reduce:
      if (!root) {
        return;
      }
      [[fallthrough]];
    case Allreduce: return has(output, kOutput, given, "as many as the array");
    case Scatter:
      if (call.count = taken; !root) {
        return;
      }
      [[fallthrough]];
    case ReduceScatter:
      call.count = taken;
      return has(input, kInput, taken * ranks, "as many as `out` for each rank");
    case Gather:
      if (!root) {
        return;
      }
      [[fallthrough]];
    case Allgather:
      return has(output, kOutput, given * ranks, "as many as the array for each rank");
    case ReduceScatterv:
      call.count = 0;
      has(input, kInput, total(counts), kSum);
      return has(output, kOutput, counts[context.rank], kOwn);
    case Allgatherv:
      call.count = 0;
      has(output, kOutput, total(counts), kSum);
      return has(input, kInput, counts[context.rank], kOwn);
    case Gatherv: return root ? has(output, kOutput, total(counts), kSum) : void();
    case Alltoall:
      require(given % ranks == 0, "an array of ", given,
              " elements cannot be divided equally among ", ranks, " ranks");
      call.count = given / ranks;
      return has(output, kOutput, given, "as many as the array");
    case Alltoallv:
      call.count = 0;
      has(input, kInput, total(counts), kSum);
      return has(output, kOutput, total(receiveCounts), kSum);
    case Barrier: return;
  }
}

/// Has `start` begin the call, and finishes it as far as the caller wants to wait. Returns None if
/// it is blocking.
template <typename Start>
py::object launch(std::unique_ptr<Transfer> transfer, gloo::DeviceStream stream, bool blocking,
                  Start start) {
  bool over = false;
  {
    const WithoutGil unlocked;
    transfer->work = start();
    const bool queued = stream.isCuda() && (stream.isQueued() || gloo::isCapturing(stream));
    over = queued || (blocking && transfer->work.test());
    if (over) {
      transfer->finish();
    }
  }
  if (over && blocking && !stream.isCuda()) {
    return py::none();
  }
  auto pending = std::make_unique<Pending>(std::move(transfer));
  if (!blocking) {
    return py::cast(std::move(pending));
  }
  if (!over) {
    pending->wait(-1);
  }
  return py::none();
}

void configure(const Settings& settings, gloo::Call& call) {
  const auto& [stream, tag, timeout, compression, algorithm] = settings;
  require(tag <= UINT32_MAX, "its tag must fit 32 bits");
  call.stream = toStream(stream);
  call.tag = tag;
  call.timeout = std::chrono::milliseconds(timeout);
  call.compression = static_cast<gloo::Compression>(compression);
  call.algorithm = gloo::parseAlgorithm(algorithm);
}

enum Argument : uint8_t {
  kKind,
  kInput,
  kOutput,
  kOp,
  kRoot,
  kCounts,
  kReceiveCounts,
  kSettings,
  kBlocking
};

int intOf(PyObject* number) {
  const long value = PyLong_AsLong(number);
  if (value == -1 && PyErr_Occurred() != nullptr) {
    throw py::error_already_set();
  }
  return static_cast<int>(std::clamp<long>(value, INT_MIN, INT_MAX));
}

Counts countsOf(py::handle list) {
  Counts counts;
  for (const py::handle count :
       list.is_none() ? py::tuple() : py::tuple(py::reinterpret_borrow<py::object>(list))) {
    const Py_ssize_t value = PyNumber_AsSsize_t(count.ptr(), PyExc_OverflowError);
    if (value == -1 && PyErr_Occurred() != nullptr) {
      throw py::error_already_set();
    }
    require(value >= 0, "one of its counts is ", value);
    counts.push_back(value);
  }
  return counts;
}

py::object collective(gloo::Context& context, PyObject* const* arguments) {
  gloo::Call call;
  call.collective = static_cast<gloo::CollectiveKind>(intOf(arguments[kKind]));
  call.op = static_cast<gloo::Op>(intOf(arguments[kOp]));
  call.root = intOf(arguments[kRoot]);
  auto transfer = std::make_unique<Transfer>();
  const bool inPlace = arguments[kInput] == arguments[kOutput];
  Array* input = nullptr;
  Array* output = nullptr;
  Counts counts;
  Counts receiveCounts;
  try {
    require(call.root >= 0 && call.root < context.size, "root is ", call.root,
            ", but must be from 0 to ", context.size - 1);
    if (arguments[kSettings] != Py_None) {
      configure(py::cast<Settings>(arguments[kSettings]), call);
    }
    if (call.collective != Barrier) {
      takeArrays(*transfer, arguments[kInput], arguments[kOutput], call.stream);
      output = transfer->output ? &*transfer->output : nullptr;
      input = transfer->input ? &*transfer->input : inPlace ? output : nullptr;
      if (arguments[kCounts] != Py_None) {
        counts = countsOf(arguments[kCounts]);
        receiveCounts = countsOf(arguments[kReceiveCounts]);
      }
      measure(call, context, input, output, counts, receiveCounts);
      const Array& any = anyArrayOf(*transfer);
      require(any.scalars() == 1 || call.op == gloo::Op::Sum || call.op == gloo::Op::Avg,
              "complex numbers take only sum and avg");
      call.type = any.type();
      call.elementSize = any.scalarSize();
      call.stream = any.stream();
      call.count *= any.scalars();
      for (Counts* const list : {&counts, &receiveCounts}) {
        std::ranges::for_each(*list, [&](size_t& count) { count *= any.scalars(); });
      }
      call.counts = counts.empty() ? nullptr : counts.data();
      call.receiveCounts = receiveCounts.empty() ? nullptr : receiveCounts.data();
    }
  } catch (const Refusal& refusal) {
    reject(refusal, toString(call.collective), context.rank);
  }
  const bool blocking = arguments[kBlocking] == Py_True;
  return launch(std::move(transfer), call.stream, blocking, [&] {
    call.output = output != nullptr ? output->open(/*needed=*/inPlace) : nullptr;
    call.input = inPlace || input == nullptr ? call.output : input->open(/*needed=*/true);
    if (call.collective == Broadcast && output == nullptr) {
      call.output = const_cast<void*>(call.input);  // The root's is not written.
    } else if (input == nullptr) {
      call.input = nullptr;
    }
    return blocking ? context.startAwaited(call) : context.start(call);
  });
}

// Python calls the next two directly. pybind11's dispatch would add a quarter to the time of a
// small call, and so would a method written in Python.

template <typename Action>
PyObject* forPython(Action action) {
  try {
    return action().release().ptr();
  } catch (...) {
    const py::object error = toPython(std::current_exception());
    PyErr_SetObject(py::type::handle_of(error).ptr(), error.ptr());
    return nullptr;
  }
}

gloo::Context& contextIn(PyObject* capsule) {
  return **static_cast<ContextPointer*>(PyCapsule_GetPointer(capsule, nullptr));
}

PyObject* callCollective(PyObject* capsule, PyObject* const* arguments, Py_ssize_t /*count*/,
                         PyObject* /*keywords*/) {
  return forPython([&] { return collective(contextIn(capsule), arguments); });
}

enum Binding : uint8_t { kContext, kOtherwise, kOps, kZero };

PyObject* callAllreduce(PyObject* binding, PyObject* const* arguments, Py_ssize_t count,
                        PyObject* keywords) {
  PyObject* const zero = PyTuple_GET_ITEM(binding, kZero);  // The kind, the root, and the sum.
  PyObject* const op = count == 1   ? zero
                       : count == 2 ? PyDict_GetItem(PyTuple_GET_ITEM(binding, kOps), arguments[1])
                                    : nullptr;
  if (op == nullptr || keywords != nullptr) {
    return PyObject_Vectorcall(PyTuple_GET_ITEM(binding, kOtherwise), arguments, count, keywords);
  }
  return forPython([&] {
    const std::array all{zero,    arguments[0], arguments[0], op,     zero,
                         Py_None, Py_None,      Py_None,      Py_True};
    collective(contextIn(PyTuple_GET_ITEM(binding, kContext)), all.data());
    return py::reinterpret_borrow<py::object>(arguments[0]);
  });
}

template <auto kFunction>
py::object bindTo(const py::object& self, const char* name, const char* doc = nullptr) {
  static PyMethodDef definition{
      name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(kFunction)),
      METH_FASTCALL | METH_KEYWORDS, doc};
  return py::reinterpret_steal<py::object>(PyCFunction_New(&definition, self.ptr()));
}

py::capsule capsuleOf(const ContextPointer& context) {
  return {new ContextPointer(context),
          [](void* owned) { delete static_cast<ContextPointer*>(owned); }};
}

py::object message(gloo::Context& context, bool sends, py::handle object, int rank,
                   const Settings& settings) {
  const auto& [stream, tag, timeout, compression, algorithm] = settings;
  auto transfer = std::make_unique<Transfer>();
  try {
    takeArrays(*transfer, sends ? object : py::none(), sends ? py::none() : object,
               toStream(stream));
  } catch (const Refusal& refusal) {
    reject(refusal, sends ? "send" : "recv", context.rank);
  }
  Array& array = sends ? *transfer->input : *transfer->output;
  return launch(
      std::move(transfer), array.stream(), /*blocking=*/false, [&, tag = tag, timeout = timeout] {
        void* const data =
            array.open(/*needed=*/true);  // A shorter message leaves the rest as it was.
        const size_t count = array.elements() * array.scalars();
        gloo::Work work = sends ? context.startSend(data, count, array.scalarSize(), array.type(),
                                                    rank, tag, array.stream())
                                : context.startRecv(data, count, array.scalarSize(), array.type(),
                                                    rank, tag, array.stream());
        if (timeout >= 0) {
          work.setTimeout(std::chrono::milliseconds(timeout));
        }
        return work;
      });
}

}  // namespace

void defineCalls(py::module_& module) {
  py::class_<Pending>(module, "Pending", py::module_local())
      .def("wait", &Pending::wait)
      .def("then", &Pending::then)
      .def("received", &Pending::received);
  module.def("bind_collective", [](const ContextPointer& context) {
    return bindTo<callCollective>(capsuleOf(context), "collective");
  });
  module.def("bind_allreduce",
             [](const ContextPointer& context, const py::object& otherwise, const py::object& ops) {
               return bindTo<callAllreduce>(py::make_tuple(capsuleOf(context), otherwise, ops, 0),
                                            "allreduce", "As World.allreduce.");
             });
  module.def("message", &message);
}

}  // namespace regloo::python
