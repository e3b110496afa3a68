#include "common/settings.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <numeric>
#include <set>
#include <string_view>

#include "common/errors.h"
#include "doctor/checks.h"
#include "gloo/call.h"
#include "gloo/short_names.h"
#include "kernels/workers.h"
#include "os/logging.h"
#include "rendezvous/store/store_url.h"
#include "transport/striped/link.h"
#include "transport/tls/credentials.h"

namespace regloo::doctor {
namespace {

constexpr std::string_view kPrefix = "REGLOO_";
constexpr std::string_view kSetByLauncher = "REGLOO_LAUNCH_";
// Those of other libraries that change what this one does.
constexpr const char* kForeignSettings[] = {"FI_EFA_FORK_SAFE",   "FI_PROVIDER",
                                            "FI_PROVIDER_PATH",   "GLOO_LOG_LEVEL",
                                            "GLOO_SOCKET_IFNAME", "RDMAV_FORK_SAFE"};

// For a setting that allows "this, that or other".
void requireListedWord(const Setting& setting) {
  for (const std::string& word : splitList(setting.allowed)) {
    if (word != "or" && word == readWord(setting)) {
      return;
    }
  }
  rejectSetting(setting);
}

// It leaves no file behind.
void requireWritable(const std::string& path) {
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  if (::access(path.c_str(), W_OK) != 0 &&
      (errno != ENOENT || ::access(folder.c_str(), W_OK) != 0)) {
    throwBadArgument(MakeString("It cannot be written: ", errnoText(errno),
                                ". Name a file in a directory that exists"));
  }
}

// Addresses, NICs and certificates are checked by using them.
void validate(const Setting& setting, const std::string& text) {
  const auto is = [&](const Setting& other) {
    return std::string_view(setting.name) == other.name;
  };
  if (is(kFamilySetting) || is(kTransportSetting)) {
    requireListedWord(setting);
  } else if (is(kLogSetting)) {
    checkLogSetting();
  } else if (is(kGidSetting) || is(kTrafficClassSetting)) {
    readNumber(setting, UINT8_MAX);
  } else if (is(kServiceLevelSetting)) {
    readNumber(setting, kHighestServiceLevel);
  } else if (is(kPartitionSetting)) {
    readNumber(setting, UINT16_MAX);
  } else if (is(kPinnedSetting)) {
    readNumber(setting);
  } else if (is(kShmSetting) || is(kCudaIpcSetting) || is(kGpuDirectSetting)) {
    readSwitch(setting);
  } else if (is(kThreadsSetting)) {
    readNumber(setting, Workers::kMostThreads);
  } else if (is(kTimeoutSetting)) {
    readDuration(setting);
  } else if (is(kStripesSetting)) {
    striped::Options::fromSettings();
  } else if (is(kAlgorithmSetting)) {
    gloo::parseAlgorithm(text);
  } else if (is(kStoreSetting)) {
    parseStoreUrl(text);
  } else if (is(kTraceSetting)) {
    requireWritable(text);
  }
}

void checkValue(const Setting& setting, const std::string& text, Area& area) {
  const std::string name = setting.name;
  const std::string shown = name == kSecretSetting.name  ? "set (not shown)"
                            : name == kStoreSetting.name ? withoutPassword(text)
                                                         : text;
  area.attempt(name, Status::Problem, shown.c_str(), [&] {
    validate(setting, text);
    area.add(name, Status::Note, shown);
  });
}

// How many letters must be added, dropped, changed or swapped with the next.
size_t slipsBetween(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> slips(a.size() + 1, std::vector<size_t>(b.size() + 1));
  std::iota(slips[0].begin(), slips[0].end(), 0);
  for (size_t i = 1; i <= a.size(); i++) {
    slips[i][0] = i;
    for (size_t j = 1; j <= b.size(); j++) {
      slips[i][j] = std::min({slips[i - 1][j] + 1, slips[i][j - 1] + 1,
                              slips[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        slips[i][j] = std::min(slips[i][j], slips[i - 2][j - 2] + 1);
      }
    }
  }
  return slips[a.size()][b.size()];
}

// The setting that was probably meant, or null. `name` is in capitals.
const Setting* nearestTo(std::string_view name) {
  const Setting* nearest = nullptr;
  size_t fewest = SIZE_MAX;
  for (const Setting& setting : allSettings()) {
    const size_t slips = slipsBetween(name, setting.name);
    bool close = slips <= 1;  // Without our prefix it is probably another program's.
    if (name.starts_with(kPrefix)) {
      const std::string_view stem = name.substr(kPrefix.size());
      const std::string_view known = setting.name + kPrefix.size();
      close = slips <= known.size() / 3 || stem.find(known) != std::string_view::npos ||
              (stem.size() >= 3 && known.starts_with(stem));
    }
    if (close && slips < fewest) {
      nearest = &setting;
      fewest = slips;
    }
  }
  return nearest;
}

// The value is never shown, as this may be a misspelt secret.
void checkName(const std::string& name, Area& area) {
  std::string capitals = name;
  std::ranges::transform(name, capitals.begin(), [](unsigned char letter) {
    return static_cast<char>(std::toupper(letter));
  });
  const Setting* const nearest = nearestTo(capitals);
  if (nearest != nullptr && nearest->name != name) {
    area.add(name, Status::Problem, "is not a setting, and has no effect",
             MakeString("Did you mean ", nearest->name, "?"));
  } else if (nearest == nullptr && capitals.starts_with(kPrefix) &&
             !name.starts_with(kSetByLauncher)) {
    area.add(name, Status::Warning, "is not a setting, and has no effect",
             "Unset it, or look it up in docs/settings.md");
  }
}

std::set<std::string> variableNames() {
  std::set<std::string> names;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; entry++) {
    const std::string_view text = *entry;
    names.emplace(text.substr(0, text.find('=')));
  }
  return names;
}

void checkCredentials(Area& area) {
  tls::loadCredentials(tls::Files::fromSettings());
  area.add("TLS files", Status::Ok, "load");
}

}  // namespace

void checkSettings(const Machine& machine, Area& area) {
  for (const Setting& setting : allSettings()) {
    if (const auto text = readText(setting)) {
      checkValue(setting, *text, area);
    }
  }
  for (const char* name : kForeignSettings) {
    if (const auto text = readText({name, ""})) {
      area.add(name, Status::Note, *text);
    }
  }
  for (const std::string& name : variableNames()) {
    if (readText({name.c_str(), ""})) {
      checkName(name, area);
    }
  }
  if (machine.transport == "tls") {
    area.attempt("TLS files", Status::Problem, "do not load", [&] { checkCredentials(area); });
  }
}

}  // namespace regloo::doctor
