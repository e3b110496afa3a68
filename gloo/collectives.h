#pragma once

#include <memory>
#include <vector>

#include "gloo/call.h"
#include "gloo/reduction.h"
#include "gloo/shared_buffer.h"
#include "gloo/work.h"

GLOO_NAMESPACE_BEGIN

class Context;

namespace regloo_api {

/// As the rank to receive from: whichever sends first.
constexpr int kAnySource = -1;

/// What a receive got.
struct Received {
  int rank;
  size_t bytes;
};

/// The collectives and messages of a Context.
///
/// All ranks make the same collective calls in the same order. Counts are in elements, and `Call`
/// gives the layout of each collective's buffers. Each method has a form that returns at once
/// with a Work, and takes a CUDA stream last if its buffers are on a GPU.
class GLOO_API Collectives {
  // T, without taking part in its deduction, so that a buffer which a rank lacks can be nullptr.
  template <typename T>
  using Same = std::enable_if_t<true, T>;

 public:
  using Counts = std::vector<size_t>;

  /// Zeros in memory that the ranks of this host can map, so that calls use it where it lies. It is
  /// local, and ranks may mix such memory with any other. With a stream it is on that stream's GPU.
  /// Throws std::bad_alloc.
  template <typename T>
  SharedBuffer<T> allocate(size_t count, DeviceStream stream = {}) {
    static_assert(std::is_trivially_copyable<T>::value && alignof(T) <= 64,
                  "Elements must be plain data, aligned to at most 64 bytes.");
    return {allocateBytes(count, sizeof(T), stream), count};
  }

  // Collectives with the element type known at run time.

  void run(const Call& call);
  Work start(const Call& call);
  /// As `start`, for a caller that will wait at once. It may spend some microseconds on finishing a
  /// small call by the short cut that `run` takes.
  Work startAwaited(const Call& call);
  /// The algorithm that `run` would use.
  AlgorithmKind algorithmFor(const Call& call);

  // Typed collectives. Those with a single buffer work in place.

  template <typename T>
  void allreduce(T* data, size_t count, const Reduction& reduction = {}, DeviceStream stream = {}) {
    allreduce<T>(data, data, count, reduction, stream);
  }
  template <typename T>
  Work allreduceAsync(T* data, size_t count, const Reduction& reduction = {},
                      DeviceStream stream = {}) {
    return allreduceAsync<T>(data, data, count, reduction, stream);
  }
  template <typename T>
  void allreduce(const T* in, T* out, size_t count, const Reduction& reduction = {},
                 DeviceStream stream = {}) {
    run(on(stream, reducing(Kind::Allreduce, in, out, count, reduction)));
  }
  template <typename T>
  Work allreduceAsync(const T* in, T* out, size_t count, const Reduction& reduction = {},
                      DeviceStream stream = {}) {
    return start(on(stream, reducing(Kind::Allreduce, in, out, count, reduction)));
  }

  template <typename T>
  void reduce(const T* in, Same<T>* out, size_t count, int root, const Reduction& reduction = {},
              DeviceStream stream = {}) {
    run(on(stream, reducing(Kind::Reduce, in, out, count, reduction, root)));
  }
  template <typename T>
  Work reduceAsync(const T* in, Same<T>* out, size_t count, int root,
                   const Reduction& reduction = {}, DeviceStream stream = {}) {
    return start(on(stream, reducing(Kind::Reduce, in, out, count, reduction, root)));
  }

  /// `count` is what each rank receives.
  template <typename T>
  void reduceScatter(const T* in, T* out, size_t count, const Reduction& reduction = {},
                     DeviceStream stream = {}) {
    run(on(stream, reducing(Kind::ReduceScatter, in, out, count, reduction)));
  }
  template <typename T>
  Work reduceScatterAsync(const T* in, T* out, size_t count, const Reduction& reduction = {},
                          DeviceStream stream = {}) {
    return start(on(stream, reducing(Kind::ReduceScatter, in, out, count, reduction)));
  }

  template <typename T>
  void reduceScatterv(const T* in, T* out, const Counts& counts, const Reduction& reduction = {},
                      DeviceStream stream = {}) {
    run(on(stream, uneven(reducing(Kind::ReduceScatterv, in, out, 0, reduction), counts)));
  }
  template <typename T>
  Work reduceScattervAsync(const T* in, T* out, const Counts& counts,
                           const Reduction& reduction = {}, DeviceStream stream = {}) {
    return start(on(stream, uneven(reducing(Kind::ReduceScatterv, in, out, 0, reduction), counts)));
  }

  template <typename T>
  void broadcast(T* data, size_t count, int root, DeviceStream stream = {}) {
    run(on(stream, moving<T>(Kind::Broadcast, data, data, count, root)));
  }
  template <typename T>
  Work broadcastAsync(T* data, size_t count, int root, DeviceStream stream = {}) {
    return start(on(stream, moving<T>(Kind::Broadcast, data, data, count, root)));
  }

  /// `count` is what each rank gives.
  template <typename T>
  void allgather(const T* in, T* out, size_t count, DeviceStream stream = {}) {
    run(on(stream, moving(Kind::Allgather, in, out, count)));
  }
  template <typename T>
  Work allgatherAsync(const T* in, T* out, size_t count, DeviceStream stream = {}) {
    return start(on(stream, moving(Kind::Allgather, in, out, count)));
  }

  template <typename T>
  void allgatherv(const T* in, T* out, const Counts& counts, DeviceStream stream = {}) {
    run(on(stream, uneven(moving(Kind::Allgatherv, in, out, 0), counts)));
  }
  template <typename T>
  Work allgathervAsync(const T* in, T* out, const Counts& counts, DeviceStream stream = {}) {
    return start(on(stream, uneven(moving(Kind::Allgatherv, in, out, 0), counts)));
  }

