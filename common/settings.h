#pragma once

#include <chrono>
#include <climits>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace regloo {

/// An environment variable that the library reads.
struct Setting {
  const char* name;
  const char* allowed;
};

inline constexpr Setting kAdvertiseSetting{"REGLOO_ADVERTISE", "a host, or host:port"};
inline constexpr Setting kAlgorithmSetting{"REGLOO_ALGORITHM", "auto, or an algorithm's name"};
inline constexpr Setting kNicsSetting{"REGLOO_CARDS", "a list of RDMA NICs, such as mlx5_0:1"};
inline constexpr Setting kCudaIpcSetting{"REGLOO_CUDA_IPC", "0 or 1"};
inline constexpr Setting kFamilySetting{"REGLOO_FAMILY", "auto, ipv4 or ipv6"};
inline constexpr Setting kGidSetting{"REGLOO_GID_INDEX", "an index into the port's table of GIDs"};
inline constexpr Setting kGpuDirectSetting{"REGLOO_GPUDIRECT", "0 or 1"};
inline constexpr Setting kInterfaceSetting{"REGLOO_IFNAME",
                                           "a list of network interfaces, such as eth0,eth1"};
inline constexpr Setting kJoinSetting{"REGLOO_JOIN", "0 or 1"};
inline constexpr Setting kLogSetting{"REGLOO_LOG", "error, warn, info or debug"};
inline constexpr Setting kPartitionSetting{"REGLOO_PKEY_INDEX", "a number from 0 to 65535"};
inline constexpr Setting kPinnedSetting{"REGLOO_PINNED_MIB", "a whole number of MiB"};
inline constexpr Setting kPortsSetting{"REGLOO_PORTS", "a port, or a range such as 5000-5010"};
/// The Python package reads it.
inline constexpr Setting kReplaceGlooSetting{"REGLOO_REPLACE_GLOO", "0 or 1"};
inline constexpr Setting kRunIdSetting{"REGLOO_RUN_ID", "any text, the same on all ranks"};
inline constexpr Setting kSecretSetting{"REGLOO_SECRET", "any text that only the ranks know"};
inline constexpr Setting kServiceLevelSetting{"REGLOO_SERVICE_LEVEL", "a number from 0 to 15"};
inline constexpr int kHighestServiceLevel = 15;
inline constexpr Setting kShmSetting{"REGLOO_SHM", "0 or 1"};
inline constexpr Setting kStoreSetting{"REGLOO_STORE", "a URL such as file:///shared/directory"};
inline constexpr Setting kStripesSetting{"REGLOO_STRIPES", "N, all or all:N, with N from 1 to 16"};
inline constexpr Setting kThreadsSetting{"REGLOO_THREADS", "a number from 1 to 16"};
inline constexpr Setting kTimeoutSetting{"REGLOO_TIMEOUT", "a time, such as 90, 500ms or 10min"};
inline constexpr Setting kTlsCaFileSetting{"REGLOO_TLS_CA_FILE", "a file of PEM certificates"};
inline constexpr Setting kTlsCaPathSetting{"REGLOO_TLS_CA_PATH", "a directory of PEM certificates"};
inline constexpr Setting kTlsCertSetting{"REGLOO_TLS_CERT", "a PEM certificate file"};
inline constexpr Setting kTlsKeySetting{"REGLOO_TLS_KEY", "a PEM key file"};
inline constexpr Setting kTraceSetting{"REGLOO_TRACE", "the path of a file"};
inline constexpr Setting kTrafficClassSetting{"REGLOO_TRAFFIC_CLASS", "a number from 0 to 255"};
inline constexpr Setting kTransportSetting{"REGLOO_TRANSPORT",
                                           "auto, shm, tcp, tls, ibverbs or libfabric"};

/// How PyTorch's gloo backend is asked for encryption.
inline constexpr Setting kPyTorchTransportSetting{"GLOO_DEVICE_TRANSPORT",
                                                  "TCP, TCP_TLS, UV or IBVERBS"};

/// Every REGLOO_* setting. A test holds docs/settings.md to this table.
std::span<const Setting> allSettings();

/// The value without surrounding blanks; nothing if it is unset or empty.
std::optional<std::string> readText(const Setting& setting);
/// The same, in lower case.
std::optional<std::string> readWord(const Setting& setting);
std::optional<bool> readSwitch(const Setting& setting);
std::optional<int> readNumber(const Setting& setting, int most = INT_MAX);
/// A number with a unit from ms to h. Without one it is in seconds.
std::optional<std::chrono::milliseconds> readDuration(const Setting& setting);
/// The items between commas and blanks.
std::vector<std::string> splitList(std::string text);
std::vector<std::string> readList(const Setting& setting);

/// Throws the error for a setting whose present value is not allowed.
[[noreturn]] void rejectSetting(const Setting& setting);

}  // namespace regloo
