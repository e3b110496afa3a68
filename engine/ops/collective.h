#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/exec/call_shape.h"
#include "engine/exec/gpu.h"
#include "engine/exec/host_executor.h"
#include "engine/exec/inline_executor.h"
#include "engine/exec/shared_allreduce.h"
#include "engine/ops/operation.h"

namespace regloo {

/// Thrown inside a collective that has had data from a rank which is making another call.
struct CallMismatch : std::exception {
  CallMismatch(int rank, Fingerprint call) : rank(rank), call(call) {}
  int rank;
  Fingerprint call;
};

/// Runs a call's schedules, segment by segment and round by round. Its group keeps it for the next
/// call, which then needs no allocation and, if it has the same shape, no planning.
class Collective final : public Operation {
 public:
  explicit Collective(const OperationContext& context);

  bool fits(const gloo::Call& call) const { return shape_ && shape_->matches(call); }
  /// Makes it fit the call. Throws EnforceNotMet if that is not valid.
  void reshape(const gloo::Call& call);
  /// Takes the buffers of a call that fits, and throws EnforceNotMet if they are not valid. Its
  /// function and `inputBlocks` must outlive the operation.
  void prepare(const gloo::Call& call);
  /// Comes after that, for buffers on a GPU.
  void useGpu(std::shared_ptr<GpuTask> task);
  void begin(const Key& key);
  /// Tries to make the whole call here and now. If it fails, `advance` does what is left.
  bool runInline(SpinWait& spin);
  /// Lets go of streams and scratch.
  void end();
  CallBuffers& buffers() { return buffers_; }
  const Key& key() const { return key_; }
  Fingerprint fingerprint() const { return shape_->fingerprint(); }
  const CallShape& shape() const { return *shape_; }
  bool awaitsStream() const { return gpu && gpu->awaitsStream(); }
  /// The ranks that this one exchanges data with in any round, with repeats.
  std::vector<int> partners() const;
  /// Takes a stream of this call, and leaves a spare inbox in its place.
  void adopt(std::unique_ptr<Inbox>& stream);
  /// Null unless it has a stream to that rank.
  Outbox* outboxTo(int rank);

  bool advance() override;
  uint64_t departures() override {
    uint64_t sum = 0;
    for (Channel* channel : open_) {
      sum += channel->outbox.departures();
    }
    return sum;
  }
  void releaseBuffers() noexcept override;
  const Key* callKey() const override { return &key_; }
  std::string describe() const override {
    return shape_->describe() + (shape_->call().stream.isCuda() ? " in GPU memory" : "");
  }
  std::vector<int> awaited() const override;
  int firstAwaited() const override;

 private:
  bool awaitGpu();
  bool runShared();
  bool runSchedules();
  bool startNextRound();
  void reserveScratch();
  Encoding encodingOf(int partial) const;
  Executor::Port portFor(const Operand& operand);
  Packing packingOf(const Step& step, const Operand& destination) const;
  Channel& channelTo(int rank);
  Member::Traffic& trafficWith(const Operand& peer) const {
    return roster().member(static_cast<int>(peer.index)).traffic;
  }
  [[noreturn]] void reportWrongLength(const WrongLength& wrong) const;

  std::optional<CallShape> shape_;
  Schedule schedule_;
  std::optional<size_t> scheduledSegment_;
  CallBuffers buffers_;
  std::vector<std::unique_ptr<Channel>> channels_;  // By rank; all that any call has used.
  std::vector<Channel*> open_;
  HostCombiner host_;
  HostExecutor round_;
  InlineExecutor inline_;
  SharedAllreduce shared_{host_};
  uint64_t runs_ = 0;  // Of this shape, before it was compiled.

  Key key_{};
  const char* input_ = nullptr;
  const void* const* inputBlocks_ = nullptr;
  char* output_ = nullptr;
  float* residual_ = nullptr;
  Executor* executor_ = nullptr;  // Null until the buffers are ready.
  AlignedBuffer hostScratch_;
  char* wide_ = nullptr;  // Both kinds of scratch share one block.
  char* scratch_ = nullptr;
  size_t segment_ = 0;
  size_t nextRound_ = 0;
  size_t stepsToSkip_ = 0;  // Done by InlineExecutor.
  bool begun_ = false;
  bool inRound_ = false;
  std::optional<CallMismatch> mismatch_;
};

/// Null for a send or a receive.
inline Collective* asCollective(Operation& operation) {
  return operation.kind == Operation::Kind::Collective ? static_cast<Collective*>(&operation)
                                                       : nullptr;
}

}  // namespace regloo
