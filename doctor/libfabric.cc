#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <memory>
#include <set>
#include <sstream>

#include "common/settings.h"
#include "doctor/checks.h"

namespace regloo::doctor {
namespace {

constexpr const char* kFile = "/libfabric.so.1";
constexpr const char* kEfaInstallation = "/opt/amazon/efa/";
constexpr const char* kOffPath = "off the search path";
constexpr const char* kUsualFolders[] = {
    "/opt/amazon/efa/lib{,64}",
    "/opt/cray/libfabric/*/lib{,64}",
    "/opt/intel/oneapi/mpi/*/{,opt/mpi/}libfabric/lib",
    "/opt/*/lib{,64}",
    "/usr/local/lib{,64}",
};

// Those of RPATH, LD_LIBRARY_PATH and RUNPATH, and the default ones, as they apply to this library.
std::vector<std::string> searchedFolders() {
  Dl_info symbol{};
  link_map* self = nullptr;
  if (::dladdr1(reinterpret_cast<void*>(&searchedFolders), &symbol, reinterpret_cast<void**>(&self),
                RTLD_DL_LINKMAP) == 0) {
    return {};
  }
  const std::unique_ptr<void, int (*)(void*)> handle(
      ::dlopen(self->l_name, RTLD_LAZY | RTLD_NOLOAD), ::dlclose);
  Dl_serinfo sizes{};
  if (!handle || ::dlinfo(handle.get(), RTLD_DI_SERINFOSIZE, &sizes) != 0) {
    return {};
  }
  std::vector<Dl_serinfo> room(sizes.dls_size / sizeof sizes + 1, sizes);
  std::vector<std::string> folders;
  if (::dlinfo(handle.get(), RTLD_DI_SERINFO, room.data()) == 0) {
    const Dl_serpath* const paths = room.front().dls_serpath;
    for (unsigned index = 0; index < sizes.dls_cnt; index++) {
      folders.emplace_back(paths[index].dls_name);
    }
  }
  return folders;
}

struct Copy {
  std::string path;
  std::string where;
};

// A file may come more than once.
std::vector<Copy> findCopies(const Machine& machine) {
  std::vector<Copy> copies;
  for (const std::string& folder : searchedFolders()) {
    copies.push_back({folder + kFile, "on the search path"});
  }
  // Every format of the cache ends with a table of C strings.
  std::istringstream cache(machine.read("/etc/ld.so.cache"));
  for (std::string text; std::getline(cache, text, '\0');) {
    if (text.starts_with('/') && text.ends_with(kFile)) {
      copies.push_back({text, "in the ld.so cache"});
    }
  }
  std::vector<std::string> folders(std::begin(kUsualFolders), std::end(kUsualFolders));
  if (const auto conda = readText({"CONDA_PREFIX", ""})) {
    folders.push_back(*conda + "/lib");
  }
  for (const std::string& folder : folders) {
    for (const std::string& path : machine.match(folder + kFile)) {
      copies.push_back({path, kOffPath});
    }
  }
  return copies;
}

// Loading a copy to ask it would run its code, and its file name does not tell its release.
std::string releaseIn(const std::string& folder, const Machine& machine) {
  std::istringstream description(machine.read(folder + "/pkgconfig/libfabric.pc"));
  for (std::string word; description >> word;) {
    if (word == "Version:" && description >> word) {
      return "release " + word + ", ";
    }
  }
  return "";
}

void listOtherCopies(const std::string& loaded, const Machine& machine, Area& area) {
  std::set<std::string> seen{"", realPath(machine.root + loaded)};
  for (const Copy& copy : findCopies(machine)) {
    if (!seen.insert(realPath(machine.root + copy.path)).second) {
      continue;
    }
    const std::string folder = copy.path.substr(0, copy.path.rfind('/'));
    const bool wanted = machine.uses("libfabric") && copy.path.starts_with(kEfaInstallation);
    const std::string remedy =
        MakeString(wanted ? "This is the copy that came with the EFA driver. " : "",
                   "To use it, put ", folder, " first in LD_LIBRARY_PATH");
    // With nothing loaded, a copy that the loader can find has not lost to another.
    const bool passedOver = wanted || !loaded.empty() || copy.where == kOffPath;
    area.add(copy.path, wanted ? Status::Warning : Status::Note,
             "not loaded: " + releaseIn(folder, machine) + copy.where, passedOver ? remedy : "");
  }
}

void listProviders(const libfabric::Survey& survey, const Machine& machine, Area& area) {
  for (const auto& provider : survey.providers) {
    area.add("provider " + provider.name, Status::Ok, "available", "",
             MakeString(provider.nics, ", "));
  }
  const bool lacksEfa =
      std::ranges::any_of(machine.nics(), &Nic::isEfa) &&
      std::ranges::count(survey.providers, "efa", &libfabric::Survey::Provider::name) == 0;
  if (lacksEfa || survey.providers.empty()) {
    area.add(lacksEfa ? "provider efa" : "providers", machine.without("libfabric"), "absent",
             "Check FI_PROVIDER, and that this copy of libfabric was built with the NIC's "
             "provider. FI_LOG_LEVEL=warn shows why one gives up");
  }
}

}  // namespace

void checkLibfabric(const Machine& machine, Area& area) {
  libfabric::Survey survey;
  area.attempt("library", machine.without("libfabric"), "absent", [&] {
    survey = machine.surveyLibfabric();
    area.add("library", Status::Ok,
             MakeString("release ", survey.loadedVersion, " is loaded from ", survey.path));
    area.add("built against", Status::Ok, "release " + survey.builtVersion);
    listProviders(survey, machine, area);
  });
  listOtherCopies(survey.path, machine, area);
}

}  // namespace regloo::doctor
