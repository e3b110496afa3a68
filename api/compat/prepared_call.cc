// What Gloo's classes do: each checks its arguments, draws a tag, and keeps a function to run.

#include "gloo/prepared_call.h"

#include <bit>
#include <numeric>

#include "api/compat/local_buffers.h"
#include "api/transport_context.h"
#include "common/errors.h"
#include "gloo/common/utils.h"

GLOO_NAMESPACE_BEGIN
namespace detail {

/// It stays in one place, however its owner moves.
class PreparedCall::Job {
 public:
  using Body = std::function<void(Job&)>;

  Job(std::shared_ptr<Context> context, const char* name)
      : context(std::move(context)), name_(name) {
    if (!this->context) {
      regloo::throwBadArgument(MakeString(name, ": the context is null."));
    }
  }

  void take(Operands operands) {
    buffers = std::move(operands.buffers);
    call = operands.call;
    function_ = std::move(operands.function);
    device_ = std::move(operands.device);
    call.function = &function_;
    call.input = call.output = buffers[0];
    if (buffers.empty()) {
      reject("it was given no buffers, but needs at least one");
    }
    regloo::requireMemory(buffers);
    if (call.op == Op::Custom && !function_) {
      reject("the reduction function is null");
    }
  }

  /// Replaces the body if the buffers are on GPUs.
  void deferToDevice(DeviceBuffers::Task task, size_t lead = 0) {
    if (!device_) {
      return;
    }
    try {
      device_->setUp(task, call, buffers, lead);
    } catch (const EnforceNotMet& error) {
      reject(error.what());
    }
    body = [](Job& self) { self.device_->run(*self.context, self.call); };
  }

  /// The last step of set-up, so that an instance that is refused takes no slot.
  void joinIn(CollectiveKind collective, AlgorithmKind algorithm) {
    call.collective = collective;
    call.algorithm = algorithm;
    call.semantics = Semantics::GlooClass;
    call.tag = context->nextSlot();
  }

  void requireBetween(const char* argument, int64_t value, int64_t least, int64_t most) const {
    if (value < least || value > most) {
      reject(MakeString(argument, " is ", value, ", but must be from ", least, " to ", most));
    }
  }

  [[noreturn]] void reject(const std::string& problem) const {
    regloo::throwBadArgument(describe(problem));
  }

  void run() {
    if (running_.exchange(true, std::memory_order_acquire)) {
      throw InvalidOperationException(
          describe("this instance is running already. Give each thread an instance of its own"));
    }
    const Finally finally{running_};
    body(*this);
    hasRun_ = true;
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): a context that has run a call is connected
  ~Job() {
    if (hasRun_ && call.semantics == Semantics::GlooClass) {
      ContextAccess::communicator(*context).forgetBuffers(call.tag);
    }
  }

  const std::shared_ptr<Context> context;
  Buffers buffers;
  Call call;  ///< In place on the first buffer, unless set-up changes that.
  std::vector<size_t> counts;
  Body body = [](Job& job) { job.context->run(job.call); };

 private:
  struct Finally {
    ~Finally() { running.store(false, std::memory_order_release); }
    std::atomic<bool>& running;
  };

  std::string describe(const std::string& problem) const {
    return MakeString(name_, " on rank ", context->rank, " (", getHostname(), "): ", problem, ".");
  }

