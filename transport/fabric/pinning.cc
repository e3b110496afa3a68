#include "transport/fabric/pinning.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "common/settings.h"
#include "gloo/common/string.h"
#include "os/descriptor.h"

namespace regloo::fabric {
namespace {

constexpr int kDefaultMebibytes = 32;

// No lock, as a fork could leave it held.
std::atomic<size_t>& taken() {
  static std::atomic<size_t> bytes = 0;
  static std::atomic<uint32_t> generation = 0;
  if (generation.exchange(forkGeneration()) != forkGeneration()) {
    bytes = 0;
  }
  return bytes;
}

size_t leftAfter(size_t used) {
  const size_t budget = static_cast<size_t>(readNumber(kPinnedSetting).value_or(kDefaultMebibytes))
                        << 20;
  return budget - std::min(budget, used);
}

bool mayLockAnyAmount() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return ::syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[0].effective & (1U << CAP_IPC_LOCK)) != 0;
}

}  // namespace

Allowance::Allowance(size_t wanted, size_t least) : generation_(forkGeneration()) {
  size_t used = taken();
  do {
    bytes_ = std::max(least, std::min(wanted, leftAfter(used)));
  } while (!taken().compare_exchange_weak(used, used + bytes_));
}

Allowance& Allowance::operator=(Allowance&& other) noexcept {
  std::swap(bytes_, other.bytes_);
  std::swap(generation_, other.generation_);
  return *this;
}

Allowance::~Allowance() {
  if (generation_ == forkGeneration()) {
    taken() -= bytes_;
  }
}

size_t Allowance::left() {
  return leftAfter(taken());
}

size_t Allowance::spare() {
  const size_t used = taken();
  const size_t half = lockLimit().value_or(SIZE_MAX) / 2;
  return std::min(leftAfter(used), half - std::min(half, used));
}

std::optional<size_t> lockLimit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  if (const rlimit raised{limit.rlim_max, limit.rlim_max};
      limit.rlim_cur < limit.rlim_max && ::setrlimit(RLIMIT_MEMLOCK, &raised) == 0) {
    limit = raised;
  }
  if (limit.rlim_cur == RLIM_INFINITY || mayLockAnyAmount()) {
    return std::nullopt;
  }
  return limit.rlim_cur;
}

std::string explainPinFailure(size_t bytes) {
  if (const auto limit = lockLimit()) {
    return gloo::MakeString(
        "The limit on locked memory is ", *limit, " bytes, and at least ", bytes,
        " more bytes are needed. Raise it with `ulimit -l unlimited`, or start the container with "
        "`--ulimit memlock=-1`");
  }
  return gloo::MakeString(
      "The card refuses ", bytes, " more bytes, although this process has pinned only ",
      taken().load(),
      " for its own use. Other processes may have used up the card's registrations; lower ",
      kPinnedSetting.name, " in them, or run fewer on this host");
}

}  // namespace regloo::fabric
