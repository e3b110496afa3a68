#include <sys/resource.h>

#include <algorithm>

#include "doctor/checks.h"
#include "gloo/common/logging.h"
#include "os/descriptor.h"
#include "rendezvous/launcher/launcher.h"

namespace regloo::doctor {
namespace {

constexpr rlim_t kFewDescriptors = 256;

// A bad value is reported with the settings, or when the ranks meet.
template <typename Read>
size_t zeroIfMalformed(Read read) try {
  return read();
} catch (const gloo::EnforceNotMet&) {
  return 0;
}

void checkLockedMemory(const Machine& machine, Area& area) {
  const std::optional<size_t> limit = machine.lockLimit();
  const std::string value = limit ? MakeString(*limit >> 10, " KiB") : "unlimited";
  const size_t budget = zeroIfMalformed(rdma::PinnedShare::left);
  if (!limit || *limit >= budget) {
    area.add("locked memory", Status::Ok, value);
  } else if (!machine.chosen) {
    area.add("locked memory", Status::Ok, value, "", "only RDMA needs more");
  } else {
    area.add("locked memory", Status::Warning, value,
             MakeString("The NICs may pin ", budget >> 20,
                        " MiB a process. With less they are slower, or fail to start. Raise the "
                        "limit with `ulimit -l unlimited`, or start the container with "
                        "`--ulimit memlock=-1`"));
  }
}

void checkDescriptors(Area& area) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const size_t ranks = zeroIfMalformed([] { return readNumber(findLauncher().size).value_or(1); });
  const auto peers = static_cast<int>(std::clamp<size_t>(ranks, 1, UINT16_MAX) - 1);
  const rlim_t wanted = std::max<rlim_t>(kFewDescriptors, descriptorLimitBehind(peers));
  const std::string value = MakeString(limit.rlim_cur);
  if (limit.rlim_cur >= wanted) {
    return area.add("open files", Status::Ok, value);
  }
  area.add("open files", Status::Warning, value,
           MakeString("Each peer takes a descriptor, and this leaves room for about ", linkBudget(),
                      ". Raise the limit with `ulimit -n ", wanted, "`",
                      limit.rlim_max >= wanted
                          ? ""
                          : MakeString(" once the hard limit of ", limit.rlim_max,
                                       " allows it: see limits.conf, or start the container with "
                                       "`--ulimit nofile=",
                                       wanted, "`")));
}

}  // namespace

void checkLimits(const Machine& machine, Area& area) {
  checkLockedMemory(machine, area);
  checkDescriptors(area);
}

}  // namespace regloo::doctor
