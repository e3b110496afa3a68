// The ordered operations of core/, for regloo._torch.

#include "python/core/group.h"
#include "python/core/short_cut.h"
#include "python/native/errors.h"
#include "python/native/parts.h"

namespace regloo::python {
namespace {

using GroupPointer = std::shared_ptr<Group>;

/// What few calls have: their counts, their receive counts, a stream, a compression and a residual.
using Extras = std::tuple<std::vector<size_t>, std::vector<size_t>, Stream, int, uintptr_t>;

const char* literalOf(const std::string& name) {
  static auto& names = *new std::set<std::string>;  // The GIL guards it.
  return names.insert(name).first->c_str();
}

/// An operation whose steps are written in Python. It takes the GIL only for those.
class ScriptedOperation final : public Operation {
 public:
  using Operation::Operation;

  std::shared_ptr<void> owner;

  void keep(py::object owner) { kept_.emplace_back(std::move(owner)); }

  void usesRun(uintptr_t address, size_t bytes, bool writes) {
    uses({Region(pointerAt(address), bytes), writes ? Access::Write : Access::Read});
  }

  void usesStrided(uintptr_t address, size_t itemSize, const std::vector<size_t>& shape,
                   const std::vector<size_t>& strides, bool writes) {
    std::vector<Region::Dimension> dimensions(shape.size());
    for (size_t i = 0; i < shape.size(); i++) {
      dimensions[i] = {shape[i], strides.at(i) * itemSize};
    }
    uses({Region(pointerAt(address), itemSize, std::move(dimensions)),
          writes ? Access::Write : Access::Read});
  }

  /// Before it is submitted, this also declares the memory, and waits for the start.
  void addCall(int collective, int type, size_t elementSize, int op, int root, size_t count,
               uintptr_t input, size_t inputBytes, uintptr_t output, size_t outputBytes,
               py::object owner, std::optional<Extras> extras) {
    keep(std::move(owner));
    if (input != output || inputBytes > outputBytes) {
      usesRun(input, inputBytes, false);
    }
    usesRun(output, outputBytes, true);
    gloo::Call call;
    call.collective = static_cast<gloo::CollectiveKind>(collective);
    call.type = static_cast<gloo::DataType>(type);
    call.elementSize = elementSize;
    call.op = static_cast<gloo::Op>(op);
    call.root = root;
    call.count = count;
    call.input = pointerAt(input);
    call.output = pointerAt(output);
    call.compareTypes = false;
    whenStarted([this, call, extras = std::move(extras)]() mutable {
      if (extras) {
        const auto& [counts, receiveCounts, stream, compression, residual] = *extras;
        call.counts = counts.empty() ? nullptr : counts.data();
        call.receiveCounts = receiveCounts.empty() ? nullptr : receiveCounts.data();
        call.stream = toStream(stream);
        call.compression = static_cast<gloo::Compression>(compression);
        call.residual = pointerAt<float>(residual);
      }
      add(call);
    });
  }

  void addTypedMessage(uintptr_t address, size_t bytes, int type, const Stream& stream,
                       py::object owner) {
    keep(std::move(owner));
    whenStarted([=, this] {
      addMessage(pointerAt(address), bytes, toStream(stream), static_cast<gloo::DataType>(type));
    });
  }

  /// Returns whether it has succeeded already.
  bool submitAndTest(bool awaited, bool test) {
    submit(awaited);
    return test && succeedsWithin({});
  }

  bool succeedsWithin(std::chrono::milliseconds patience) {
    const bool succeeded = waitFor(patience) && !error();
    if (succeeded) {
      announce();
    }
    return succeeded;
  }

  /// A finished one has been announced.
  bool await(int64_t patience) {
    if (patience < 0) {
      startClock();
    }
    const bool over = awaitInterruptibly(std::chrono::milliseconds(patience),
                                         [this](auto time) { return waitFor(time); });
    if (over) {
      announce();
    }
    return over;
  }

  /// `listener` is called at each announcement, until it is replaced by None.
  void listen(const py::object& listener) {
    Held next = listener.is_none() ? Held() : Held(listener);
    const std::lock_guard guard(listenerMutex_);
    std::swap(listener_, next);
    listeningSince_ = listener_ ? StartQueue::logicalTime() : 0;
  }

  /// Whether it must not overtake an earlier message.
  bool follows(const ScriptedOperation& message) const {
    return (isMessage() && route().competesWith(message.route())) ||
           conflict(accesses(), message.accesses());
  }

 private:
  void whenStarted(Step step) {
    std::optional<WithoutGil> unlocked;
    if (isSubmitted()) {
      unlocked.emplace();
    }
    onStart(std::move(step));
  }

  void onEnd() override {
    kept_.clear();
    owner.reset();
  }

  void onAnnounce() override {
    std::unique_lock lock(listenerMutex_);
    const Held listener = listener_;
    const uint64_t time = listeningSince_;
    lock.unlock();
    if (listener) {
      const StartQueue::Scope scope(time);
      listener();
    }
  }

  std::vector<Held> kept_;
  std::mutex listenerMutex_;
  Held listener_;
  uint64_t listeningSince_ = 0;
};

thread_local std::shared_ptr<ScriptedOperation> unfinished;

class GroupShortCut final : public ShortCut {
 public:
  explicit GroupShortCut(GroupPointer group) : group_(std::move(group)) {}

