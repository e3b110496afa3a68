#include "transport/ibverbs/regions.h"

#include <cstring>

#include "common/bytes.h"

namespace regloo::ibverbs {
namespace {

// Copying less is cheaper than registering it.
constexpr size_t kLeastLoanBytes = size_t{64} << 10;
// Charged for any loan, so that the budget bounds their number too.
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
  fabric::requireWithin(order, key->size);
  return *key;
}

Loan::Loan(const Card& card, char* data, size_t size, int access) {
  if (size < kLeastLoanBytes || !card.survivesFork) {
    return;
  }
  // Half of what is left, so that one call does not make all the others copy.
  if (const size_t spare = fabric::Allowance::spare(); spare >= kLeastChargeBytes) {
    allowance = fabric::Allowance(std::max(std::min(size, spare / 2), kLeastChargeBytes));
  }
  if (allowance.bytes() < kLeastChargeBytes) {
    allowance = {};
  }
  for (size = std::min(size, allowance.bytes()); !region && size >= kLeastLoanBytes; size /= 2) {
    region.reset(verbs().regMr(card.domain.get(), data, size, access));
  }
}

class Regions::Registered final : public Region {
 public:
  Registered(Regions& owner, Loan loan) : owner_(owner), loan_(std::move(loan)) {
    if (const ibv_mr* const region = loan_.region.get()) {
      key_ = {reinterpret_cast<uintptr_t>(region->addr), region->length, region->rkey};
      owner_.open_[key_.remoteKey] = {static_cast<char*>(region->addr), region->length};
    }
  }
  ~Registered() override {
    if (loan_.region) {
      owner_.open_.erase(key_.remoteKey);
    }
  }

  size_t size() const override { return key_.size; }
  std::string key() const override { return std::string(viewOf(key_)); }

 private:
  Regions& owner_;
  Loan loan_;
  Key key_{};
};

std::unique_ptr<Region> Regions::admit(char* data, size_t size) {
  if (const ibv_mr* const region = card_.findEnrolled(data, size)) {
    return std::make_unique<EnrolledRegion>(
        Key{reinterpret_cast<uintptr_t>(data), size, region->rkey});
  }
  Loan loan(card_, data, std::min(size, kMostAdmittedBytes),
            IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  return loan.region ? std::make_unique<Registered>(*this, std::move(loan)) : nullptr;
}

std::unique_ptr<Region> Regions::expose(char* data, size_t size) {
  Loan loan;
  if (size > 0) {
    loan.region.reset(
        verbs().regMr(card_.domain.get(), data, size,
                      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ));
    if (const int error = errno; !loan.region) {
      card_.fail("ibv_reg_mr", error,
                 error == EFAULT ? "The buffer must be writable host memory"
                                 : fabric::explainPinFailure(size));
    }
  }
  return std::make_unique<Registered>(*this, std::move(loan));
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
