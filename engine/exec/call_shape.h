#pragma once

#include <optional>
#include <string>
#include <vector>

#include "algorithms/segment_view.h"
#include "engine/wire/fingerprint.h"
#include "engine/wire/frame.h"
#include "kernels/fold.h"

namespace regloo {

/// A call without its buffers: checked, planned and fingerprinted once, however often it is made.
class CallShape {
 public:
  /// Throws EnforceNotMet if the call is not valid. `forced` applies if the call names no
  /// algorithm and its collective has that one.
  CallShape(const gloo::Call& call, int rank, const Topology& topology, gloo::AlgorithmKind forced);
  CallShape(const CallShape&) = delete;
  CallShape& operator=(const CallShape&) = delete;

  bool matches(const gloo::Call& call) const;
  /// Throws EnforceNotMet if the buffers or the function of a matching call are not valid.
  void checkBuffers(const gloo::Call& call) const;

  /// With the algorithm filled in, and no buffers.
  const gloo::Call& call() const { return call_; }
  const Plan& plan() const { return plan_; }
  /// Whether successive calls are to swap the two ranks' roles. The rank that finished the last
  /// call on a shared GPU still has its turn there, and so can begin the next without a switch.
  bool alternates() const { return alternates_; }
  size_t inputBytes() const { return inputBytes_; }
  size_t outputBytes() const { return outputBytes_; }
  Arithmetic arithmetic() const {
    return {given_.type, call_.op, size_, plan_.partialSums == PartialSums::Wide};
  }

  /// For the call's own type.
  Packing packing() const { return packing_; }
  Fingerprint fingerprint() const { return fingerprint_; }

  /// "reduce of 1024 float32 (sum) with root rank 2".
  std::string describe() const;

 private:
  bool reduces() const { return regloo::reduces(call_.collective); }
  [[noreturn]] void reject(const std::string& problem) const;
  void copyCounts(const size_t*& counts, std::vector<size_t>& copy, const char* name);
  void checkArguments() const;
  void checkCompression() const;
  void checkSources() const;
  void checkResidual(const gloo::Call& call) const;
  void measureBuffers();
  void forgetType();
  size_t bytesOf(size_t count, size_t blocks = 1) const;
  size_t bytesOf(const std::vector<size_t>& counts, size_t blocks) const;

  gloo::Call call_;
  struct {
    gloo::DataType type;
    size_t elementSize;
    size_t count;
  } given_;
  gloo::AlgorithmKind requested_;
  int rank_;
  int size_;
  std::vector<size_t> counts_;
  std::vector<size_t> receiveCounts_;
  Plan plan_{};
  bool alternates_ = false;
  Packing packing_;
  Fingerprint fingerprint_;

  size_t inputBytes_ = 0;
  size_t outputBytes_ = 0;
  /// Input minus output when the call is in place, if it can be.
  std::optional<ptrdiff_t> inPlaceOffset_ = 0;
};

}  // namespace regloo
