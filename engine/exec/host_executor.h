#pragma once

#include <vector>

#include "engine/exec/executor.h"
#include "kernels/combiner.h"

namespace regloo {

/// The executor for host memory: it moves a piece of each step at a time, on the calling thread.
class HostExecutor final : public Executor {
 public:
  HostExecutor(NetState& net, HostCombiner& combiner) : net_(net), combiner_(combiner) {}

  void reset() override;
  void addStep(size_t bytes, Encoding result, bool trailsPrevious) override;
  void addSource(Port port) override;
  void addDestination(Port port) override;
  State advance() override;

 private:
  struct Source {
    Port port;
    uint32_t turn;
  };
  struct Destination {
    Port port;
    uint32_t turn;
    Outgoing message;  // For a local destination too.
  };
  struct Step {
    size_t bytes;
    Encoding encoding;
    bool trailsPrevious;
    size_t firstSource;
    size_t firstDestination;
    size_t sourceCount = 0;
    size_t destinationCount = 0;
    size_t peerDestinations = 0;

    char* result = nullptr;  // Where destinations are served from.
    float* residual = nullptr;
    Packing rounding{};
    uint64_t bodyId = 0;
    size_t gatheredBytes = 0;  // At `result`;
    size_t formed = 0;         // of those, rounded if they are to be;
    size_t delivered = 0;      // and of those, given to every destination.
    bool gathered = false;
    bool finished = false;
  };

  bool gather(Step& step, size_t limit);
  static void round(Step& step);
  bool copiesPastCache(const Step& step) const;
  std::optional<size_t> combinePiece(Step& step, size_t most);
  bool deliver(Step& step, size_t limit);
  bool copyPiece(const Step& step, Destination& destination, size_t limit);

  NetState& net_;
  HostCombiner& combiner_;
  std::vector<Step> steps_;
  std::vector<Source> sources_;
  std::vector<Destination> destinations_;
  std::vector<FoldSource> pieces_;
};

}  // namespace regloo
