#include "os/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <csignal>

#include "gloo/common/error.h"

namespace regloo {
namespace {

// Debian's libfabric brings in a library whose constructor takes over these signals.
void* loadWithoutHandlers(const char* name) {
  constexpr std::array kSignals{SIGABRT, SIGBUS, SIGILL, SIGINT, SIGSEGV, SIGTERM};
  std::array<struct sigaction, kSignals.size()> before{};
  for (size_t index = 0; index < kSignals.size(); index++) {
    ::sigaction(kSignals[index], nullptr, &before[index]);
  }
  void* const handle = ::dlopen(name, RTLD_NOW | RTLD_LOCAL);
  for (size_t index = 0; index < kSignals.size(); index++) {
    ::sigaction(kSignals[index], &before[index], nullptr);
  }
  return handle;
}

}  // namespace

SharedLibrary::SharedLibrary(const char* name, const char* remedy)
    : handle_(loadWithoutHandlers(name)) {
  if (handle_ == nullptr) {
    throw gloo::InvalidOperationException(
        gloo::MakeString(name, " cannot be loaded (", ::dlerror(), "). ", remedy));
  }
}

bool SharedLibrary::isLoaded(const char* name) {
  return ::dlopen(name, RTLD_LAZY | RTLD_NOLOAD) != nullptr;
}

uint64_t SharedLibrary::loadCount() {
  uint64_t count = 0;
  ::dl_iterate_phdr(
      [](dl_phdr_info* first, size_t /*size*/, void* result) {
        *static_cast<uint64_t*>(result) = first->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

std::string SharedLibrary::path() const {
  const link_map* map = nullptr;
  return ::dlinfo(handle_, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
}

void* SharedLibrary::address(const char* symbol) const {
  return ::dlsym(handle_, symbol);
}

void SharedLibrary::reportMissing(const char* symbol) const {
  throw gloo::InvalidOperationException(
      gloo::MakeString(path(), " has no ", symbol, ". Install a newer release of it."));
}

}  // namespace regloo
