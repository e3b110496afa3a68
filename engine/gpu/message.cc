// A send or a receive on GPU memory.

#include "cuda/pointers.h"
#include "engine/gpu.h"
#include "engine/gpu/forming.h"
#include "engine/gpu/sender.h"
#include "engine/messages.h"

namespace regloo {
namespace gpu {
namespace {

using State = Executor::State;

class Transfer final : public GpuMessage {
 public:
  Transfer(cuda::Gpu& gpu, const Message& message, Agenda& agenda)
      : gpu_(gpu),
        data_(message.data),
        size_(message.size),
        agenda_(agenda),
        earlier_(gpu, message.stream.get()) {}

  bool awaitsStream() const override { return earlier_.pending(); }

  State send(Outbox& outbox) override {
    if (!earlier_.finished()) {
      return State::Busy;
    }
    if (!sender_) {
      sender_.emplace(gpu_, data_, size_);
    }
    const bool moved = sender_->advance(outbox, size_);
    return stateOf(*sender_, moved);
  }

  State receive(Inbox& inbox, size_t bytes) override {
    if (!earlier_.finished()) {
      return State::Busy;
    }
    if (!forming_) {
      forming_.emplace(gpu_, bytes).addMessage();
    }
    const bool received = forming_->receive(0, inbox);
    const bool formed = forming_->form(data_, bytes);
    return stateOf(*forming_, received || formed);
  }

 private:
  template <typename Part>
  State stateOf(const Part& part, bool moved) {
    agenda_.moved |= moved;
    return part.finished() ? State::Finished : moved || part.busy() ? State::Busy : State::Waiting;
  }

  cuda::Gpu& gpu_;
  char* data_;
  size_t size_;
  Agenda& agenda_;
  cuda::EarlierWork earlier_;
  std::optional<Sender> sender_;
  std::optional<Forming> forming_;
};

}  // namespace
}  // namespace gpu

std::unique_ptr<GpuMessage> openGpuMessage(const Message& message, Agenda& agenda) {
  cuda::BufferCheck buffer;
  buffer.add("the buffer", message.data, message.size);
  return buffer.gpu() != nullptr ? std::make_unique<gpu::Transfer>(*buffer.gpu(), message, agenda)
                                 : nullptr;
}

}  // namespace regloo