  const char* name_;
  ReduceFunction function_;
  std::unique_ptr<DeviceBuffers> device_;
  std::atomic<bool> running_{false};
  bool hasRun_ = false;
};

PreparedCall::PreparedCall(std::unique_ptr<Job> job) : job_(std::move(job)) {}
PreparedCall::PreparedCall(PreparedCall&& other) noexcept = default;
PreparedCall& PreparedCall::operator=(PreparedCall&& other) noexcept = default;
PreparedCall::~PreparedCall() = default;

void PreparedCall::run() {
  if (!job_) {
    throw InvalidOperationException("This algorithm has been moved from. Run its new owner.");
  }
  job_->run();
}

PreparedCall PreparedCall::allreduce(SharedContext context, AlgorithmKind algorithm,
                                     Operands operands) {
  auto job = std::make_unique<Job>(context, "allreduce");
  job->take(std::move(operands));
  if (algorithm == AlgorithmKind::Bcube) {
    job->requireBetween("the context's base", context->base, 2, INT_MAX);
    job->call.radix = context->base;
  }
  job->body = [](Job& self) {
    regloo::allreduceSeveral(*self.context, self.call, self.buffers, self.buffers);
  };
  job->deferToDevice(DeviceBuffers::Task::Allreduce);
  job->joinIn(CollectiveKind::Allreduce, algorithm);
  return PreparedCall(std::move(job));
}

PreparedCall PreparedCall::allreduceLocal(SharedContext context, Operands operands) {
  auto job = std::make_unique<Job>(context, "local allreduce");
  job->take(std::move(operands));
  job->body = [](Job& self) {
    regloo::reduceLocally(self.call, self.buffers, self.buffers);
    regloo::copyToAll(self.call.output, self.buffers.bytes(), self.buffers);
  };
  job->deferToDevice(DeviceBuffers::Task::LocalAllreduce);
  return PreparedCall(std::move(job));
}

PreparedCall PreparedCall::reduceScatter(SharedContext context, Operands operands,
                                         const std::vector<int>& counts) {
  auto job = std::make_unique<Job>(context, "reduce_scatter");
  job->take(std::move(operands));
  const auto total = static_cast<int64_t>(job->call.count);
  if (std::ssize(counts) != context->size ||
      std::accumulate(counts.begin(), counts.end(), int64_t{0}) != total ||
      std::ranges::min(counts) < 0) {
    job->reject(MakeString("recvElems is {", MakeString(counts, ", "), "}, but must split ", total,
                           " elements among ", context->size, " ranks"));
  }
  job->counts.assign(counts.begin(), counts.end());
  job->call.counts = job->counts.data();
  const size_t before = std::accumulate(counts.begin(), counts.begin() + context->rank, size_t{0});
  const size_t ownBytes = job->counts[context->rank] * job->call.elementSize;
  job->body = [before, ownBytes](Job& self) {
    Call call = self.call;
    regloo::reduceLocally(call, self.buffers, self.buffers);
    call.output = regloo::outputAt(call, before);
    self.context->run(call);
    regloo::copyToAll(call.output, ownBytes, self.buffers);
  };
  job->joinIn(CollectiveKind::ReduceScatterv, AlgorithmKind::HalvingDoubling);
  return PreparedCall(std::move(job));
}

PreparedCall PreparedCall::allgather(SharedContext context, Operands inputs, void* output) {
  auto job = std::make_unique<Job>(context, "allgather");
  job->take(std::move(inputs));
  if (output == nullptr && job->call.count > 0) {
    job->reject("the output is null");
  }
  job->call.output = output;
  if (job->buffers.count() > 1) {
    job->call.count *= job->buffers.count();
    void* const own = regloo::outputAt(job->call, job->call.count * context->rank);
    job->call.input = own;
    job->body = [own](Job& self) {
      regloo::pack(self.buffers, own);
      self.context->run(self.call);
    };
  }
  job->joinIn(CollectiveKind::Allgather, AlgorithmKind::Ring);
  return PreparedCall(std::move(job));
}

PreparedCall PreparedCall::broadcast(SharedContext context, Operands operands, int root,
                                     int source) {
  auto job = std::make_unique<Job>(context, "broadcast");
  job->take(std::move(operands));
  job->requireBetween("rootRank", root, 0, context->size - 1);
  job->requireBetween("rootPointerRank", source, 0, job->buffers.count() - 1);
  job->call.root = root;
  job->call.input = job->call.output = job->buffers[source];
  job->body = [](Job& self) {
    self.context->run(self.call);
    regloo::copyToAll(self.call.output, self.buffers.bytes(), self.buffers);
  };
  job->deferToDevice(DeviceBuffers::Task::Broadcast, source);
  job->joinIn(CollectiveKind::Broadcast, AlgorithmKind::Direct);
  return PreparedCall(std::move(job));
}

PreparedCall PreparedCall::barrier(SharedContext context, AlgorithmKind algorithm, int root) {
  auto job = std::make_unique<Job>(context, "barrier");
  job->requireBetween("rootRank", root, 0, context->size - 1);
  job->call.root = root;
  job->joinIn(CollectiveKind::Barrier, algorithm);
  return PreparedCall(std::move(job));
}

namespace {

/// Swaps `bytes` with each partner. `memory` has that much to send, and as much for each of them.
void exchange(Context& context, int slot, int partners, char* memory, size_t bytes) {
  std::vector<std::unique_ptr<transport::Buffer>> sends;
  std::vector<std::unique_ptr<transport::Buffer>> receives;
  for (int index = 0; index < partners; index++) {
    if (const int rank = context.rank ^ (1 << index); rank < context.size) {
      transport::Pair& pair = *context.getPair(rank);
      receives.push_back(pair.createRecvBuffer(slot, memory + (index + 1) * bytes, bytes));
      sends.push_back(pair.createSendBuffer(slot, memory, bytes));
      sends.back()->send();
    }
  }
  for (size_t index = 0; index < sends.size(); index++) {
    receives[index]->waitRecv();
    sends[index]->waitSend();
  }
}

}  // namespace

PreparedCall PreparedCall::pairwiseExchange(SharedContext context, int bytes, int destinations) {
  auto job = std::make_unique<Job>(context, "pairwise exchange");
  if (context->size % 2 != 0) {
    job->reject(MakeString("there are ", context->size, " ranks, but it needs an even number"));
  }
  job->requireBetween("numBytes", bytes, 0, INT_MAX);
  job->requireBetween("numDestinations", destinations, 1,
                      std::bit_width(static_cast<unsigned>(context->size)) - 1);
  const size_t each = bytes / destinations;
  std::vector<char> memory(each * (destinations + 1));
  // A partner can be one run ahead, and must not write to the buffers of this one.
  job->body = [=, memory = std::move(memory), slot = context->nextSlot(2),
               parity = 0](Job& self) mutable {
    exchange(*self.context, slot + parity, destinations, memory.data(), each);
    parity ^= 1;
  };
  return PreparedCall(std::move(job));
}

}  // namespace detail
GLOO_NAMESPACE_END
