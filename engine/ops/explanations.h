#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "gloo/call.h"
#include "gloo/short_names.h"

namespace regloo {

class CallShape;
class GpuTask;
class Roster;

/// Logs each of an engine's choices once, with its reason.
class Explanations {
 public:
  /// Null below the level INFO. Throws EnforceNotMet if REGLOO_LOG is not valid.
  static std::unique_ptr<Explanations> fromSettings();

  /// `requested` is the algorithm that the caller named.
  void ofShape(Roster& roster, const CallShape& shape, gloo::AlgorithmKind requested);
  static void ofNewLinks(Roster& roster);
  void ofGpuPaths(Roster& roster, const std::string& call, const GpuTask& task);

 private:
  std::set<std::pair<uint32_t, uint64_t>> explained_;  // Groups' numbers, and fingerprints.
  std::set<std::string> paths_;
};

}  // namespace regloo
