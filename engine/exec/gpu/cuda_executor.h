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
  CudaExecutor(cuda::Gpu& gpu, Arithmetic arithmetic, NetState& net)
      : gpu_(gpu), arithmetic_(arithmetic), net_(net) {}

  void reset() override { steps_.clear(); }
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
    Departure(const Port& port, cuda::Gpu& gpu, const char* data, size_t bytes)
        : channel(*port.channel),
          turn(channel.sends.planned++),
          sender(gpu, data, bytes, port.packing) {}

    Channel& channel;
    uint32_t turn;
    Sender sender;
  };
  struct Copy {
    Copy(char* destination, cuda::Gpu& gpu, size_t bytes)
        : destination(destination), forming(gpu, bytes) {}

    char* destination;
    CudaReduction forming;
  };
  struct Step {
    Step(cuda::Gpu& gpu, Arithmetic arithmetic, size_t bytes, Encoding result)
        : bytes(bytes), forming(gpu, bytes, arithmetic, result) {}

    /// The bytes of `result` that its destinations no longer need.
    size_t released() const;

    size_t bytes;
    Step* trailed = nullptr;  // The step that sends what this one overwrites.
    char* result = nullptr;   // Where destinations are served from.
    bool standing = false;    // A lone local source is the result as it stands.
    bool finished = false;
    std::vector<Arrival> arrivals;
    CudaReduction forming;
    std::list<Departure> departures;
    std::list<Copy> copies;  // To local destinations other than `result`.
  };

  void place(Step& step, char* memory);
  void advance(Step& step);
  void deliver(Step& step, size_t formed, size_t limit);

  cuda::Gpu& gpu_;
  Arithmetic arithmetic_;
  NetState& net_;
  std::list<Step> steps_;
  bool moved_ = false;  // In the present call of `advance`.
  bool busy_ = false;
};

}  // namespace regloo::gpu
