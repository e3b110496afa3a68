#include <array>

#include "gloo/cuda_allreduce_bcube.h"
#include "gloo/cuda_allreduce_halving_doubling.h"
#include "gloo/cuda_allreduce_halving_doubling_pipelined.h"
#include "gloo/cuda_allreduce_ring_chunked.h"
#include "gloo/cuda_broadcast_one_to_all.h"
#include "tools/bench/benchmark.h"
#include "tools/bench/gloo_classes.h"

namespace regloo::tools {

namespace {

using gloo::CollectiveKind;

constexpr unsigned kReducesInputs = Benchmark::kReduces | Benchmark::kManyInputs;

// The classes get no streams, so a call has finished on the GPU when it returns.
constexpr auto kCudaBenchmarks = std::to_array<Benchmark>({
    {"cuda_allreduce_ring_chunked", CollectiveKind::Allreduce, kReducesInputs,
     kAllreduceClass<gloo::CudaAllreduceRingChunked>},
    {"cuda_allreduce_halving_doubling", CollectiveKind::Allreduce, kReducesInputs,
     kAllreduceClass<gloo::CudaAllreduceHalvingDoubling>},
    {"cuda_allreduce_halving_doubling_pipelined", CollectiveKind::Allreduce, kReducesInputs,
     kAllreduceClass<gloo::CudaAllreduceHalvingDoublingPipelined>},
    {"cuda_allreduce_bcube", CollectiveKind::Allreduce, kReducesInputs,
     kAllreduceClass<gloo::CudaAllreduceBcube>},
    {"cuda_broadcast_one_to_all", CollectiveKind::Broadcast, Benchmark::kManyInputs,
     kBroadcastClass<gloo::CudaBroadcastOneToAll>},
});

}  // namespace

std::span<const Benchmark> cudaBenchmarks() {
  return kCudaBenchmarks;
}

}  // namespace regloo::tools
