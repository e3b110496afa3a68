#include "api/compat/pair.h"

#include "api/buffers.h"
#include "api/host_pointers.h"
#include "common/errors.h"

namespace regloo {
namespace {

using gloo::transport::Buffer;
using gloo::transport::RemoteKey;
using gloo::transport::UnboundBuffer;

/// A rank has one address for all its pairs: its record.
class RecordAddress final : public gloo::transport::Address {
 public:
  explicit RecordAddress(Communicator& communicator) : communicator_(communicator) {}

  std::string str() const override { return communicator_.ownName(); }
  std::vector<char> bytes() const override { return communicator_.startUp().record(); }

 private:
  Communicator& communicator_;
};

class EnginePair final : public gloo::transport::Pair {
 public:
  EnginePair(const gloo::transport::Context& owner, std::shared_ptr<Communicator> communicator,
             int peer)
      : owner_(owner),
        communicator_(std::move(communicator)),
        peer_(peer),
        address_(*communicator_) {
    setLocalRank(communicator_->localRank());
  }

  const gloo::transport::Address& address() const override { return address_; }

  void connect(const std::vector<char>& bytes) override {
    if (!isOwn()) {
      communicator_->startUp().introduce(peer_, bytes);
      communicator_->transportTo(peer_, owner_.getTimeout());
    }
  }

  void close() override {
    if (!isOwn()) {
      communicator_->disconnect(peer_);
    }
  }

  bool isConnected() override { return !isOwn() && communicator_->isConnectedTo(peer_); }

  void setSync(bool enable, bool /*busyPoll*/) override {
    if (!enable) {
      throw gloo::InvalidOperationException("A pair can only be switched to sync mode, not back.");
    }
  }

  std::unique_ptr<Buffer> createSendBuffer(int slot, void* ptr, size_t size) override {
    requireHostPointer(ptr, size, "createSendBuffer", communicator_->rank);
    return makeSendBuffer(binding(slot), ptr, size);
  }

  std::unique_ptr<Buffer> createRecvBuffer(int slot, void* ptr, size_t size) override {
    requireHostPointer(ptr, size, "createRecvBuffer", communicator_->rank);
    return makeRecvBuffer(binding(slot), ptr, size);
  }

  void send(UnboundBuffer* buf, uint64_t tag, size_t offset, size_t nbytes) override {
    checked(buf).send(peer_, tag, offset, nbytes);
  }

  void recv(UnboundBuffer* buf, uint64_t tag, size_t offset, size_t nbytes) override {
    checked(buf).recv(peer_, tag, offset, nbytes);
  }

  void put(UnboundBuffer* buf, const RemoteKey& key, uint64_t slot, size_t offset, size_t roffset,
           size_t nbytes) override {
    checked(buf).put(key, slot, offset, roffset, nbytes);
  }

  void get(UnboundBuffer* buf, const RemoteKey& key, uint64_t slot, size_t offset, size_t roffset,
           size_t nbytes) override {
    checked(buf).get(key, slot, offset, roffset, nbytes);
  }

 private:
  bool isOwn() const { return peer_ == communicator_->rank; }

  Binding binding(int slot) const { return {communicator_, peer_, slot, owner_.getTimeout()}; }

  static UnboundBuffer& checked(UnboundBuffer* buf) {
    if (buf == nullptr) {
      throwBadArgument("The buffer given to a pair is null.");
    }
    return *buf;
  }

  const gloo::transport::Context& owner_;
  std::shared_ptr<Communicator> communicator_;
  int peer_;
  RecordAddress address_;
};

}  // namespace

std::unique_ptr<gloo::transport::Pair> makePair(const gloo::transport::Context& owner,
                                                std::shared_ptr<Communicator> communicator,
                                                int peer) {
  return std::make_unique<EnginePair>(owner, std::move(communicator), peer);
}

}  // namespace regloo
