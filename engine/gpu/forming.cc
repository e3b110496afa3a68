#include "engine/gpu/forming.h"

namespace regloo::gpu {

bool Forming::form(char* result, size_t limit) {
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
    const ByteSpan piece = source.receiver ? source.receiver->readable(position)
                                           : ByteSpan{source.memory + position, size};
    pieces_.push_back(piece.data);
    size = std::min(size, piece.size);
  }
  if (size == 0) {
    return moved;
  }
  if (const std::optional<Receiver>& first = sources_[0].receiver; sources_.size() > 1) {
    gpu_.combine(arithmetic_, result + position, pieces_, size, gpu_.inward());
  } else if (first && !first->isOnGpu(position)) {
    gpu_.copyIn(result + position, pieces_[0], size);
  } else {
    gpu_.copy(result + position, pieces_[0], size, gpu_.inward());
  }
  work_.add(size);
  return true;
}

size_t Forming::formed() const {
  const auto trusted = [](const Source& source) {
    return !source.receiver || source.receiver->trusted();
  };
  return std::ranges::all_of(sources_, trusted) ? work_.done() : 0;
}

bool Forming::finished() const {
  const auto received = [](const Source& source) {
    return !source.receiver || source.receiver->finished();
  };
  return work_.done() == bytes_ && std::ranges::all_of(sources_, received);
}

}  // namespace regloo::gpu
