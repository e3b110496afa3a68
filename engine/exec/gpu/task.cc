#include "engine/exec/gpu/task.h"

#include "cuda/graph.h"
#include "cuda/pinned.h"
#include "cuda/queues/launched_queue.h"
#include "cuda/queues/turn_queue.h"
#include "engine/exec/gpu/cuda_executor.h"
#include "engine/exec/gpu/mirror.h"

namespace regloo::gpu {
namespace {

using cuda::Gpu;
using State = Executor::State;
using Form = GpuTask::Form;

// Each costs the caller some microseconds.
constexpr uint32_t kMostTurns = 32;
constexpr uint32_t kMirrorBatches = 2;  // Out and in.

/// What is the same in each replay.
struct Layout {
  cuda::Turns makeTurns(bool forGraph) const {
    cuda::Turns made{std::make_shared<cuda::Mailbox>(gpu), needs.arithmetic.type, input,
                     writesOutput ? output : output.first(0)};
    const size_t outputAt = Mirror::after(input);
    if (needs.mirrored && (made.inputMirror = made.mailbox->addMirror(gpu, outputAt + output.size(),
                                                                      forGraph)) != nullptr) {
      made.outputMirror = made.inputMirror + outputAt;
    } else {
      made.count = std::min((needs.mirrored ? kMirrorBatches : needs.batches) + 1, kMostTurns);
      made.relay = made.mailbox->addRelay(gpu);
    }
    return made;
  }

  Gpu& gpu;
  cuda::CallerStream stream;
  NetState& net;
  GpuNeeds needs;
  std::span<const char> input;
  std::span<char> output;
  bool writesOutput;
  std::optional<cuda::Turns> turns = {};  ///< Unless it is awaited.
};

class Task final : public GpuTask {
 public:
  Task(const Layout& layout, Form form, std::shared_ptr<cuda::Pool> pool)
      : layout_(layout),
        form_(form),
        queue_(makeQueue()),
        resources_{layout.gpu, *queue_, std::move(pool)} {}

  Form form() const override { return form_; }

  bool holdStream() noexcept override {
    return static_cast<cuda::TurnQueue&>(*queue_).queueTurns(layout_.stream);
  }

  void capture(Replay replay) override {
    // A graph may outlive its context, and must not keep the pool then.
    cuda::callOnReplay(layout_.stream, [layout = layout_, replay,
                                        pool = std::weak_ptr(resources_.pool)]() noexcept {
      layout.turns->mailbox->clear();
      try {
        replay(std::make_shared<Task>(layout, Form::Queued, pool.lock()));
      } catch (const std::exception&) {
        layout.turns->end(false);
      }
    });
    layout_.turns->queue(layout_.gpu, layout_.stream);
    queue_->end(true);  // Now, and not during a replay.
  }

  void serve() noexcept override { queue_->serve(); }

  bool ready() override {
    if (!reached_) {
      if (!queue_->reached()) {
        return false;
      }
      reached_ = layout_.net.moved = true;
      makeMirror();
    }
    return mirror_ ? mirror_->settled(layout_.net.moved) : mirrored() || takeScratch();
  }
  bool awaitsStream() const override { return !reached_; }

  Executor* executor() override {
    if (!mirrored() && !round_) {
      round_.emplace(resources_, layout_.needs.arithmetic, layout_.net);
    }
    return round_ ? &*round_ : nullptr;
  }
  const char* input() const override { return mirrored() ? inputMirror_ : layout_.input.data(); }
  char* output() const override { return mirrored() ? outputMirror_ : layout_.output.data(); }
  char* scratch() const override { return scratch_.get(); }

  bool finish() override {
    if (mirror_ && layout_.writesOutput) {
      mirror_->store();
    }
    return !mirror_ || mirror_->settled(layout_.net.moved);
  }

  State send(Outbox& outbox, Packing packing) override {
    if (!ready()) {
      return State::Busy;
    }
    if (!sender_) {
      sender_.emplace(resources_,
                      lending_.emplace(resources_, layout_.input.data(), layout_.input.size()),
                      packing, nullptr);
    }
    const bool moved = sender_->advance(outbox, layout_.input.size());
    return stateOf(*sender_, moved);
  }

  State receive(Inbox& inbox, size_t bytes) override {
    if (!ready()) {
      return State::Busy;
    }
    if (!reduction_) {
      reduction_.emplace(resources_, bytes).addMessage();
    }
    const bool received = reduction_->receive(0, inbox);
    const bool formed = reduction_->form(layout_.output.data(), bytes);
    return stateOf(*reduction_, received || formed);
  }

