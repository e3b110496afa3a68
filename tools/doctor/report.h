#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gloo/doctor.h"

// What `regloo doctor` has found out.
namespace regloo::tools::doctor {

using gloo::Finding;
using Status = Finding::Status;

/// One rank's account of its link to another.
struct Probe {
  int peer = 0;
  std::string transport{};  ///< Empty if there is no link.
  double roundTripMicroseconds = 0;
  Status status = Status::Ok;
  std::string cause{};
};

struct RankReport {
  std::optional<int> rank;  ///< Unless the process has met no others.
  std::string host;
  std::vector<Finding> findings;
  std::vector<Probe> probes{};
  std::string failure{};  ///< Why the ranks could not meet.
};

using Reports = std::vector<RankReport>;

/// The ranks that say the same of one subject.
struct Variant {
  std::vector<int> ranks;
  Finding finding;  ///< That of the first, with its detail only if all have the same.
};

/// One subject, over all ranks. They agree if there is one variant.
using Subject = std::vector<Variant>;

/// Every subject that any rank names, area by area. The largest variant comes first.
std::vector<Subject> compare(const Reports& reports);

/// How many subjects, failures to meet and links have this as their worst status.
size_t count(const Reports& reports, Status status);

const char* toString(Status status);

}  // namespace regloo::tools::doctor
