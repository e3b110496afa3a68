#include "tools/bench/join.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "gloo/common/string.h"
#include "gloo/connect.h"

namespace regloo::tools {

namespace {

namespace fs = std::filesystem;

// Runs with different prefixes may share a path, so each has a directory within it.
fs::path makeStoreDirectory(const BenchSettings& settings) {
  if (!fs::is_directory(settings.sharedPath)) {
    throw std::invalid_argument("--shared-path: '" + settings.sharedPath +
                                "' is not a directory; make one that every rank can reach");
  }
  std::string name = "regloo-bench-";
  for (const unsigned char letter : settings.prefix.empty() ? "prefix" : settings.prefix) {
    name += std::isalnum(letter) != 0 ? gloo::MakeString(letter) : gloo::MakeString("_", +letter);
  }
  fs::path directory = fs::absolute(settings.sharedPath) / name;
  fs::create_directory(directory);
  return directory;
}

std::string redisUrl(const BenchSettings& settings) {
  std::string host = settings.redisHost;
  if (const size_t zone = host.find('%'); zone != std::string::npos) {
    host.replace(zone, 1, "%25");
  }
  const bool bareIpv6 = std::ranges::count(host, ':') > 1 && host.find('[') == std::string::npos;
  return gloo::MakeString("redis://", bareIpv6 ? "[" + host + "]" : host, ":", settings.redisPort);
}

std::shared_ptr<gloo::Context> connectOrExplain(const gloo::ConnectOptions& options) {
  try {
    return gloo::connect(options);
  } catch (const gloo::EnforceNotMet& error) {
    const bool unlaunched = std::string(error.what()).find("needs RANK") != std::string::npos;
    throw std::invalid_argument(error.what() +
                                std::string(unlaunched ? "\nTo start ranks here, add -n N." : ""));
  }
}

// As REGLOO_CARDS takes them. A port alone applies to the NICs that it already names, or to any.
std::string nicList(const BenchSettings& settings) {
  if (settings.nicPort == 0 || settings.transport == "libfabric") {
    return settings.nics;
  }
  const char* const inherited = std::getenv("REGLOO_CARDS");
  std::string names = settings.nics.empty() && inherited != nullptr ? inherited : settings.nics;
  std::ranges::replace(names, ',', ' ');
  std::istringstream words(names);
  std::vector<std::string> nics(std::istream_iterator<std::string>(words), {});
  nics.resize(std::max<size_t>(nics.size(), 1));
  for (std::string& nic : nics) {
    nic = gloo::MakeString(nic.substr(0, nic.find(':')), ":", settings.nicPort);
  }
  return gloo::MakeString(nics, ",");
}

}  // namespace

void exportDeviceFlags(const BenchSettings& settings) {
  const auto set = [](const char* name, const std::string& value) {
    if (!value.empty()) {
      setenv(name, value.c_str(), /*replace=*/1);
    }
  };
  set("REGLOO_IFNAME", settings.interface);
  set("REGLOO_CARDS", nicList(settings));
  set("REGLOO_GID_INDEX", settings.gidIndex != 0 ? std::to_string(settings.gidIndex) : "");
  set("REGLOO_TLS_KEY", settings.tlsKey);
  set("REGLOO_TLS_CERT", settings.tlsCertificate);
  set("REGLOO_TLS_CA_FILE", settings.tlsCaFile);
  set("REGLOO_TLS_CA_PATH", settings.tlsCaPath);
}

std::shared_ptr<gloo::Context> joinRanks(const BenchSettings& settings) {
  exportDeviceFlags(settings);
  const bool usesFiles = !settings.sharedPath.empty() && settings.redisHost.empty();
  const fs::path directory = usesFiles ? makeStoreDirectory(settings) : "";
  gloo::ConnectOptions options;
  options.rank = settings.rank;
  options.size = settings.ranks;
  options.store = directory.empty() ? settings.store : "file://" + directory.string();
  if (!settings.redisHost.empty()) {
    options.store = redisUrl(settings);
  }
  options.runId = settings.prefix;
  options.transport = settings.transport;
  options.timeout = settings.timeout.value_or(options.timeout);
  std::shared_ptr<gloo::Context> world = connectOrExplain(options);

  if (!directory.empty()) {
    world->barrier();
    if (world->rank == 0) {
      fs::remove_all(directory);  // So that a script can use the path again.
    }
  }
  return world;
}

}  // namespace regloo::tools
