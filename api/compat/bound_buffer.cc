#include "api/buffers.h"
#include "api/compat/completions.h"
#include "common/errors.h"

namespace regloo {
namespace {

class BoundBuffer : public gloo::transport::Buffer, protected Completions {
 public:
  BoundBuffer(Binding binding, void* ptr, size_t size)
      : Buffer(binding.slot, ptr, size), binding_(std::move(binding)) {}

  void send(size_t /*offset*/, size_t /*length*/, size_t /*roffset*/) override {
    reject("is for receiving, and cannot send");
  }
  void waitSend() override { reject("has no send to wait for"); }
  void waitRecv() override { reject("is for sending, and cannot receive"); }

 protected:
  Communicator& communicator() const { return *binding_.communicator; }
  int peer() const { return binding_.peer; }

  Message write(size_t offset, size_t length) const {
    Message message = messageOver(ptr_, size_, offset, length, slot_);
    message.space = Space::Write;
    return message;
  }

  // A timeout closes this pair only.
  void wait(Engine::Guard& guard, const char* what) {
    communicator().awaitMessages(
        guard, [&] { return !empty(); }, *this, what, binding_.timeout, peer());
    take();
  }

  [[noreturn]] void reject(const char* problem) const {
    throwBadArgument(gloo::MakeString("The buffer of rank ", communicator().rank, " in slot ",
                                      slot_, " of its pair with rank ", peer(), " ", problem, "."));
  }

 private:
  Binding binding_;
};

class SendBuffer final : public BoundBuffer {
 public:
  using BoundBuffer::BoundBuffer;
  ~SendBuffer() override { communicator().abandon(*this); }

  void send(size_t offset, size_t length, size_t roffset) override {
    Message message = write(offset, length);
    message.remoteOffset = roffset;
    const auto guard = communicator().lock();
    communicator().startSend(message, peer(), *this);
    unawaited_++;
  }

  void waitSend() override {
    auto guard = communicator().lock();
    if (unawaited_ == 0) {
      BoundBuffer::waitSend();
    }
    unawaited_--;
    wait(guard, "send operation");
  }

 private:
  size_t unawaited_ = 0;
};

/// Keeps one receive posted for as long as it lives.
class RecvBuffer final : public BoundBuffer {
 public:
  RecvBuffer(Binding binding, void* ptr, size_t size) : BoundBuffer(std::move(binding), ptr, size) {
    const auto guard = communicator().lock();
    if (communicator().receiving(write(0, size), peer())) {
      reject("exists already. Destroy it first, or use another slot");
    }
    post();
  }
  ~RecvBuffer() override { communicator().abandon(*this); }

  void waitRecv() override {
    auto guard = communicator().lock();
    if (empty() && failure_) {
      std::rethrow_exception(failure_);
    }
    wait(guard, "recv operation");
  }

 private:
  void post() {
    const int rank = peer();
    communicator().startReceive(write(0, size_), {&rank, 1}, *this);
  }

  void finished(const Outcome& outcome) override {
    Completions::finished(outcome);
    failure_ = outcome.error;
    if (!failure_) {
      post();
    }
  }

  std::exception_ptr failure_;
};

}  // namespace

std::unique_ptr<gloo::transport::Buffer> makeSendBuffer(Binding binding, void* ptr, size_t size) {
  return std::make_unique<SendBuffer>(std::move(binding), ptr, size);
}

std::unique_ptr<gloo::transport::Buffer> makeRecvBuffer(Binding binding, void* ptr, size_t size) {
  return std::make_unique<RecvBuffer>(std::move(binding), ptr, size);
}

}  // namespace regloo