  template <typename T>
  void gather(const T* in, Same<T>* out, size_t count, int root, DeviceStream stream = {}) {
    run(on(stream, moving(Kind::Gather, in, out, count, root)));
  }
  template <typename T>
  Work gatherAsync(const T* in, Same<T>* out, size_t count, int root, DeviceStream stream = {}) {
    return start(on(stream, moving(Kind::Gather, in, out, count, root)));
  }

  /// `out` and `counts` matter only on the root.
  template <typename T>
  void gatherv(const T* in, size_t count, Same<T>* out, const Counts& counts, int root,
               DeviceStream stream = {}) {
    run(on(stream, uneven(moving(Kind::Gatherv, in, out, count, root), counts)));
  }
  template <typename T>
  Work gathervAsync(const T* in, size_t count, Same<T>* out, const Counts& counts, int root,
                    DeviceStream stream = {}) {
    return start(on(stream, uneven(moving(Kind::Gatherv, in, out, count, root), counts)));
  }

  template <typename T>
  void scatter(const Same<T>* in, T* out, size_t count, int root, DeviceStream stream = {}) {
    run(on(stream, moving(Kind::Scatter, in, out, count, root)));
  }
  template <typename T>
  Work scatterAsync(const Same<T>* in, T* out, size_t count, int root, DeviceStream stream = {}) {
    return start(on(stream, moving(Kind::Scatter, in, out, count, root)));
  }

  /// `count` is what each rank sends to each.
  template <typename T>
  void alltoall(const T* in, T* out, size_t count, DeviceStream stream = {}) {
    run(on(stream, moving(Kind::Alltoall, in, out, count)));
  }
  template <typename T>
  Work alltoallAsync(const T* in, T* out, size_t count, DeviceStream stream = {}) {
    return start(on(stream, moving(Kind::Alltoall, in, out, count)));
  }

  template <typename T>
  void alltoallv(const T* in, const Counts& sendCounts, T* out, const Counts& receiveCounts,
                 DeviceStream stream = {}) {
    run(on(stream, uneven(moving(Kind::Alltoallv, in, out, 0), sendCounts, &receiveCounts)));
  }
  template <typename T>
  Work alltoallvAsync(const T* in, const Counts& sendCounts, T* out, const Counts& receiveCounts,
                      DeviceStream stream = {}) {
    return start(
        on(stream, uneven(moving(Kind::Alltoallv, in, out, 0), sendCounts, &receiveCounts)));
  }

  void barrier() { run(Call()); }
  Work barrierAsync() { return start(Call()); }

  // Messages match by rank and tag, in the order of posting, and may be shorter than the receive.
  // A send may finish before its receive is posted, or may wait for it.

  template <typename T>
  void send(const T* data, size_t count, int toRank, uint64_t tag = 0, DeviceStream stream = {}) {
    sendBytes(data, count, sizeof(T), dataTypeOf<T>(), toRank, tag, stream);
  }
  template <typename T>
  Work sendAsync(const T* data, size_t count, int toRank, uint64_t tag = 0,
                 DeviceStream stream = {}) {
    return startSend(data, count, sizeof(T), dataTypeOf<T>(), toRank, tag, stream);
  }
  template <typename T>
  Received recv(T* data, size_t count, int fromRank, uint64_t tag = 0, DeviceStream stream = {}) {
    return recvBytes(data, count, sizeof(T), dataTypeOf<T>(), fromRank, tag, stream);
  }
  template <typename T>
  Work recvAsync(T* data, size_t count, int fromRank, uint64_t tag = 0, DeviceStream stream = {}) {
    return startRecv(data, count, sizeof(T), dataTypeOf<T>(), fromRank, tag, stream);
  }

  // The same, with the element type known at run time.

  void sendBytes(const void* data, size_t count, size_t elementSize, DataType type, int toRank,
                 uint64_t tag, DeviceStream stream);
  Work startSend(const void* data, size_t count, size_t elementSize, DataType type, int toRank,
                 uint64_t tag, DeviceStream stream);
  Received recvBytes(void* data, size_t count, size_t elementSize, DataType type, int fromRank,
                     uint64_t tag, DeviceStream stream);
  Work startRecv(void* data, size_t count, size_t elementSize, DataType type, int fromRank,
                 uint64_t tag, DeviceStream stream);

 private:
  friend class ::gloo::Context;
  using Kind = CollectiveKind;

  Collectives() = default;
  ~Collectives() = default;
  Context& self();
  const Context& self() const;

  template <typename T>
  static Call moving(Kind kind, const T* in, T* out, size_t count, int root = 0) {
    Call call;
    call.collective = kind;
    call.setElementType<T>();
    call.input = in;
    call.output = out;
    call.count = count;
    call.root = root;
    return call;
  }

  template <typename T>
  static Call reducing(Kind kind, const T* in, T* out, size_t count, const Reduction& reduction,
                       int root = 0) {
    Call call = moving(kind, in, out, count, root);
    reduction.applyTo<T>(call);
    return call;
  }

  // By reference, as copying a call that has just been built stalls the core.
  static const Call& on(DeviceStream stream, Call&& call) {
    call.stream = stream;
    return call;
  }

  Call uneven(Call call, const Counts& counts, const Counts* receiveCounts = nullptr) const;
  std::shared_ptr<void> allocateBytes(size_t count, size_t elementSize, DeviceStream stream) const;
};

}  // namespace regloo_api
GLOO_NAMESPACE_END
