#include "transport/rdma/pinning.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "common/settings.h"
#include "gloo/common/string.h"
#include "os/descriptor.h"
#include "os/host.h"
#include "os/mapped_memory.h"

namespace regloo::rdma {
namespace {

constexpr int kDefaultMebibytes = 32;

// No lock, as a fork could leave it held.
std::atomic<size_t>& taken(bool inBudget = true) {
  static std::atomic<size_t> bytes = 0;
  static std::atomic<size_t> beyond = 0;
  static std::atomic<uint32_t> generation = 0;
  if (generation.exchange(forkGeneration()) != forkGeneration()) {
    bytes = beyond = 0;
  }
  return inBudget ? bytes : beyond;
}

size_t leftToLock() {
  const size_t most = std::min(lockLimit().value_or(SIZE_MAX) / 2, physicalMemory() / 8);
  return most - std::min(most, taken() + taken(false));
}

size_t leftAfter(size_t used) {
  const size_t budget = static_cast<size_t>(readNumber(kPinnedSetting).value_or(kDefaultMebibytes))
                        << 20;
  return budget - std::min(budget, used);
}

}  // namespace

PinnedShare::PinnedShare(size_t wanted, size_t least) : generation_(forkGeneration()) {
  size_t used = taken();
  do {
    bytes_ = std::max(least, std::min(wanted, leftAfter(used)));
  } while (!taken().compare_exchange_weak(used, used + bytes_));
}

PinnedShare PinnedShare::forBuffer(size_t bytes) {
  PinnedShare share;
  share.inBudget_ = readText(kPinnedSetting).has_value();
  // Half, so that one call does not make all the others copy.
  if (bytes <= (share.inBudget_ ? spare() : leftToLock()) / 2) {
    share.generation_ = forkGeneration();
    taken(share.inBudget_) += share.bytes_ = bytes;
  }
  return share;
}

PinnedShare& PinnedShare::operator=(PinnedShare&& other) noexcept {
  std::swap(bytes_, other.bytes_);
  std::swap(inBudget_, other.inBudget_);
  std::swap(generation_, other.generation_);
  return *this;
}

PinnedShare::~PinnedShare() {
  if (generation_ == forkGeneration()) {
    taken(inBudget_) -= bytes_;
  }
}

size_t PinnedShare::left() {
  return leftAfter(taken());
}

size_t PinnedShare::spare() {
  return std::min(left(), leftToLock());
}

std::string explainPinFailure(size_t bytes) {
  if (const auto limit = lockLimit()) {
    return gloo::MakeString(
        "The limit on locked memory is ", *limit, " bytes, and at least ", bytes,
        " more bytes are needed. Raise it with `ulimit -l unlimited`, or start the container with "
        "`--ulimit memlock=-1`");
  }
  return gloo::MakeString(
      "The NIC refuses ", bytes, " more bytes, although this process has pinned only ",
      taken().load(),
      " for its own use. Other processes may have used up the NIC's registrations; lower ",
      kPinnedSetting.name, " in them, or run fewer on this host");
}

}  // namespace regloo::rdma
