#include "api/buffers.h"
#include "api/completions.h"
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
  void wait(Engine::Turn& turn, const char* what) {
    Group& group = communicator().group();
    const auto over = [&] { return !empty() || group.closed(); };
    if (const auto cause =
            communicator().waitOrExplain(turn, over, *this, what, binding_.timeout)) {
      group.disconnect(peer(), *cause);
      turn.drain();  // Fails this buffer's operations, so that they let go of it.
      throw gloo::IoException(
          gloo::MakeString(what, " failed on ", group.nameOf(group.rank()), ". ", *cause));
    }
    if (empty()) {
      group.requireOpen();
    }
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
    const auto turn = communicator().turn();
    communicator().group().send(message, peer(), *this);
    unawaited_++;
  }

  void waitSend() override {
    auto turn = communicator().turn();
    if (unawaited_ == 0) {
      BoundBuffer::waitSend();
    }
    unawaited_--;
    wait(turn, "send operation");
  }

 private:
  size_t unawaited_ = 0;
};

/// Keeps one receive posted for as long as it lives.
class RecvBuffer final : public BoundBuffer {
 public:
  RecvBuffer(Binding binding, void* ptr, size_t size) : BoundBuffer(std::move(binding), ptr, size) {
    const auto turn = communicator().turn();
    if (communicator().group().receiving(write(0, size), peer())) {
      reject("exists already. Destroy it first, or use another slot");
    }
    post();
  }
  ~RecvBuffer() override { communicator().abandon(*this); }

  void waitRecv() override {
    auto turn = communicator().turn();
    if (empty() && failure_) {
      std::rethrow_exception(failure_);
    }
    wait(turn, "recv operation");
  }

 private:
  void post() {
    const int rank = peer();
    communicator().group().receive(write(0, size_), {&rank, 1}, *this);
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
