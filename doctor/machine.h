#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "api/nics.h"
#include "gloo/doctor.h"
#include "os/host.h"
#include "transport/rdma/ibverbs/ports.h"
#include "transport/rdma/libfabric/rails.h"

namespace regloo::doctor {

using Status = gloo::Finding::Status;

/// An RDMA NIC, as the kernel lists it.
struct Nic {
  std::string name;
  std::string driver;
  bool active = false;  ///< Whether any of its ports is.

  bool isEfa() const { return driver == "efa"; }
};

/// What the checks look at. Tests replace parts of it.
struct Machine {
  /// The one that this process runs on.
  static Machine real();

  std::string root;                ///< Comes before /sys, /dev, /etc and /opt.
  std::string transport = "auto";  ///< As REGLOO_TRANSPORT has it.
  std::optional<Nics> chosen;      ///< The NICs that gloo::connect() would open.

  std::function<std::vector<ibverbs::Port>()> surveyPorts = ibverbs::surveyPorts;
  std::function<bool()> forkIsSafe = ibverbs::forkIsSafe;
  std::function<libfabric::Survey()> surveyLibfabric = libfabric::survey;
  std::function<std::optional<size_t>()> lockLimit = regloo::lockLimit;

  /// The contents of a file, without the last line break. Empty if it cannot be read.
  std::string read(const std::string& path) const;
  /// The paths that match a shell pattern, sorted. Like `pattern`, they are below `root`.
  std::vector<std::string> match(const std::string& pattern) const;
  std::vector<Nic> nics() const;

  bool uses(const std::string& name) const { return chosen && chosen->transport == name; }
  /// How bad it is if the chosen NICs do not work.
  Status withoutNics() const;
  /// How bad it is if that transport does not work.
  Status without(const std::string& name) const {
    return uses(name) ? withoutNics() : Status::Note;
  }
};

/// What follows the last slash.
std::string fileName(const std::string& path);
/// With every link followed. Empty if there is no such file.
std::string realPath(const std::string& path);

}  // namespace regloo::doctor
