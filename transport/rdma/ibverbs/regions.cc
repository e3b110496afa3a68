#include "transport/rdma/ibverbs/regions.h"

#include <cstring>

#include "common/bytes.h"

namespace regloo::ibverbs {
namespace {

// Copying less is cheaper than registering it.
constexpr size_t kLeastRegistrationBytes = size_t{64} << 10;
// Charged for any registration, so that the budget bounds their number too.
constexpr size_t kLeastChargeBytes = size_t{256} << 10;
constexpr size_t kMostAdmittedBytes = size_t{8} << 20;

class FinishedMove final : public Move {
  bool finished() override { return true; }
};

/// A part of a registration that outlasts it.
class EnrolledRegion final : public Region {
 public:
  explicit EnrolledRegion(Key key) : key_(key) {}

  size_t size() const override { return key_.size; }
  std::string key() const override { return std::string(viewOf(key_)); }

 private:
  Key key_;
};

}  // namespace

Key Key::of(const Move::Order& order) {
  const auto key = valueIn<Key>(order.key);
  if (!key) {
    throw gloo::IoException("the remote key is not one of ibverbs");
  }
  rdma::requireWithin(order, key->size);
  return *key;
}

Registration::Registration(const Nic& nic, char* data, size_t size, int access) {
  if (size < kLeastRegistrationBytes || !nic.survivesFork) {
    return;
  }
  // Half of what is left, so that one call does not make all the others copy.
  if (const size_t spare = rdma::PinnedShare::spare(); spare >= kLeastChargeBytes) {
    share = rdma::PinnedShare(std::max(std::min(size, spare / 2), kLeastChargeBytes));
  }
  if (share.bytes() < kLeastChargeBytes) {
    share = {};
  }
  for (size = std::min(size, share.bytes()); !region && size >= kLeastRegistrationBytes;
       size /= 2) {
    region.reset(verbs().regMr(nic.domain.get(), data, size, access | kRelaxedOrdering));
  }
}

const ibv_mr* registrationOf(const Nic& nic, rdma::Pinnable& memory) {
  std::shared_ptr<void>& kept = memory.registrations[&nic];
  if (!kept) {
    auto made = std::make_shared<Registration>();
    made->share = rdma::PinnedShare::forBuffer(memory.size);
    const int access =
        IBV_ACCESS_REMOTE_READ | (memory.writable ? IBV_ACCESS_LOCAL_WRITE : 0) | kRelaxedOrdering;
    if (made->share.bytes() == 0) {
      return nullptr;  // The budget may have room later.
    }
    made->region.reset(verbs().regMr(nic.domain.get(), memory.data, memory.size, access));
    if (!made->region) {
      made->share = {};
    }
    kept = std::move(made);
  }
  return static_cast<const Registration*>(kept.get())->region.get();
}

class Regions::Registered final : public Region {
 public:
  Registered(Regions& owner, Registration registration)
      : owner_(owner), registration_(std::move(registration)) {
    if (const ibv_mr* const region = registration_.region.get()) {
      key_ = {reinterpret_cast<uintptr_t>(region->addr), region->length, region->rkey};
      owner_.open_[key_.remoteKey] = {static_cast<char*>(region->addr), region->length};
    }
  }
  ~Registered() override {
    if (registration_.region) {
      owner_.open_.erase(key_.remoteKey);
    }
  }

  size_t size() const override { return key_.size; }
  std::string key() const override { return std::string(viewOf(key_)); }

 private:
  Regions& owner_;
  Registration registration_;
  Key key_{};
};

std::unique_ptr<Region> Regions::admit(char* data, size_t size) {
  if (const ibv_mr* const region = nic_.findEnrolled(data, size)) {
    return std::make_unique<EnrolledRegion>(
        Key{reinterpret_cast<uintptr_t>(data), size, region->rkey});
  }
  Registration registration(nic_, data, std::min(size, kMostAdmittedBytes),
                            IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  return registration.region ? std::make_unique<Registered>(*this, std::move(registration))
                             : nullptr;
}

std::unique_ptr<Region> Regions::lend(rdma::Pinnable& memory, char* data, size_t size) {
  if (const ibv_mr* const region = registrationOf(nic_, memory)) {
    return std::make_unique<EnrolledRegion>(
        Key{reinterpret_cast<uintptr_t>(data), size, region->rkey});
  }
  Registration registration(nic_, data, size, IBV_ACCESS_REMOTE_READ);
  return registration.region ? std::make_unique<Registered>(*this, std::move(registration))
                             : nullptr;
}

std::unique_ptr<Region> Regions::expose(char* data, size_t size) {
  Registration registration;
  if (size > 0) {
    registration.region.reset(
        verbs().regMr(nic_.domain.get(), data, size,
                      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ));
    if (const int error = errno; !registration.region) {
      nic_.fail("ibv_reg_mr", error,
                error == EFAULT ? "The buffer must be writable host memory"
                                : rdma::explainPinFailure(size));
    }
  }
  return std::make_unique<Registered>(*this, std::move(registration));
}

std::unique_ptr<Move> Regions::moveWithin(const Move::Order& order) const {
  if (const Key key = Key::of(order); order.size > 0) {
    const auto region = open_.find(key.remoteKey);
    if (region == open_.end() || region->second.size() != key.size) {
      throw gloo::IoException("the buffer of that key no longer exists");
    }
    char* const remote = region->second.data() + order.offset;
    std::memmove(order.writes ? remote : order.local, order.writes ? order.local : remote,
                 order.size);
  }
  return std::make_unique<FinishedMove>();
}

}  // namespace regloo::ibverbs
