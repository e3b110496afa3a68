#pragma once

#include <ATen/core/Tensor.h>

#include "gloo/data_type.h"
#include "python/core/region.h"

namespace regloo::pytorch {

using Tensors = std::vector<at::Tensor>;

/// How the elements of a dtype are handed to the library.
struct Element {
  /// Complex numbers travel as pairs, and float8 is reduced as float32.
  Element(at::ScalarType dtype, bool reduced);

  /// The library's count for these tensors.
  size_t count(at::TensorList tensors) const;

  at::ScalarType dtype;
  at::ScalarType carrier;  ///< The dtype of the memory that the library sees.
  gloo::DataType type;
  size_t size;
  size_t scalars;  ///< The library's elements in one of torch's.
};

/// Tensors as one run of memory, in row-major order: their own if it is such a run already, and
/// otherwise a copy. All strides are dealt with here.
class Flat {
 public:
  enum class Contents { Needed, Overwritten };

  /// Checks the tensors, but leaves their memory alone until `load`.
  Flat(at::TensorList tensors, const Element& element, at::Device device);

  at::TensorList tensors() const { return tensors_; }
  bool isOneRun() const { return oneRun_; }
  void load(Contents contents);

  const char* readable() const;
  char* writable() const;
  size_t bytes() const { return numel_ * c10::elementSize(carrier_); }

  bool isCopy() const { return copy_.defined(); }
  /// From now on it is a copy, with the tensors' contents.
  void detach();
  void multiply(const at::Tensor& factor);
  /// Brings the tensors up to date with the copy.
  void writeBack() const;
  /// In place of `load`: replaces the tensors' first bytes with these.
  void overwrite(const at::Tensor& bytes);

 private:
  bool formOneRun() const;
  const at::Tensor* start() const;
  void allocate();
  template <typename Action>
  void forEachPiece(Action action) const;

  c10::SmallVector<at::Tensor, 1> tensors_;
  at::ScalarType carrier_;
  int64_t numel_ = 0;
  bool oneRun_;
  at::Tensor copy_;
};

/// The memory of a dense tensor.
Region regionOf(const at::Tensor& tensor);

}  // namespace regloo::pytorch