  Outcome allreduce(Request request) override try {
    if (!open) {
      return Outcome::Declined;
    }
    auto operation = std::make_shared<ScriptedOperation>(
        group_, Operation::Kind::Collective, "all_reduce", group_->context().getTimeout());
    gloo::Call call;
    call.collective = gloo::CollectiveKind::Allreduce;
    call.type = static_cast<gloo::DataType>(request.type);
    call.elementSize = sizeOf(call.type);
    call.op = static_cast<gloo::Op>(request.op);
    call.count = request.count;
    call.input = call.output = request.data;
    operation->owner = std::move(request.owner);
    operation->uses({Region(request.data, call.count * call.elementSize), Access::Write});
    if (request.onGpu) {
      call.stream = gloo::DeviceStream(nullptr);
      operation->onStart([self = operation.get(), call, onGpu = std::move(request.onGpu)] {
        onGpu([&] { self->add(call); });
      });
    } else {
      operation->onStart([self = operation.get(), call] { self->add(call); });
    }
    // A call on a GPU never ends at once, but often sooner than Python could come to wait for it.
    const std::chrono::milliseconds patience(call.stream.isCuda() ? 2 : 0);
    operation->submit(/*awaited=*/true);
    if (operation->succeedsWithin(patience)) {
      return Outcome::Succeeded;
    }
    unfinished = std::move(operation);
    return Outcome::Unfinished;
  } catch (const std::exception&) {
    return Outcome::Declined;  // The long way raises it.
  }

  std::atomic<bool> open = true;

 private:
  GroupPointer group_;
};

py::object defer(const std::vector<GroupPointer>& groups, py::object callback) {
  std::vector<StartQueue*> queues(groups.size());
  std::ranges::transform(groups, queues.begin(),
                         [](const GroupPointer& group) { return &group->queue(); });
  const Held held(std::move(callback));
  std::function<void()> trigger;
  {
    const WithoutGil unlocked;
    trigger = queues.at(0)->defer(held, queues);
  }
  return py::cpp_function([trigger](py::handle /*future*/) {
    const WithoutGil unlocked;
    trigger();
  });
}

}  // namespace

void defineOperations(py::module_& module) {
  using Self = ScriptedOperation;
  using std::chrono::milliseconds;
  const py::call_guard<WithoutGil> unlocked;
  py::class_<Group, GroupPointer>(module, "Group", py::module_local())
      .def(py::init<ContextPointer>())
      .def_property_readonly("failed", &Group::hasFailed)
      .def(
          "set_timeout",
          [](Group& self, int64_t timeout) { self.setTimeout(milliseconds(timeout)); }, unlocked)
      .def("abort", &Group::abort, unlocked)
      .def(
          "close", [](Group& self, int64_t patience) { self.close(milliseconds(patience)); },
          unlocked);
  py::class_<Self, std::shared_ptr<Self>>(module, "Operation", py::module_local())
      .def(py::init([](GroupPointer group, int kind, const std::string& name, int64_t timeout) {
        return std::make_shared<Self>(std::move(group), static_cast<Operation::Kind>(kind),
                                      literalOf(name), milliseconds(timeout));
      }))
      .def("keep", &Self::keep)
      .def("uses", &Self::usesRun)
      .def("uses_strided", &Self::usesStrided)
      .def("set_route", [](Self& self, int peer, int tag) { self.setRoute(peer, tag); })
      .def("depend_on",
           [](Self& self, const std::shared_ptr<Self>& other) { self.dependOn(other); })
      .def("on_start", [](Self& self, py::object step) { self.onStart(Held(std::move(step))); })
      .def("then", [](Self& self, py::object step) { self.then(Held(std::move(step))); })
      .def("add", &Self::addCall)
      .def("add_message", &Self::addTypedMessage)
      .def("is_memory_in_use", [](const Self& self) { return self.isMemoryInUse(); })
      .def("is_last_step", [](const Self& self) { return self.isLastStep(); })
      .def("follows", &Self::follows)
      .def("submit", &Self::submitAndTest, unlocked)
      .def("wait", &Self::await, unlocked)
      .def("listen", &Self::listen)
      .def(
          "attend", [](Self& self) { self.attend(); }, unlocked)
      .def("finished", [](const Self& self) { return self.finished(); })
      .def("error", [](const Self& self) { return toPython(self.error()); })
      .def(
          "check_queued_calls", [](const Self& self) { self.checkQueuedCalls(); }, unlocked)
      .def(
          "received",
          [](const Self& self) {
            return std::pair(self.firstCall().sourceRank(), self.firstCall().receivedBytes());
          },
          unlocked);
  py::class_<GroupShortCut>(module, "ShortCut", py::module_local())
      .def(py::init<GroupPointer>())
      .def("set_open", [](GroupShortCut& self, bool open) { self.open = open; })
      .def("capsule",
           [](GroupShortCut& self) { return py::capsule(static_cast<ShortCut*>(&self)); });
  module.def("take_unfinished", [] { return std::move(unfinished); });
  module.def("defer", &defer);
}

}  // namespace regloo::python
