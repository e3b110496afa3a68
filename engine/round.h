#pragma once

#include <vector>

#include "engine/channel.h"
#include "engine/combiner.h"

namespace regloo {

/// The executor: runs the steps of one round side by side, a piece of each at a time.
class Round {
 public:
  /// An operand with its address or its channel found.
  struct Port {
    char* memory = nullptr;
    Channel* channel = nullptr;
  };

  explicit Round(Agenda& agenda) : agenda_(agenda) {}

  void reset(Combiner& combiner, size_t elementSize);
  /// Adds a step. Its sources and then its destinations follow.
  void addStep(size_t bytes, bool trailsPrevious);
  void addSource(Port port);
  void addDestination(Port port);

  enum class State : uint8_t { Waiting, Busy, Finished };
  /// `Busy` asks to be called again. When `Waiting`, a channel will wake the owner.
  State advance();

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
    bool trailsPrevious;
    size_t firstSource;
    size_t firstDestination;
    size_t sourceCount = 0;
    size_t destinationCount = 0;
    size_t peerDestinations = 0;

    char* result = nullptr;  // Where destinations are served from.
    uint64_t bodyId = 0;
    size_t taken = 0;      // Bytes taken from the sources;
    size_t formed = 0;     // of those, complete at `result`;
    size_t delivered = 0;  // and of those, given to every destination.
    bool gathered = false;
    bool finished = false;
  };

  bool gather(Step& step, size_t limit);
  std::optional<size_t> combinePiece(Step& step, size_t most);
  bool deliver(Step& step, size_t limit);
  bool copyPiece(const Step& step, Destination& destination, size_t limit);

  Agenda& agenda_;
  Combiner* combiner_ = nullptr;
  size_t elementSize_ = 1;
  std::vector<Step> steps_;
  std::vector<Source> sources_;
  std::vector<Destination> destinations_;
  std::vector<const char*> pieces_;
};

/// The most local work that a step does before others get their turn.
constexpr size_t kSliceBytes = size_t{256} << 10;

}  // namespace regloo
