#include "gloo/flat_copy.h"

#include <cstring>

#include "common/errors.h"
#include "cuda/services.h"

GLOO_NAMESPACE_BEGIN
namespace {

template <size_t kSize>
void copyRow(char* to, ptrdiff_t toStride, const char* from, ptrdiff_t fromStride, size_t count,
             size_t size) {
  for (; count > 0; count--, to += toStride, from += fromStride) {
    std::memcpy(to, from, kSize != 0 ? kSize : size);
  }
}

void copyOnHost(const regloo::StridedCopy& copy) {
  const size_t size = copy.elementSize;
  const auto row = size == 2   ? copyRow<2>
                   : size == 4 ? copyRow<4>
                   : size == 8 ? copyRow<8>
                               : copyRow<0>;
  const size_t length = copy.counts[copy.dimensions - 1];
  const ptrdiff_t stride = copy.strides[copy.dimensions - 1];
  const auto dense = static_cast<ptrdiff_t>(size);
  for (size_t first = 0; first < copy.elements; first += length) {
    char* const inArray = copy.array + copy.offsetOf(first);
    char* const inRun = copy.run + first * size;
    if (stride == dense) {
      std::memcpy(copy.gathers ? inRun : inArray, copy.gathers ? inArray : inRun, length * size);
    } else if (copy.gathers) {
      row(inRun, dense, inArray, stride, length, size);
    } else {
      row(inArray, stride, inRun, dense, length, size);
    }
  }
}

}  // namespace

FlatCopy::FlatCopy(void* array, size_t elementSize, std::vector<Dimension> dimensions,
                   DeviceStream stream)
    : array_(array),
      elementSize_(elementSize),
      dimensions_(std::move(dimensions)),
      stream_(stream) {
  if (dimensions_.size() > regloo::StridedCopy::kMostDimensions) {
    regloo::throwBadArgument("An array has more than 64 dimensions. Reshape it.");
  }
  if (dimensions_.empty()) {
    dimensions_.push_back({1, 0});
  }
  for (const Dimension& dimension : dimensions_) {
    elements_ *= dimension.count;
  }
  if (const size_t bytes = elements_ * elementSize; bytes > 0) {
    run_ = stream.isCuda() ? regloo::scratchOnGpu(bytes, array, stream.get())
                           : std::make_unique_for_overwrite<char[]>(bytes);
  }
}

void FlatCopy::load() const {
  copy(/*gathers=*/true);
}

void FlatCopy::store() const {
  copy(/*gathers=*/false);
  if (run_ && stream_.isCuda() && !stream_.isQueued() && !isCapturing(stream_)) {
    regloo::synchronizeStream(array_, stream_.get());
  }
}

void FlatCopy::copy(bool gathers) const {
  if (!run_) {
    return;
  }
  regloo::StridedCopy job{.array = static_cast<char*>(array_),
                          .run = static_cast<char*>(data()),
                          .gathers = gathers,
                          .elementSize = elementSize_,
                          .elements = elements_};
  for (const Dimension& dimension : dimensions_) {
    job.counts[job.dimensions] = dimension.count;
    job.strides[job.dimensions++] = dimension.stride;
  }
  stream_.isCuda() ? regloo::copyOnGpu(job, stream_.get()) : copyOnHost(job);
}

GLOO_NAMESPACE_END
