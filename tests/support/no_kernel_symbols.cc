// Each process that starts libfabric reads all the kernel's symbols, to learn whether RDMA NICs
// can reach a GPU. That takes longer than most tests, so a machine without NICs shows it none.

#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] FILE* fopen(const char* path, const char* mode) {
  const bool hidden =
      std::strcmp(path, "/proc/kallsyms") == 0 && ::access("/dev/infiniband", F_OK) != 0;
  const auto next = reinterpret_cast<decltype(&fopen)>(::dlsym(RTLD_NEXT, "fopen"));
  return next(hidden ? "/dev/null" : path, mode);
}
