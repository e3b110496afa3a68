#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "common/settings.h"
#include "gloo/rendezvous/store.h"
#include "rendezvous/launcher/launcher.h"
#include "rendezvous/store/tcp/hosting.h"

namespace regloo {

inline constexpr Setting kMasterAddress{"MASTER_ADDR", "the name or address of rank 0's host"};

/// Where a launcher's ranks meet when the user names no store.
struct MeetingPoint {
  enum class Kind { PrivateDirectory, TorchrunStore, TcpStore, SlurmNode };

  Kind kind;
  std::string place;  ///< A path or a host.
  int port = 0;
  /// Whether and where this process is to serve a TCP store.
  tcp_store::Hosting hosting = tcp_store::Hosting::None;
  std::string advice{};  ///< For errors: why this place, and how to choose another.
  std::string
      spareHost{};  ///< Of a TCP store at `port`, for ranks that do not share the directory.

  std::shared_ptr<gloo::rendezvous::Store> open(std::chrono::milliseconds timeout) const;
};

/// Throws gloo::EnforceNotMet, naming the setting to add, if the environment gives none.
MeetingPoint findMeetingPoint(const Launcher& launcher, int rank, int size);

/// The ports at which this job's store may come to listen. `url` stands in for REGLOO_STORE.
std::vector<int> storePorts(const std::string& url);

}  // namespace regloo
