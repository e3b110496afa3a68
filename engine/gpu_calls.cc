#include "engine/gpu_calls.h"

#include "common/errors.h"
#include "common/limits.h"
#include "cuda/error.h"
#include "gloo/common/logging.h"

namespace regloo {
namespace {

using gloo::MakeString;
using Form = GpuTask::Form;

/// A call with its own copies of what its caller need not keep.
struct KeptCall {
  KeptCall(const gloo::Call& original, int size) : call(original) {
    const auto keep = [&](auto*& entries, auto& copy) {
      if (entries != nullptr) {
        copy.assign(entries, entries + size);
        entries = copy.data();
      }
    };
    keep(call.counts, counts);
    keep(call.receiveCounts, receiveCounts);
    keep(call.inputBlocks, inputBlocks);
  }

  gloo::Call call;
  std::vector<size_t> counts;
  std::vector<size_t> receiveCounts;
  std::vector<const void*> inputBlocks;
};

}  // namespace

GpuCalls::~GpuCalls() {
  if (gate_ && !engine_.inherited()) {
    const std::lock_guard guard(gate_->mutex);
    gate_->calls = nullptr;
  }
}

bool GpuCalls::start(const gloo::Call& call, std::chrono::milliseconds timeout, Listener& listener,
                     bool awaited) {
  const Roster& roster = group_.roster();
  GpuRequest request{.needs = needsOf(call),
                     .stream = call.stream,
                     .input = call.input,
                     .output = call.output,
                     .residual = call.residual};
  if (call.inputBlocks != nullptr && request.needs.inputBytes > 0) {
    request.inputBlocks = {call.inputBlocks, static_cast<size_t>(roster.size())};
  }
  request.writesOutput = call.collective != gloo::CollectiveKind::Broadcast ||
                         call.root != roster.rank() || call.input != call.output;
  const Describe describe = [&] {
    return CallShape(call, roster.rank(), group_.roster().topology(), roster.ownRecord().forced)
        .describe();
  };
  const std::shared_ptr<GpuTask> task = open(request, describe);
  if (!task || task->form() != Form::Captured) {
    const auto start = [&](std::shared_ptr<GpuTask> started, Listener& hearer) {
      group_.start(call, timeout, hearer, std::move(started), spaceOf(call));
    };
    return launch(task, std::cref(start), listener, awaited);
  }

  // Replays and the program's own calls may start in any order, so each captured call has its own
  // tag. Ranks agree on that as they do on the ordinals of calls.
  const auto kept = std::make_shared<KeptCall>(call, roster.size());
  {
    constexpr uint32_t kSpread = 0x9e3779b1;
    const std::lock_guard guard(mutex_);
    kept->call.tag = call.tag * kSpread + captures_[call.tag]++;
  }
  const auto replay = [this, kept, timeout](std::shared_ptr<GpuTask> started, Listener& hearer) {
    group_.start(kept->call, timeout, hearer, std::move(started), Space::Replay);
  };
  return capture(*task, replay, listener, describe);
}

GpuNeeds GpuCalls::needsOf(const gloo::Call& call) {
  if (!engine_.inherited() && !group_.failure().closed()) {
    if (const std::optional<GpuNeeds> known = needs_.find(call)) {
      return *known;
    }
  }
  Engine::Guard guard(engine_);
  guard.leaveWork();
  group_.requireUsable();
  Roster& roster = group_.roster();
  return needs_.add(call, roster.rank(), roster.topology(), roster.ownRecord().forced);
}

bool GpuCalls::send(const Message& message, int rank, Listener& listener, bool awaited) {
  GpuNeeds needs{.inputBytes = message.size, .batches = batchesFor(message.size)};
  {
    Engine::Guard guard(engine_);
    guard.leaveWork();
    const Roster& roster = group_.roster();
    roster.checkRank(rank);
    group_.requireUsable();
    const Endpoint& own = roster.ownRecord().endpoint;
    const std::optional<Record>& other = roster.member(rank).record;
    needs.lends = message.size >= kLeastLentBytes && own.has(Endpoint::kSharedMemory) && other &&
                  other->endpoint.host == own.host;
  }
  return launchMessage(
      {.needs = needs, .stream = message.stream, .input = message.data},
      [&] { return MakeString("send of ", message.size, " bytes to rank ", rank); },
      [this, message, rank](std::shared_ptr<GpuTask> task, Listener& hearer) {
        group_.send(message, rank, hearer, std::move(task));
      },
      listener, awaited);
}

bool GpuCalls::receive(const Message& message, std::span<const int> ranks, Listener& listener,
                       bool awaited) {
  {
    Engine::Guard guard(engine_);
    guard.leaveWork();
    group_.checkSources(ranks);
    group_.requireUsable();
  }
  const GpuNeeds needs{.outputBytes = message.size,
                       .arithmetic = {message.type},
                       .batches = batchesFor(message.size)};
  return launchMessage(
      {.needs = needs, .stream = message.stream, .output = message.data},
      [&] { return MakeString("recv of ", message.size, " bytes"); },
      [this, message, sources = std::vector(ranks.begin(), ranks.end())](
          std::shared_ptr<GpuTask> task, Listener& hearer) {
        group_.receive(message, sources, hearer, std::move(task));
      },
      listener, awaited);
}

bool GpuCalls::launchMessage(const GpuRequest& request, const Describe& describe, Start start,
                             Listener& listener, bool awaited) {
  const std::shared_ptr<GpuTask> task = open(request, describe);
  return task && task->form() == Form::Captured
             ? capture(*task, std::move(start), listener, describe)
             : launch(task, start, listener, awaited);
}

std::shared_ptr<GpuTask> GpuCalls::open(const GpuRequest& request, const Describe& describe) try {
  {
    const std::lock_guard guard(mutex_);
    if (!site_) {
      NetState& net = Engine::Guard(engine_).dispatcher().net();
      site_ = GpuSite::make(net, [this](auto& memory) { engine_.reaches(memory); });
    }
  }
  return site_->open(request);
} catch (...) {
  reportFailure(describe);
}

bool GpuCalls::launch(const std::shared_ptr<GpuTask>& task, const Start& start, Listener& listener,
                      bool awaited) {
  const bool queued = task && task->form() == Form::Queued;
  {
    Engine::Guard guard(engine_);
    guard.expectGpuCall(awaited && !queued);
    if (queued) {
      guard.leaveWork();
    }
    start(task, listener);
  }
  // After the start, since a launch blocks if the driver's queue is full.
  if (queued) {
    return task->holdStream();
  }
  if (task) {
    task->serve();
  }
  return false;
}

bool GpuCalls::capture(GpuTask& task, Start start, Listener& listener, const Describe& describe) {
  {
    const std::lock_guard guard(mutex_);
    if (!gate_) {
      gate_ = std::make_shared<Gate>();
      gate_->calls = this;
    }
  }
  Engine::Guard(engine_).expectGpuCall(/*awaited=*/true);
  try {
    task.capture([gate = gate_, start = std::move(start)](std::shared_ptr<GpuTask> replay) {
      const std::lock_guard open(gate->mutex);
      if (gate->calls != nullptr) {
        Engine::Guard guard(gate->calls->engine_);
        guard.expectGpuCall(/*awaited=*/false);
        try {
          start(std::move(replay), *gate->calls);
        } catch (const std::exception& error) {
          gate->calls->abort(MakeString("could not replay a graph: ", error.what()));
        }
      }
    });
  } catch (...) {
    reportFailure(describe);
  }
  const Engine::Guard guard(engine_);
  listener.finished({});
  return true;
}

void GpuCalls::abort(const std::string& trouble) {
  const Roster& roster = group_.roster();
  group_.failure().abort({ErrorCode::Other, {roster.rank()}, roster.ownName() + " " + trouble});
}

void GpuCalls::reportFailure(const Describe& describe) {
  const Engine::Guard guard(engine_);
  const std::string self = group_.roster().ownName();
  const std::string call = describe() + " on " + self + ": ";
  try {
    throw;
  } catch (const gloo::EnforceNotMet& error) {
    throwBadArgument(call + error.what() + ".");
  } catch (const gloo::InvalidOperationException& error) {
    throw gloo::InvalidOperationException(call + error.what());
  } catch (const cuda::Error& error) {
    // The others would wait for a call that this rank never enters.
    abort(MakeString("had a ", error.what()));
    throw gloo::IoException(call + error.what());
  }
}

}  // namespace regloo
