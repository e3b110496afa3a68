#include "transport/rdma/libfabric/errors.h"

#include <algorithm>
#include <array>
#include <span>

#include "gloo/common/error.h"
#include "gloo/common/logging.h"
#include "transport/rdma/libfabric/library.h"
#include "transport/rdma/pinning.h"

namespace regloo::libfabric {
namespace {

enum class Side : uint8_t { Local, Remote, Either };

struct Meaning {
  int code;
  const char* name;
  Side side;
  const char* cause;
};

constexpr const char* kPeerGone = "The peer has probably ended, or the network to it has failed";
constexpr const char* kNoRoute =
    "The peer's address cannot be reached from this NIC. Check routes, firewalls and REGLOO_CARDS";
constexpr const char* kRejected =
    "The provider rejects the request. FI_LOG_LEVEL=warn makes it say why, and `regloo doctor` "
    "shows which libfabric is loaded";
constexpr const char* kBadKey = "The NIC does not accept the registration of the buffer";

#define REGLOO_NAMED(code) code, #code
constexpr auto kMeanings = std::to_array<Meaning>({
    {REGLOO_NAMED(FI_ENOMEM), Side::Local, nullptr},
    {REGLOO_NAMED(FI_EACCES), Side::Local, kBadKey},
    {REGLOO_NAMED(FI_ENOKEY), Side::Local, kBadKey},
    {REGLOO_NAMED(FI_EMFILE), Side::Local, "Raise the limit on descriptors with `ulimit -n`"},
    {REGLOO_NAMED(FI_ENODEV), Side::Local, "The NIC has gone. See the kernel's log"},
    {REGLOO_NAMED(FI_EOVERRUN), Side::Local, "The completion queue has overflowed"},
    {REGLOO_NAMED(FI_ENOSPC), Side::Either, "For shm, /dev/shm may be too small: see --shm-size"},
    {REGLOO_NAMED(FI_EINVAL), Side::Either, kRejected},
    {REGLOO_NAMED(FI_ENOSYS), Side::Either, kRejected},
    {REGLOO_NAMED(FI_ENODATA), Side::Either, kRejected},
    {REGLOO_NAMED(FI_ENOPROTOOPT), Side::Either, kRejected},
    {REGLOO_NAMED(FI_EOPNOTSUPP), Side::Either, kRejected},
    {REGLOO_NAMED(FI_EOTHER), Side::Either, kRejected},
    {REGLOO_NAMED(FI_EIO), Side::Either, kPeerGone},
    {REGLOO_NAMED(FI_ECANCELED), Side::Remote, kPeerGone},
    {REGLOO_NAMED(FI_ECONNABORTED), Side::Remote, kPeerGone},
    {REGLOO_NAMED(FI_ECONNRESET), Side::Remote, kPeerGone},
    {REGLOO_NAMED(FI_ENOTCONN), Side::Remote, kPeerGone},
    {REGLOO_NAMED(FI_ESHUTDOWN), Side::Remote, kPeerGone},
    {REGLOO_NAMED(FI_ETIMEDOUT), Side::Remote, kPeerGone},
    {REGLOO_NAMED(FI_EREMOTEIO), Side::Remote, kPeerGone},
    {REGLOO_NAMED(FI_ECONNREFUSED), Side::Remote, kNoRoute},
    {REGLOO_NAMED(FI_EHOSTUNREACH), Side::Remote, kNoRoute},
    {REGLOO_NAMED(FI_ENETUNREACH), Side::Remote, kNoRoute},
    {REGLOO_NAMED(FI_ETRUNC), Side::Remote, "A packet was longer than the two ends had agreed"},
});
#undef REGLOO_NAMED

constexpr auto kEfaMeanings = std::to_array<Meaning>({
    {5, "bad local key", Side::Local, kBadKey},
    {7, "bad remote key", Side::Remote, "The peer has withdrawn its memory, probably by ending"},
    {9, "no such queue pair", Side::Remote, "The peer's process has ended"},
    {10, "receiver not ready", Side::Remote, "The peer has stopped taking packets"},
    {13, "unresponsive peer", Side::Remote, kPeerGone},
    {14, "unknown sender", Side::Remote, "The peer does not know this NIC; it may have restarted"},
    {15, "unreachable peer", Side::Remote, kSecurityGroupAdvice},
    // From 1.22, the provider tells apart two kinds of 13.
    {4124, "unresponsive peer that had answered before", Side::Remote, kPeerGone},
    {4126, "unresponsive peer, before its handshake", Side::Remote, kPeerGone},
});

const Meaning* find(std::span<const Meaning> meanings, int code) {
  const auto found = std::ranges::find(meanings, code, &Meaning::code);
  return found != meanings.end() ? &*found : nullptr;
}

Meaning meaningOf(const Status& status) {
  const Meaning* meaning = find(kEfaMeanings, status.efaCode);
  meaning = meaning != nullptr ? meaning : find(kMeanings, status.code);
  return meaning != nullptr ? *meaning : Meaning{status.code, "", Side::Either, kRejected};
}

}  // namespace

std::string Status::explain(std::string_view action, size_t neededBytes) const {
  const Meaning* const general = find(kMeanings, code);
  std::string text =
      gloo::MakeString(action, " failed with ", general != nullptr ? general->name : "an error",
                       " (", -code, ", ", library().strerror(code));
  if (const Meaning* const special = find(kEfaMeanings, efaCode)) {
    text += gloo::MakeString("; EFA status ", efaCode, ", ", special->name);
  }
  if (!providerText.empty()) {
    text += "; the provider says \"" + providerText + "\"";
  }
  const char* const cause = meaningOf(*this).cause;
  return text + "). " + (cause != nullptr ? cause : rdma::explainPinFailure(neededBytes));
}

void Status::raise(const char* action) const {
  if (code == FI_ENOMEM) {
    throw NoMemory(*this, action);
  }
  throw gloo::IoException(explain(action));
}

bool Status::isLocal() const {
  return meaningOf(*this).side == Side::Local;
}

bool Status::isRemote() const {
  return meaningOf(*this).side == Side::Remote;
}

void check(ssize_t result, const char* call) {
  if (result < 0) {
    Status{static_cast<int>(-result)}.raise(call);
  }
}

bool optional(ssize_t result, const char* call) {
  if (result < 0) {
    GLOO_DEBUG("Doing without ", call, ": ", library().strerror(static_cast<int>(-result)));
  }
  return result >= 0;
}

}  // namespace regloo::libfabric
