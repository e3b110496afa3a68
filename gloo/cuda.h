#pragma once

// Gloo's CUDA helpers: reductions here, and streams, pointers and `CudaShared` through includes.

#include <cstddef>

#include "gloo/algorithm.h"
#include "gloo/config.h"
#include "gloo/cuda_stream.h"
#include "gloo/device_stream.h"

GLOO_NAMESPACE_BEGIN

// Each queues x = x op y over `n` elements, of a type that has a `DataType`.

template <typename T>
void cudaSum(T* x, const T* y, size_t n, cudaStream_t stream) {
  regloo_api::reduceOnStream(regloo_api::dataTypeOf<T>(), regloo_api::Op::Sum, x, x, y, n, stream);
}

template <typename T>
void cudaProduct(T* x, const T* y, size_t n, cudaStream_t stream) {
  regloo_api::reduceOnStream(regloo_api::dataTypeOf<T>(), regloo_api::Op::Product, x, x, y, n,
                             stream);
}

template <typename T>
void cudaMin(T* x, const T* y, size_t n, cudaStream_t stream) {
  regloo_api::reduceOnStream(regloo_api::dataTypeOf<T>(), regloo_api::Op::Min, x, x, y, n, stream);
}

template <typename T>
void cudaMax(T* x, const T* y, size_t n, cudaStream_t stream) {
  regloo_api::reduceOnStream(regloo_api::dataTypeOf<T>(), regloo_api::Op::Max, x, x, y, n, stream);
}

/// One reduction, x = x op y, written for both the GPU and the host.
template <typename T>
class CudaReductionFunction {
 public:
  using DeviceFunction = void(T*, const T*, size_t n, cudaStream_t);
  using HostFunction = void(T*, const T*, size_t n);

  static const CudaReductionFunction<T>* sum;
  static const CudaReductionFunction<T>* product;
  static const CudaReductionFunction<T>* min;
  static const CudaReductionFunction<T>* max;

  constexpr CudaReductionFunction(ReductionType type, DeviceFunction* deviceFn,
                                  HostFunction* hostFn)
      : device_(deviceFn), host_(type, hostFn) {}

  ReductionType type() const { return host_.type(); }
  const ReductionFunction<T>& onHost() const { return host_; }

  void call(T* x, const T* y, size_t n) const { host_.call(x, y, n); }

  /// Waits for the stream's event, and then reduces on this thread.
  void call(const CudaHostPointer<T>& dst, const CudaHostPointer<T>& src, size_t n,
            CudaStream& stream) const {
    stream.wait();
    call(*dst.range(0, n), *src.range(0, n), n);
  }

  /// Queues the reduction, and records the stream's event.
  void call(const CudaDevicePointer<T>& dst, const CudaDevicePointer<T>& src, size_t n,
            CudaStream& stream) const {
    const CudaDeviceScope scope(stream.getDeviceID());
    device_(*dst.range(0, n), *src.range(0, n), n, *stream);
    stream.record();
  }

 private:
  // These are constants, so the pointers to them are ready before any static constructor runs.
  static const CudaReductionFunction kSum;
  static const CudaReductionFunction kProduct;
  static const CudaReductionFunction kMin;
  static const CudaReductionFunction kMax;

  DeviceFunction* device_;
  ReductionFunction<T> host_;
};

template <typename T>
const CudaReductionFunction<T> CudaReductionFunction<T>::kSum(SUM, &cudaSum<T>, &gloo::sum<T>);
template <typename T>
const CudaReductionFunction<T>* CudaReductionFunction<T>::sum = &kSum;

template <typename T>
const CudaReductionFunction<T> CudaReductionFunction<T>::kProduct(PRODUCT, &cudaProduct<T>,
                                                                  &gloo::product<T>);
template <typename T>
const CudaReductionFunction<T>* CudaReductionFunction<T>::product = &kProduct;

template <typename T>
const CudaReductionFunction<T> CudaReductionFunction<T>::kMin(MIN, &cudaMin<T>, &gloo::min<T>);
template <typename T>
const CudaReductionFunction<T>* CudaReductionFunction<T>::min = &kMin;

template <typename T>
const CudaReductionFunction<T> CudaReductionFunction<T>::kMax(MAX, &cudaMax<T>, &gloo::max<T>);
template <typename T>
const CudaReductionFunction<T>* CudaReductionFunction<T>::max = &kMax;

/// Copies `count` elements from `offset` on, to the same place in `dst`. The stream and the memory
/// must outlive it.
template <typename T, typename Src, typename Dst>
class CudaLocalMemcpy : public LocalOp<T> {
 public:
  CudaLocalMemcpy(CudaStream& stream, Src& src, Dst& dst, size_t offset, size_t count)
      : stream_(stream), src_(src.range(offset, count)), dst_(dst.range(offset, count)) {}

  void runAsync() override { stream_.copyAsync(dst_, src_); }
  void wait() override { stream_.wait(); }

 private:
  CudaStream& stream_;
  Src src_;
  Dst dst_;
};

GLOO_NAMESPACE_END
