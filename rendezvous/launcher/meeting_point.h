#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "gloo/rendezvous/store.h"
#include "rendezvous/launcher/launcher.h"

namespace regloo {

/// Where a launcher's ranks meet when the user names no store.
struct MeetingPoint {
  enum class Kind { PrivateDirectory, TorchrunStore, TcpStore };

  Kind kind;
  std::string place;  ///< A path or a host.
  int port = 0;
  bool hostedHere = false;  ///< Whether this process is to serve a TCP store.
  std::string advice{};     ///< For errors: why this place, and how to choose another.

  std::shared_ptr<gloo::rendezvous::Store> open(std::chrono::milliseconds timeout) const;
};

/// Throws gloo::EnforceNotMet, naming the setting to add, if the environment gives none.
MeetingPoint findMeetingPoint(const Launcher& launcher, int rank, int size);

}  // namespace regloo
