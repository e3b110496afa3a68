#include "engine/exec/gpu/task.h"

#include "cuda/graph.h"
#include "cuda/launched_queue.h"
#include "cuda/pinned.h"
#include "cuda/turn_queue.h"
#include "engine/exec/gpu/cuda_executor.h"

namespace regloo::gpu {
namespace {

using cuda::Gpu;
using State = Executor::State;
using Form = GpuTask::Form;

// Each costs the caller some microseconds.
constexpr uint32_t kMostTurns = 32;

/// What is the same in each replay.
struct Layout {
  cuda::Turns turns() const {
    const std::span spoilt(output, writesOutput ? needs.outputBytes : 0);
    return {std::min(needs.batches + 1, kMostTurns), std::max(needs.inputBytes, needs.outputBytes),
            needs.arithmetic.type, spoilt};
  }

  Gpu& gpu;
  cuda::CallerStream stream;
  NetState& net;
  GpuNeeds needs;
  const char* input;
  char* output;
  bool writesOutput;
};

class Task final : public GpuTask {
 public:
  /// `mailbox` is null if it is awaited.
  Task(const Layout& layout, Form form, std::shared_ptr<cuda::Mailbox> mailbox,
       std::shared_ptr<cuda::Pool> pool)
      : layout_(layout),
        form_(form),
        mailbox_(std::move(mailbox)),
        queue_(makeQueue()),
        resources_{layout.gpu, *queue_, std::move(pool)} {}

  Form form() const override { return form_; }

  bool holdStream() noexcept override {
    return static_cast<cuda::TurnQueue&>(*queue_).queueTurns(layout_.stream);
  }

  void capture(Replay replay) override {
    // A graph may outlive its context, and must not keep the pool then.
    cuda::callOnReplay(layout_.stream, [layout = layout_, mailbox = mailbox_, replay,
                                        pool = std::weak_ptr(resources_.pool)]() noexcept {
      mailbox->clear();
      try {
        replay(std::make_shared<Task>(layout, Form::Queued, mailbox, pool.lock()));
      } catch (const std::exception&) {
        mailbox->end(GpuMailbox::kFailed);
      }
    });
    layout_.turns().queue(layout_.gpu, layout_.stream, *mailbox_);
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
    layout_.net.moved |= copyOut_.poll();
    return !copyOut_.busy() && (mirror_ || takeScratch());
  }
  bool awaitsStream() const override { return !reached_; }

  Executor* executor() override {
    if (!mirror_ && !round_) {
      round_.emplace(resources_, layout_.needs.arithmetic, layout_.net);
    }
    return round_ ? &*round_ : nullptr;
  }
  const char* input() const override { return mirror_ ? mirror_.get() : layout_.input; }
  char* output() const override { return mirror_ ? mirror_.get() + outputAt() : layout_.output; }
  char* scratch() const override { return scratch_.get(); }

  bool finish() override {
    const size_t bytes = layout_.needs.outputBytes;
    if (mirror_ && layout_.writesOutput && copyIn_.queued() < bytes) {
      copyIn_.push(cuda::copyJob(layout_.output, output(), bytes, GpuJob::Kind::CopyIn), bytes);
    }
    layout_.net.moved |= copyIn_.poll();
    return !copyIn_.busy();
  }

  State send(Outbox& outbox, Packing packing) override {
    if (!ready()) {
      return State::Busy;
    }
    if (!sender_) {
      sender_.emplace(resources_,
                      lending_.emplace(resources_, layout_.input, layout_.needs.inputBytes),
                      packing, nullptr);
    }
    const bool moved = sender_->advance(outbox, layout_.needs.inputBytes);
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
    const bool formed = reduction_->form(layout_.output, bytes);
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
    mirror_.reset();
    scratch_.reset();
    resources_.pool.reset();
    queue_->end(succeeded);
    return true;
  }

  std::span<const char* const> paths() const override { return resources_.paths; }

 private:
  std::unique_ptr<cuda::WorkQueue> makeQueue() const {
    if (mailbox_) {
      return std::make_unique<cuda::TurnQueue>(layout_.gpu, mailbox_, layout_.turns());
    }
    return std::make_unique<cuda::LaunchedQueue>(layout_.gpu, layout_.stream);
  }

  size_t outputAt() const {
    const GpuNeeds& needs = layout_.needs;
    const bool inPlace = layout_.input == layout_.output && needs.inputBytes == needs.outputBytes;
    return inPlace ? 0 : (needs.inputBytes / kCacheLine + 1) * kCacheLine;
  }

  // If there is no room, the executor does as well: the messages and the bits are the same.
  void makeMirror() {
    const GpuNeeds& needs = layout_.needs;
    if (needs.mirrored && (mirror_ = cuda::pinned::takeIfSpare(outputAt() + needs.outputBytes))) {
      resources_.note("on a copy in host memory, because it is small");
      if (needs.inputBytes > 0) {
        copyOut_.push(cuda::copyJob(mirror_.get(), layout_.input, needs.inputBytes),
                      needs.inputBytes);
      }
    }
  }

  bool takeScratch() {
    const size_t bytes = layout_.needs.scratchBytes;
    cuda::Pool* const pool = resources_.pool.get();
    if (bytes == 0 || scratch_ || (pool != nullptr && (scratch_ = pool->takeScratch(bytes)))) {
      return true;
    }
    overflows_ = overflows_ || pool == nullptr || pool->overflows();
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
  const std::shared_ptr<cuda::Mailbox> mailbox_;
  const std::unique_ptr<cuda::WorkQueue> queue_;
  Resources resources_;
  bool reached_ = false;
  bool overflows_ = false;

  cuda::Arena::Block mirror_;
  cuda::Progress copyOut_{*queue_, Gpu::kOutward};
  cuda::Progress copyIn_{*queue_, Gpu::kInward};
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
                static_cast<const char*>(request.input),
                static_cast<char*>(request.output),
                request.writesOutput};
  layout.needs.mirrored &= request.inputBlocks.empty();
  return std::make_shared<Task>(
      layout, form, form == Form::Awaited ? nullptr : std::make_shared<cuda::Mailbox>(gpu),
      std::move(pool));
}

}  // namespace regloo::gpu
