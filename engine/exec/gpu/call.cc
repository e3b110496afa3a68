// A collective on GPU memory, before its first round and after its last.

#include "algorithms/selection.h"
#include "common/aligned_buffer.h"
#include "cuda/pointers.h"
#include "engine/exec/call_shape.h"
#include "engine/exec/gpu.h"
#include "engine/exec/gpu/cuda_executor.h"

namespace regloo {
namespace gpu {
namespace {

class Call final : public GpuCall {
 public:
  Call(cuda::Gpu& gpu, const gloo::Call& call, const CallShape& shape, NetState& net)
      : gpu_(gpu),
        shape_(shape),
        net_(net),
        input_(static_cast<const char*>(call.input)),
        output_(static_cast<char*>(call.output)),
        small_(call.inputBlocks == nullptr &&
               std::max(shape.inputBytes(), shape.outputBytes()) <= kHostPathBytes),
        earlier_(gpu, call.stream.get()),
        round_(gpu, shape.arithmetic(), net),
        copyOut_(gpu, gpu.outward()),
        lastWork_(gpu, gpu.inward()) {}

  bool ready() override {
    if (!begun_) {
      if (!earlier_.finished()) {
        return false;
      }
      begun_ = net_.moved = true;
      if (small_) {
        makeMirror();
      }
    }
    net_.moved |= copyOut_.poll();
    return !copyOut_.busy();
  }

  bool awaitsStream() const override { return earlier_.pending(); }
  Executor* executor() override { return mirror_ ? nullptr : &round_; }
  const char* input() const override { return mirror_ ? mirror_->data() : input_; }
  char* output() const override { return mirror_ ? mirror_->data() + mirroredOutputAt() : output_; }

  char* scratch(size_t bytes) override {
    if (bytes > scratchBytes_) {
      scratch_ = gpu_.takeScratch(bytes);
      scratchBytes_ = bytes;
    }
    return scratch_.get();
  }

  bool finish() override {
    const size_t bytes = shape_.outputBytes();
    if (lastWork_.queued() == 0 && bytes > 0 && mirror_ && !leavesOutputAlone()) {
      gpu_.copyIn(output_, output(), bytes);
      lastWork_.add(bytes);
    }
    net_.moved |= lastWork_.poll();
    return !lastWork_.busy();
  }

 private:
  size_t mirroredOutputAt() const { return (shape_.inputBytes() / kCacheLine + 1) * kCacheLine; }

  bool leavesOutputAlone() const {
    return shape_.call().collective == gloo::CollectiveKind::Broadcast && shape_.inputBytes() > 0 &&
           input_ == output_;
  }

  // If the pool is used up, the executor does as well: the messages and the bits are the same.
  void makeMirror() {
    const size_t bytes = mirroredOutputAt() + shape_.outputBytes();
    if (mirror_.emplace(gpu_, bytes).size() < bytes) {
      mirror_.reset();
    } else if (shape_.inputBytes() > 0) {
      gpu_.copy(mirror_->data(), input_, shape_.inputBytes(), gpu_.outward());
      copyOut_.add(shape_.inputBytes());
    }
  }

  cuda::Gpu& gpu_;
  const CallShape& shape_;
  NetState& net_;
  const char* input_;
  char* output_;
  bool small_;
  bool begun_ = false;
  cuda::EarlierWork earlier_;
  std::optional<cuda::PinnedBlock> mirror_;
  cuda::FreeList<char>::Lease scratch_;
  size_t scratchBytes_ = 0;
  CudaExecutor round_;
  cuda::Progress copyOut_;
  cuda::Progress lastWork_;
};

}  // namespace
}  // namespace gpu

std::unique_ptr<GpuCall> openGpuCall(const gloo::Call& call, const CallShape& shape, int groupSize,
                                     NetState& net) {
  cuda::BufferCheck buffers(reduces(call.collective) ? call.elementSize : 1);
  if (call.inputBlocks == nullptr) {
    buffers.add("the input", call.input, shape.inputBytes());
  } else {
    for (int rank = 0; rank < groupSize && shape.inputBytes() > 0; rank++) {
      buffers.add("an input", call.inputBlocks[rank], shape.inputBytes() / groupSize);
    }
  }
  buffers.add("the output", call.output, shape.outputBytes());
  return buffers.gpu() != nullptr ? std::make_unique<gpu::Call>(*buffers.gpu(), call, shape, net)
                                  : nullptr;
}

}  // namespace regloo
