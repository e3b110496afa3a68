#pragma once

#include <list>

#include "engine/exec/executor.h"
#include "engine/exec/gpu/cuda_reduction.h"
#include "engine/exec/gpu/sender.h"

namespace regloo::gpu {

/// The executor for GPU memory. It only queues work on the GPU, and looks later at how far that has
/// got.
class CudaExecutor final : public Executor {
 public:
  CudaExecutor(Resources& resources, Arithmetic arithmetic, NetState& net)
      : resources_(resources), arithmetic_(arithmetic), net_(net) {}

  void reset() override {
    steps_.clear();
    sendingSteps_ = 0;
  }
  void addStep(size_t bytes, Encoding result, bool trailsPrevious) override;
  void addSource(Port port) override;
  void addDestination(Port port) override;
  State advance() override;

 private:
  struct Arrival {
    Channel* channel;
    uint32_t turn;
    size_t source;
  };
  struct Departure {
    Departure(const Port& port, Resources& resources, Lending& source, float* residual)
        : channel(*port.channel),
          turn(channel.sends.planned++),
          sender(resources, source, port.packing, residual) {}

    Channel& channel;
    uint32_t turn;
    Sender sender;
  };
  struct Copy {
    Copy(char* destination, Resources& resources, size_t bytes)
        : destination(destination), forming(resources, bytes) {}

    char* destination;
    CudaReduction forming;
  };
  struct Step {
    Step(Resources& resources, Arithmetic arithmetic, size_t bytes, Encoding result)
        : bytes(bytes), forming(resources, bytes, arithmetic, result) {}

    /// The bytes of `result` that its destinations no longer need.
    size_t released() const;

    size_t bytes;
    Step* trailed = nullptr;  // The step that sends what this one overwrites.
    char* result = nullptr;   // Where destinations are served from.
    bool standing = false;    // A lone local source is the result as it stands.
    bool finished = false;
    std::vector<Arrival> arrivals;
    CudaReduction forming;
    float* residual = nullptr;  // That of `result`.
    std::optional<Lending> lending;
    std::list<Departure> departures;
    std::list<Copy> copies;  // To local destinations other than `result`.
  };

  void place(Step& step, const Port& port);
  void advance(Step& step);
  void deliver(Step& step, size_t formed, size_t limit);

  Resources& resources_;
  Arithmetic arithmetic_;
  NetState& net_;
  std::list<Step> steps_;
  size_t sendingSteps_ = 0;
  bool moved_ = false;  // In the present call of `advance`.
  bool busy_ = false;
};

}  // namespace regloo::gpu
