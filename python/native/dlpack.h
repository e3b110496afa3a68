#pragma once

#include <cstdint>

/// The binary interface of DLPack 1, as far as a consumer needs it.
namespace regloo::python::dlpack {

enum Device : int32_t { kCpu = 1, kCuda = 2, kCudaHost = 3, kCudaManaged = 13 };
enum Code : uint8_t { kInt = 0, kUInt = 1, kFloat = 2, kBfloat = 4, kComplex = 5, kBool = 6 };

struct Tensor {
  void* data;
  Device device;
  int32_t deviceId;
  int32_t dimensions;
  Code code;
  uint8_t bits;
  uint16_t lanes;
  const int64_t* shape;
  const int64_t* strides;  ///< In elements. Null means row-major.
  uint64_t byteOffset;
};

/// In a capsule named "dltensor_versioned". One named "dltensor" begins with its Tensor.
struct Versioned {
  static constexpr uint64_t kReadOnly = 1;
  static constexpr uint64_t kCopied = 2;

  uint32_t major;
  uint32_t minor;
  void* manager;
  void (*deleter)(Versioned*);
  uint64_t flags;
  Tensor tensor;
};

}  // namespace regloo::python::dlpack
