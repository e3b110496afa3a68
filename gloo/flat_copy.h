#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "gloo/device_stream.h"

GLOO_NAMESPACE_BEGIN
namespace regloo_api {

/// Stands in for an array whose elements do not lie in one run, as calls need them to.
class GLOO_API FlatCopy {
 public:
  struct Dimension {
    size_t count;
    ptrdiff_t stride;  ///< In bytes.
  };

  /// With a stream the array is on a GPU, and so is the copy. It has no contents yet.
  FlatCopy(void* array, size_t elementSize, std::vector<Dimension> dimensions,
           DeviceStream stream = {});

  /// The elements, in row-major order.
  void* data() const { return run_.get(); }

  /// Copies from the array.
  void load() const;
  /// Copies to the array. Unless the stream is a queued one, that has finished on return.
  void store() const;

 private:
  void copy(bool gathers) const;

  void* array_;
  size_t elementSize_;
  std::vector<Dimension> dimensions_;
  DeviceStream stream_;
  size_t elements_ = 1;
  std::shared_ptr<void> run_;
};

}  // namespace regloo_api
GLOO_NAMESPACE_END
