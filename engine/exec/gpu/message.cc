// A send or a receive on GPU memory.

#include "cuda/pointers.h"
#include "engine/exec/gpu.h"
#include "engine/exec/gpu/cuda_reduction.h"
#include "engine/exec/gpu/sender.h"

namespace regloo {
namespace gpu {
namespace {

using State = Executor::State;

class Transfer final : public GpuMessage {
 public:
  Transfer(cuda::Gpu& gpu, char* data, size_t size, gloo::DeviceStream stream, NetState& net)
      : gpu_(gpu), data_(data), size_(size), net_(net), earlier_(gpu, stream.get()) {}

  bool awaitsStream() const override { return earlier_.pending(); }

  State send(Outbox& outbox, Packing packing) override {
    if (!earlier_.finished()) {
      return State::Busy;
    }
    if (!sender_) {
      sender_.emplace(gpu_, data_, size_, packing);
    }
    const bool moved = sender_->advance(outbox, size_);
    return stateOf(*sender_, moved);
  }

  State receive(Inbox& inbox, size_t bytes) override {
    if (!earlier_.finished()) {
      return State::Busy;
    }
    if (!reduction_) {
      reduction_.emplace(gpu_, bytes).addMessage();
    }
    const bool received = reduction_->receive(0, inbox);
    const bool formed = reduction_->form(data_, bytes);
    return stateOf(*reduction_, received || formed);
  }

 private:
  template <typename Part>
  State stateOf(const Part& part, bool moved) {
    net_.moved |= moved;
    return part.finished() ? State::Finished : moved || part.busy() ? State::Busy : State::Waiting;
  }

  cuda::Gpu& gpu_;
  char* data_;
  size_t size_;
  NetState& net_;
  cuda::EarlierWork earlier_;
  std::optional<Sender> sender_;
  std::optional<CudaReduction> reduction_;
};

}  // namespace
}  // namespace gpu

std::unique_ptr<GpuMessage> openGpuMessage(char* data, size_t size, gloo::DeviceStream stream,
                                           NetState& net) {
  cuda::BufferCheck buffer;
  buffer.add("the buffer", data, size);
  return buffer.gpu() != nullptr
             ? std::make_unique<gpu::Transfer>(*buffer.gpu(), data, size, stream, net)
             : nullptr;
}

}  // namespace regloo
