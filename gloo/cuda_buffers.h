#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "gloo/cuda.h"
#include "gloo/prepared_call.h"

GLOO_NAMESPACE_BEGIN

namespace detail {

/// What Gloo's CUDA classes do with one rank's buffers, which may be on different GPUs. They are
/// reduced into the lead buffer, which alone takes part in the collective and is then copied to
/// the others, all on the lead's stream.
///
/// With a stream for each buffer, `run` follows what is queued on them, and what is queued next
/// sees the result. With none, the inputs must be ready, and the outputs are when it returns.
class CudaBuffers : public DeviceBuffers {
 public:
  explicit CudaBuffers(std::vector<cudaStream_t> streams) : callersStreams_(std::move(streams)) {}

  void setUp(Task task, const Call& call, const Buffers& buffers, size_t lead) override {
    task_ = task;
    bytes_ = buffers.bytes();
    check(buffers);
    if (bytes_ == 0) {
      return;
    }
    for (size_t index = 0; index < buffers.count(); index++) {
      const int gpu = gpuOf(buffers[index]);
      if (gpu == kInvalidDeviceId) {
        throw EnforceNotMet(MakeString("buffer ", index, " is in host memory, but must be on a ",
                                       "GPU. Use the class without Cuda in its name"));
      }
      members_.push_back(
          {buffers[index],
           CudaStream(gpu, callersStreams_.empty() ? kStreamNotSet : callersStreams_[index])});
    }
    std::swap(members_.front(), members_[lead]);
    allocateScratch(call);
  }

  void run(Context& context, Call call) override {
    if (bytes_ == 0) {
      return communicate(context, call);
    }
    const CudaDeviceScope scope(lead().gpu());
    forOthers([&](Member& other) { order(other.stream, lead().stream); });
    try {
      formResult(context, call);
    } catch (...) {
      try {
        handBack();                     // The local reductions may still be queued.
      } catch (const EnforceNotMet&) {  // NOLINT(bugprone-empty-catch): the first error says more
      }
      throw;
    }
    forOthers([&](Member& other) { copy(other.data, other.gpu(), lead().data, lead().gpu()); });
    handBack();
  }

 private:
  struct Member {
    int gpu() const { return stream.getDeviceID(); }

    void* data;
    CudaStream stream;
  };

  void check(const Buffers& buffers) const {
    if (!callersStreams_.empty() && callersStreams_.size() != buffers.count()) {
      throw EnforceNotMet(MakeString("it was given ", callersStreams_.size(), " streams for ",
                                     buffers.count(), " buffers, but needs one for each, or none"));
    }
    for (size_t second = 1; second < buffers.count(); second++) {
      for (size_t first = 0; first < second; first++) {
        const auto one = reinterpret_cast<uintptr_t>(buffers[first]);
        const auto other = reinterpret_cast<uintptr_t>(buffers[second]);
        const uintptr_t distance = std::max(one, other) - std::min(one, other);
        if (distance < bytes_ && (distance > 0 || task_ != Task::Broadcast)) {
          throw EnforceNotMet(
              MakeString("buffers ", first, " and ", second, " overlap, but must be separate"));
        }
      }
    }
  }

  void allocateScratch(const Call& call) {
    const CudaDeviceScope scope(lead().gpu());
    const auto isElsewhere = [&](const Member& member) { return member.gpu() != lead().gpu(); };
    if (call.op == Op::Custom) {
      hostTotal_ = CudaHostPointer<char>::alloc(bytes_);
      hostOperand_ = CudaHostPointer<char>::alloc(members_.size() > 1 ? bytes_ : 0);
    } else if (task_ != Task::Broadcast &&
               std::any_of(members_.begin(), members_.end(), isElsewhere)) {
      gpuOperand_ = CudaDevicePointer<char>::alloc(bytes_);
    }
  }

  void formResult(Context& context, Call call) {
    if (onHost()) {
      return reduceOnHost(context, call);
    }
    if (task_ != Task::Broadcast) {
      forOthers([&](Member& other) { reduceOnGpu(call, other); });
    }
    call.stream = *lead().stream;
    communicate(context, call);
  }

  /// Puts the caller's next use of any buffer after what is queued on the lead's stream.
  void handBack() {
    forOthers([&](Member& other) { order(lead().stream, other.stream); });
    if (callersStreams_.empty() || onHost()) {
      finishQueued();
    }
  }

  void communicate(Context& context, const Call& call) const {
    if (task_ != Task::LocalAllreduce) {
      context.run(call);
    }
  }

  // A kernel could read another GPU only with peer access, which is the program's to turn on.
  void reduceOnGpu(const Call& call, const Member& other) {
    const void* operand = other.data;
    if (other.gpu() != lead().gpu()) {
      copy(*gpuOperand_, lead().gpu(), other.data, other.gpu());
      operand = *gpuOperand_;
    }
    reduceOnStream(call.type, call.op, lead().data, lead().data, operand, call.count,
                   *lead().stream);
  }

  // GPU calls take only the built-in operators and types.
  void reduceOnHost(Context& context, Call call) {
    copy(*hostTotal_, kInvalidDeviceId, lead().data, lead().gpu());
    finishQueued();
    forOthers([&](Member& other) {
      copy(*hostOperand_, kInvalidDeviceId, other.data, other.gpu());
      finishQueued();
      (*call.function)(*hostTotal_, *hostTotal_, *hostOperand_, call.count);
    });
    call.input = call.output = *hostTotal_;
    communicate(context, call);
    copy(lead().data, lead().gpu(), *hostTotal_, kInvalidDeviceId);
  }

  void copy(void* to, int toGpu, const void* from, int fromGpu) {
    if (toGpu != fromGpu && toGpu != kInvalidDeviceId && fromGpu != kInvalidDeviceId) {
      GLOO_CUDA_CHECK(cudaMemcpyPeerAsync(to, toGpu, from, fromGpu, bytes_, *lead().stream));
    } else if (to != from) {
      GLOO_CUDA_CHECK(cudaMemcpyAsync(to, from, bytes_, cudaMemcpyDefault, *lead().stream));
    }
  }

  /// Makes what is queued on `later` from now on wait for what is queued on `earlier`.
  static void order(CudaStream& earlier, CudaStream& later) {
    earlier.record();
    const CudaDeviceScope scope(later.getDeviceID());
    GLOO_CUDA_CHECK(cudaStreamWaitEvent(*later, earlier.getEvent(), 0));
  }

  void finishQueued() {
    lead().stream.record();
    lead().stream.wait();
  }

  template <typename Action>
  void forOthers(Action action) {
    std::for_each(members_.begin() + 1, members_.end(), action);
  }

  Member& lead() { return members_.front(); }
  bool onHost() const { return *hostTotal_ != nullptr; }

  std::vector<cudaStream_t> callersStreams_;
  Task task_ = Task::Allreduce;
  size_t bytes_ = 0;
  std::vector<Member> members_;  ///< The lead first. None if there are no bytes.
  CudaDevicePointer<char> gpuOperand_;
  CudaHostPointer<char> hostTotal_;
  CudaHostPointer<char> hostOperand_;
};

inline Operands onGpus(Operands operands, const std::vector<cudaStream_t>& streams) {
  operands.device = std::make_unique<CudaBuffers>(streams);
  return operands;
}

template <typename T>
Operands cudaOperands(const std::vector<T*>& ptrs, int count,
                      const std::vector<cudaStream_t>& streams,
                      const CudaReductionFunction<T>* fn) {
  return onGpus(Operands(ptrs, count, fn != nullptr ? &fn->onHost() : nullptr), streams);
}

}  // namespace detail

GLOO_NAMESPACE_END
