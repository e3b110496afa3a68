#include "transport/rdma/libfabric/library.h"

#include <algorithm>
#include <filesystem>

#include "common/settings.h"
#include "gloo/common/error.h"
#include "gloo/common/logging.h"
#include "os/shared_library.h"

namespace regloo::libfabric {
namespace {

// The number asked for changes how providers behave, so it does not follow new releases.
constexpr uint32_t kNewestInterface = FI_VERSION(1, 20);
constexpr uint32_t kOldestInterface = FI_VERSION(1, 9);

constexpr const char* kFile = "libfabric.so.1";

Library load() {
  const SharedLibrary file(chooseFile({"/opt/amazon/efa/lib64", "/opt/amazon/efa/lib"}).c_str(),
                           "Install it (libfabric1 on Debian), or add its folder, such as "
                           "/opt/amazon/efa/lib, to LD_LIBRARY_PATH");
  Library loaded;
  decltype(&::fi_version) version = nullptr;
  file.find("fi_version", version);
  file.find("fi_getinfo", loaded.getinfo);
  file.find("fi_dupinfo", loaded.dupinfo);
  file.find("fi_freeinfo", loaded.freeinfo);
  file.find("fi_fabric", loaded.fabric);
  file.find("fi_strerror", loaded.strerror);
  loaded.loadedVersion = version();
  loaded.interfaceVersion =
      std::min(std::clamp(kBuiltVersion, kEfaInterface, kNewestInterface), loaded.loadedVersion);
  loaded.path = file.path();
  GLOO_INFO("Built with libfabric ", versionText(kBuiltVersion), "; loaded libfabric ",
            versionText(loaded.loadedVersion), " from ", loaded.path, "; asking for interface ",
            versionText(loaded.interfaceVersion));
  if (loaded.loadedVersion < kOldestInterface) {
    throw gloo::InvalidOperationException(
        gloo::MakeString(loaded.path, " is libfabric ", versionText(loaded.loadedVersion),
                         ". Put the folder of release ", versionText(kOldestInterface),
                         " or later first in LD_LIBRARY_PATH"));
  }
  return loaded;
}

}  // namespace

std::string chooseFile(const std::vector<std::string>& preferredFolders) {
  const auto holdsIt = [](const std::filesystem::path& folder) {
    std::error_code absent;
    return std::filesystem::exists(folder / kFile, absent);
  };
  std::string usersFolders = readText({"LD_LIBRARY_PATH", ""}).value_or("");
  std::ranges::replace(usersFolders, ':', ',');
  const auto preferred = std::ranges::find_if(preferredFolders, holdsIt);
  return preferred == preferredFolders.end() || SharedLibrary::isLoaded(kFile) ||
                 std::ranges::any_of(splitList(usersFolders), holdsIt)
             ? kFile
             : *preferred + "/" + kFile;
}

Library& library() {
  static Library& loaded = *new Library(load());  // Devices may outlive static objects.
  return loaded;
}

std::string versionText(uint32_t version) {
  return gloo::MakeString(FI_MAJOR(version), ".", FI_MINOR(version));
}

Info copyOf(const fi_info* info) {
  Info copy(library().dupinfo(info));
  if (!copy) {
    throw std::bad_alloc();
  }
  return copy;
}

}  // namespace regloo::libfabric