  bool flush(bool moved) override { return queue_->flush(moved); }
  void check() const override { queue_->check(); }

  bool end(bool succeeded) override {
    queue_->cancel();
    if (!queue_->idle()) {
      return false;
    }
    round_.reset();
    sender_.reset();
    lending_.reset();
    reduction_.reset();
    if (mirror_ && !succeeded) {
      mirror_->noteFailure();
    }
    mirror_.reset();
    scratch_.reset();
    resources_.pool.reset();
    queue_->end(succeeded);
    return true;
  }

  std::span<const char* const> paths() const override { return resources_.paths; }

 private:
  std::unique_ptr<cuda::WorkQueue> makeQueue() const {
    if (layout_.turns) {
      return std::make_unique<cuda::TurnQueue>(layout_.gpu, *layout_.turns);
    }
    return std::make_unique<cuda::LaunchedQueue>(layout_.gpu, layout_.stream);
  }

  bool mirrored() const { return outputMirror_ != nullptr; }

  // If there is no room, the executor does as well: the messages and the bits are the same.
  void makeMirror() {
    if (layout_.turns && layout_.turns->outputMirror != nullptr) {
      inputMirror_ = layout_.turns->inputMirror;
      outputMirror_ = layout_.turns->outputMirror;
    } else if (layout_.needs.mirrored && mirror_.emplace(*queue_, layout_.input, layout_.output,
                                                         layout_.needs.sharesMirror)) {
      inputMirror_ = mirror_->input();
      outputMirror_ = mirror_->output();
    } else {
      mirror_.reset();
      return;
    }
    const bool shared = mirror_ && mirror_->isShared();
    resources_.note(shared ? "on a copy in the shared heap, because it is small"
                           : "on a copy in host memory, because it is small");
    if (layout_.needs.sharesMirror && !shared) {
      resources_.note("outside the shared heap, because its pinned part has no room");
    }
  }

  bool takeScratch() {
    const size_t bytes = layout_.needs.scratchBytes;
    cuda::Pool* const pool = resources_.pool.get();
    if (bytes == 0 || scratch_ || (pool != nullptr && (scratch_ = pool->takeScratch(bytes)))) {
      return true;
    }
    overflows_ = overflows_ || pool == nullptr || pool->overflows(bytes);
    if (overflows_) {
      resources_.note("with scratch in host memory, because the pool on the GPU has no room");
      scratch_ = cuda::pinned::takeSoon(layout_.gpu, bytes);
    }
    return scratch_ != nullptr;
  }

  template <typename Part>
  State stateOf(const Part& part, bool moved) {
    layout_.net.moved |= moved;
    return part.finished() ? State::Finished : moved || part.busy() ? State::Busy : State::Waiting;
  }

  const Layout layout_;
  const Form form_;
  const std::unique_ptr<cuda::WorkQueue> queue_;
  Resources resources_;
  bool reached_ = false;
  bool overflows_ = false;

  char* inputMirror_ = nullptr;
  char* outputMirror_ = nullptr;
  std::optional<Mirror> mirror_;  // Unless the stream itself makes the copies.
  cuda::Arena::Block scratch_;
  std::optional<CudaExecutor> round_;

  std::optional<Lending> lending_;
  std::optional<Sender> sender_;
  std::optional<CudaReduction> reduction_;
};

}  // namespace

std::shared_ptr<GpuTask> makeTask(Gpu& gpu, const cuda::CallerStream& stream,
                                  const GpuRequest& request, std::shared_ptr<cuda::Pool> pool,
                                  NetState& net) {
  const Form form = stream.capturing()          ? Form::Captured
                    : request.stream.isQueued() ? Form::Queued
                                                : Form::Awaited;
  Layout layout{gpu,
                stream,
                net,
                request.needs,
                {static_cast<const char*>(request.input), request.needs.inputBytes},
                {static_cast<char*>(request.output), request.needs.outputBytes},
                request.writesOutput};
  layout.needs.mirrored &= request.inputBlocks.empty();
  if (form != Form::Awaited) {
    // Its stream copies the output back whatever happens. After a failure that must be NaN, so no
    // peer may be able to write there.
    layout.needs.sharesMirror = false;
    layout.turns = layout.makeTurns(form == Form::Captured);
  } else if (layout.needs.sharesMirror) {
    cuda::pinned::prepareShared(gpu);
  }
  return std::make_shared<Task>(layout, form, std::move(pool));
}

}  // namespace regloo::gpu
