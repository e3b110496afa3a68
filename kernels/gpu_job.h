#pragma once

#include <cstddef>
#include <cstdint>

#include "gloo/compression.h"
#include "kernels/fold.h"

namespace regloo {

/// A piece of work for the GPU's kernels, which give the same bits as the host's.
struct GpuJob {
  static constexpr const char* kPairwiseKernel = "regloo_combine";
  /// Apart, since it needs more registers, and so fewer of its threads can run at once.
  static constexpr const char* kFoldKernel = "regloo_fold";

  static constexpr unsigned kThreadsInBlock = 256;
  static constexpr size_t kBytesForThread = 32;
  /// No automatic choice needs more than 16.
  static constexpr size_t kMostSources = 64;

  enum class Kind : uint8_t {
    Combine,
    Copy,
    CopyIn,  ///< From pinned memory.
    /// Copies, and gives whole blocks the values that a lossy codec would. It may be in place.
    Round,
  };

  constexpr bool needsFoldKernel() const {
    return kind == Kind::Round || (kind == Kind::Combine && needsFold(arithmetic, sourceCount));
  }

  /// Its size without the sources that it lacks.
  constexpr size_t packedBytes() const {
    return sizeof(GpuJob) - (kMostSources - sourceCount) * sizeof(FoldSource);
  }

  Kind kind = Kind::Combine;
  gloo::Compression compression = gloo::Compression::None;  ///< For `Round`,
  float* residual = nullptr;                                ///< as is this. See `Codec`.
  Arithmetic arithmetic{};
  FoldResult result{};
  size_t count = 0;
  size_t bytes = 0;  ///< Of so many elements that are not wide.
  int sourceCount = 0;
  /// Combined left to right. Each is aligned for its elements.
  FoldSource sources[kMostSources] = {};
};

/// Jobs that depend on none of each other, or the end of their call.
struct alignas(16) GpuBatch {
  enum Ending : uint32_t { kGoesOn, kSucceeded, kFailed };

  uint32_t ending;
  uint32_t size;
  alignas(16) char jobs[2032];  ///< Each has its `packedBytes`.
};

/// Host memory through which a call's streams and its engine talk. Each field has one writer.
struct GpuMailbox {
  /// A batch is cut into so many shares for the blocks of the last turn.
  static constexpr uint32_t kShares = 32;
  static constexpr uint32_t kAllTurns = 1U << 30;

  // The GPU writes these.
  uint32_t reached;  ///< The caller's earlier work has finished.
  uint32_t left;     ///< The caller's stream has done with the mailbox.
  uint32_t done[2];  ///< The jobs that have finished on each of the library's streams.
  uint32_t turnsDone;
  uint32_t sharesDone[kShares];  ///< The latest batch of each.

  // The engine writes these.
  alignas(64) uint32_t opened;  ///< The number of the latest batch, from 1.
  GpuBatch batch;
};

/// GPU memory through which one block of a turn passes the batch on. Reads of one place in host
/// memory wait for each other, at a microsecond each.
struct GpuRelay {
  // The stream zeroes these two first.
  uint32_t state;  ///< Twice the number of the batch, or one less while that is being fetched.
  uint32_t sharesTaken;
  GpuBatch batch;
};

/// The argument of the kernel that runs a mailbox's batch on the caller's stream. The last turn of
/// a call stays for all further batches.
struct GpuTurn {
  static constexpr const char* kKernel = "regloo_turn";

  GpuMailbox* mailbox;
  GpuRelay* relay;
  uint32_t number;
  bool last;
  // What becomes NaN if the call fails.
  gloo::DataType type;
  char* output;
  size_t outputBytes;
};

}  // namespace regloo
