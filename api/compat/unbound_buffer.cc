#include <algorithm>
#include <tuple>

#include "api/buffers.h"
#include "api/compat/completions.h"
#include "api/compat/remote_key.h"
#include "api/host_pointers.h"
#include "common/deadline.h"
#include "common/errors.h"

namespace regloo {
namespace {

using gloo::transport::RemoteKey;
using std::chrono::milliseconds;

class EngineUnboundBuffer final : public gloo::transport::UnboundBuffer {
 public:
  EngineUnboundBuffer(std::shared_ptr<Communicator> communicator, milliseconds timeout, void* ptr,
                      size_t size)
      : UnboundBuffer(ptr, size), communicator_(std::move(communicator)), timeout_(timeout) {}

  // NOLINTNEXTLINE(bugprone-exception-escape): a guard throws only if the engine is inherited
  ~EngineUnboundBuffer() override {
    if (region_ && communicator_->engine()->inherited()) {
      std::ignore = region_.release();  // The registration is the parent's.
    } else if (region_) {
      const auto guard = communicator_->lock();
      region_.reset();
    }
    for (const Direction* direction : {&sends_, &receives_}) {
      if (direction->posted > 0) {
        communicator_->abandon(direction->completions);
      }
    }
  }

  void send(int dstRank, uint64_t slot, size_t offset, size_t nbytes) override {
    requireHostPointer(ptr, size, "send", communicator_->rank);
    Message message = over(slot, offset, nbytes);
    message.confirmed = true;
    const auto guard = communicator_->lock();
    communicator_->startSend(message, dstRank, sends_.completions);
    sends_.posted++;
  }

  void recv(int srcRank, uint64_t slot, size_t offset, size_t nbytes) override {
    receive({&srcRank, 1}, over(slot, offset, nbytes));
  }

  void recv(std::vector<int> srcRanks, uint64_t slot, size_t offset, size_t nbytes) override {
    // PyTorch lists ranks twice.
    std::sort(srcRanks.begin(), srcRanks.end());
    srcRanks.erase(std::unique(srcRanks.begin(), srcRanks.end()), srcRanks.end());
    receive(srcRanks, over(slot, offset, nbytes));
  }

  std::unique_ptr<RemoteKey> getRemoteKey() const override {
    const auto guard = communicator_->lock();
    if (!region_) {
      region_ = communicator_->expose(over(0, 0, size).data, size);
    }
    return region_ ? std::make_unique<RegionKey>(communicator_->rank, size, region_->key())
                   : UnboundBuffer::getRemoteKey();
  }

  void put(const RemoteKey& key, uint64_t /*slot*/, size_t offset, size_t roffset,
           size_t nbytes) override {
    access(true, key, over(0, offset, nbytes), roffset);
  }

  void get(const RemoteKey& key, uint64_t /*slot*/, size_t offset, size_t roffset,
           size_t nbytes) override {
    access(false, key, over(0, offset, nbytes), roffset);
  }

  bool waitRecv(int* rank, milliseconds timeout) override {
    return wait(receives_, "recv operation", rank, timeout);
  }

  bool waitSend(int* rank, milliseconds timeout) override {
    return wait(sends_, "send operation", rank, timeout);
  }

  void abortWaitRecv() override { abort(receives_); }
  void abortWaitSend() override { abort(sends_); }

 private:
  struct Direction {
    Completions completions;
    size_t posted = 0;  // And not yet taken by a wait.
    bool aborted = false;
  };

  Message over(uint64_t slot, size_t offset, size_t nbytes) const {
    const size_t rest = size - std::min(size, offset);
    return messageOver(ptr, size, offset, nbytes == kUnspecifiedByteCount ? rest : nbytes, slot);
  }

  void receive(std::span<const int> ranks, const Message& message) {
    requireHostPointer(ptr, size, "recv", communicator_->rank);
    const auto guard = communicator_->lock();
    communicator_->startReceive(message, ranks, receives_.completions);
    receives_.posted++;
  }

  void access(bool writes, const RemoteKey& key, const Message& local, size_t remoteOffset) {
    const auto* const ours = dynamic_cast<const RegionKey*>(&key);
    if (ours == nullptr) {
      throw gloo::InvalidOperationException(
          "A put or get needs a key from getRemoteKey or deserializeRemoteKey, which only ibverbs "
          "has.");
    }
    if (remoteOffset > key.size || local.size > key.size - remoteOffset) {
      throwBadArgument(gloo::MakeString(local.size, " bytes at offset ", remoteOffset,
                                        " do not fit the ", key.size, " bytes of rank ", key.rank,
                                        "'s buffer."));
    }
    const auto guard = communicator_->lock();
    communicator_->startRma({writes, local.data, local.size, ours->bytes, remoteOffset}, key.rank,
                            sends_.completions);
    sends_.posted++;
  }

  bool wait(Direction& direction, const char* what, int* rank, milliseconds timeout) {
    // As in Gloo, a timeout of zero has run out already. Only the context's may mean never.
    timeout =
        timeout == gloo::transport::kUnsetTimeout ? timeout_ : std::max(timeout, milliseconds(1));
    auto guard = communicator_->lock();
    const auto over = [&] { return direction.aborted || !direction.completions.empty(); };
    communicator_->awaitMessages(guard, over, direction.completions, what, timeout);
    if (std::exchange(direction.aborted, false)) {
      return false;
    }
    direction.posted--;
    const int peer = direction.completions.take();
    if (rank != nullptr) {
      *rank = peer;
    }
    return true;
  }

  void abort(Direction& direction) {
    const auto guard = communicator_->lock();
    direction.aborted = true;
  }

  std::shared_ptr<Communicator> communicator_;
  milliseconds timeout_;
  Direction sends_;
  Direction receives_;
  mutable std::unique_ptr<gloo::transport::Region> region_;  // From the first key on.
};

}  // namespace

std::unique_ptr<gloo::transport::UnboundBuffer> makeUnboundBuffer(
    std::shared_ptr<Communicator> communicator, milliseconds timeout, void* ptr, size_t size) {
  return std::make_unique<EngineUnboundBuffer>(std::move(communicator), timeout, ptr, size);
}

Message messageOver(void* ptr, size_t size, size_t offset, size_t length, uint64_t tag) {
  if (offset > size || length > size - offset) {
    throwBadArgument(gloo::MakeString("A message of ", length, " bytes at offset ", offset,
                                      " does not fit its buffer of ", size, " bytes."));
  }
  if (ptr == nullptr && length > 0) {
    throwBadArgument(gloo::MakeString("A message of ", length, " bytes has a null buffer."));
  }
  return {Space::Message, tag, static_cast<char*>(ptr) + offset, length};
}

}  // namespace regloo
