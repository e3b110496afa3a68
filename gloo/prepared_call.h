#pragma once

#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "gloo/algorithm.h"
#include "gloo/options.h"

GLOO_NAMESPACE_BEGIN

namespace detail {

/// Runs a call whose buffers are on GPUs. That takes the CUDA runtime, which the library does not
/// link, so gloo/cuda_buffers.h implements it in the program.
class GLOO_API DeviceBuffers {
 public:
  enum class Task { Allreduce, LocalAllreduce, Broadcast };

  virtual ~DeviceBuffers() = default;

  /// Only `buffers[lead]` takes part in the collective. Throws EnforceNotMet for a bad argument.
  virtual void setUp(Task task, const Call& call, const Buffers& buffers, size_t lead) = 0;
  virtual void run(Context& context, Call call) = 0;
};

/// The local buffers of a class-style algorithm, their type, and how to combine them.
struct GLOO_API Operands {
  template <typename T>
  Operands(const std::vector<T*>& ptrs, size_t count) {
    buffers.set(ptrs.data(), ptrs.size(), count);
    call.setElementType<T>();
    call.count = count;
    call.compareTypes = false;
  }

  template <typename T>
  Operands(const std::vector<T*>& ptrs, size_t count, const ReductionFunction<T>* fn)
      : Operands(ptrs, count) {
    const auto inPlace = fn != nullptr ? fn->fn_ : nullptr;
    call.op = recognizeOp<T>(inPlace);
    if (inPlace != nullptr) {
      function = [inPlace](void* out, const void* a, const void* b, size_t n) {
        if (out != a && out != b) {
          std::memcpy(out, a, n * sizeof(T));
        }
        inPlace(static_cast<T*>(out), static_cast<const T*>(out == b ? a : b), n);
      };
    }
  }

  Buffers buffers;
  Call call;  ///< Its type, count and operator.
  ReduceFunction function;
  std::unique_ptr<DeviceBuffers> device;  ///< Null for host memory.
};

/// What an instance of one of the library's classes does. Between runs the engine knows nothing of
/// it, so it is cheap to make and safe to move. A copy would share its tag, so there are none.
class GLOO_API PreparedCall {
 public:
  class Job;
  using SharedContext = const std::shared_ptr<Context>&;

  // These throw EnforceNotMet for a bad argument, and then draw no slot from the context.
  static PreparedCall allreduce(SharedContext context, AlgorithmKind algorithm, Operands operands);
  static PreparedCall allreduceLocal(SharedContext context, Operands operands);
  static PreparedCall reduceScatter(SharedContext context, Operands operands,
                                    const std::vector<int>& counts);
  static PreparedCall allgather(SharedContext context, Operands inputs, void* output);
  static PreparedCall broadcast(SharedContext context, Operands operands, int root, int source);
  static PreparedCall barrier(SharedContext context, AlgorithmKind algorithm, int root);
  static PreparedCall pairwiseExchange(SharedContext context, int bytes, int destinations);

  PreparedCall(PreparedCall&& other) noexcept;
  PreparedCall& operator=(PreparedCall&& other) noexcept;
  ~PreparedCall();

  /// Throws InvalidOperationException if it is running already, or has been moved from.
  void run();

 private:
  explicit PreparedCall(std::unique_ptr<Job> job);

  std::unique_ptr<Job> job_;
};

/// Completes `Algorithm` or `Barrier` with a prepared call.
template <typename Base>
class GLOO_API Prepared : public Base {
 public:
  void run() override { call_.run(); }

 protected:
  Prepared(const std::shared_ptr<Context>& context, PreparedCall call)
      : Base(context), call_(std::move(call)) {}

 private:
  PreparedCall call_;
};

}  // namespace detail

GLOO_NAMESPACE_END
