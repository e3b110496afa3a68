#include "engine/exec/gpu/cuda_reduction.h"

namespace regloo::gpu {

GpuJob roundingJob(Packing packing, char* to, const char* from, size_t bytes, float* residual) {
  GpuJob job = cuda::copyJob(to, from, bytes, GpuJob::Kind::Round);
  job.compression = packing.compression();
  job.residual = residual;
  job.arithmetic.type = packing.type();
  job.count = bytes / gloo::sizeOf(packing.type());
  return job;
}

bool CudaReduction::receive(size_t source, Inbox& inbox) {
  const bool canStart = std::ranges::all_of(
      sources_, [](const Source& each) { return !each.receiver || each.receiver->present(); });
  Source& from = sources_[source];
  return from.receiver->advance(inbox, from.encoding.sizeOf(work_.done(), result_), canStart);
}

bool CudaReduction::roundFormed(char* result) {
  const bool moved = rounded_.poll();
  const size_t from = rounded_.queued();
  const size_t formed = work_.done();
  const size_t end = formed == bytes_ ? formed : formed - formed % codecOf(rounding_)->blockBytes;
  if (end > from) {
    rounded_.push(roundingJob(rounding_, result + from, result + from, end - from,
                              residualAt(residual_, from)),
                  end - from);
  }
  return moved || end > from;
}

bool CudaReduction::form(char* result, size_t limit) {
  bool moved = work_.poll();
  for (Source& source : sources_) {
    if (source.receiver) {
      moved |= source.receiver->release(source.encoding.sizeOf(work_.done(), result_));
    }
  }
  moved |= rounding_ && roundFormed(result);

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
  const std::optional<Receiver>& first = sources_[0].receiver;
  const auto copy = first && !first->isOnGpu(position) ? GpuJob::Kind::CopyIn : GpuJob::Kind::Copy;
  work_.push(sources_.size() > 1
                 ? cuda::combineJob(arithmetic_, {result + position, result_.partial}, pieces_,
                                    size / result_.elementSize)
                 : cuda::copyJob(result + position, pieces_[0].data, size, copy),
             size);
  return true;
}

size_t CudaReduction::formed() const {
  const auto trusted = [](const Source& source) {
    return !source.receiver || source.receiver->trusted();
  };
  return std::ranges::all_of(sources_, trusted) ? done() : 0;
}

bool CudaReduction::busy() const {
  const auto polls = [](const Source& source) {
    return source.receiver && source.receiver->polls();
  };
  return work_.busy() || rounded_.busy() || std::ranges::any_of(sources_, polls);
}

bool CudaReduction::finished() const {
  const auto received = [](const Source& source) {
    return !source.receiver || source.receiver->finished();
  };
  return done() == bytes_ && std::ranges::all_of(sources_, received);
}

}  // namespace regloo::gpu
