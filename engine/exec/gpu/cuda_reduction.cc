#include "engine/exec/gpu/cuda_reduction.h"

namespace regloo::gpu {

bool CudaReduction::form(char* result, size_t limit) {
  const bool moved = work_.poll();
  for (Source& source : sources_) {
    if (source.receiver && work_.done() == bytes_) {
      source.receiver->giveBackMemory();
    }
  }
  const size_t position = work_.queued();
  size_t size = limit - position;
  pieces_.clear();
  for (const Source& source : sources_) {
    const size_t at = source.encoding.sizeOf(position, result_);
    if (source.receiver) {
      const ByteSpan piece = source.receiver->readable(at);
      pieces_.push_back({piece.data, source.encoding.partial});
      size = std::min(size, result_.sizeOf(piece.size, source.encoding));
    } else {
      pieces_.push_back({source.memory + at, source.encoding.partial});
    }
  }
  if (size == 0) {
    return moved;
  }
  if (const std::optional<Receiver>& first = sources_[0].receiver; sources_.size() > 1) {
    gpu_.combine(arithmetic_, {result + position, result_.partial}, pieces_,
                 size / result_.elementSize, gpu_.inward());
  } else if (first && !first->isOnGpu(position)) {
    gpu_.copyIn(result + position, pieces_[0].data, size);
  } else {
    gpu_.copy(result + position, pieces_[0].data, size, gpu_.inward());
  }
  work_.add(size);
  return true;
}

size_t CudaReduction::formed() const {
  const auto trusted = [](const Source& source) {
    return !source.receiver || source.receiver->trusted();
  };
  return std::ranges::all_of(sources_, trusted) ? work_.done() : 0;
}

bool CudaReduction::finished() const {
  const auto received = [](const Source& source) {
    return !source.receiver || source.receiver->finished();
  };
  return work_.done() == bytes_ && std::ranges::all_of(sources_, received);
}

}  // namespace regloo::gpu
