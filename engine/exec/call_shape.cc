#include "engine/exec/call_shape.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "common/errors.h"
#include "engine/base/overlap.h"
#include "engine/pack/payload.h"
#include "gloo/common/string.h"
#include "gloo/common/utils.h"
#include "kernels/gpu_job.h"
#include "kernels/reduce.h"

namespace regloo {
namespace {

using gloo::AlgorithmKind;
using gloo::MakeString;
using gloo::Op;
using enum gloo::CollectiveKind;

// Swapping roles saves a turn on the GPU with the library's buffers, but costs one with others.
constexpr size_t kLeastAlternatingBytes = size_t{128} << 20;
constexpr size_t kMostBytes = std::numeric_limits<ptrdiff_t>::max();

bool sameCounts(const std::vector<size_t>& ours, const size_t* theirs) {
  return ours.empty() || (theirs != nullptr && std::equal(ours.begin(), ours.end(), theirs));
}

}  // namespace

CallShape::CallShape(const gloo::Call& call, int rank, const Topology& topology,
                     AlgorithmKind forced)
    : call_(call),
      given_{call.type, call.elementSize, call.count},
      requested_(call.algorithm),
      rank_(rank),
      size_(topology.size()) {
  call_.input = call_.output = nullptr;
  call_.inputBlocks = nullptr;
  call_.function = nullptr;
  call_.residual = nullptr;
  checkArguments();
  checkCompression();
  measureBuffers();
  packing_ = packingFor(call.type, call.compression);
  if (!call.compareTypes && !reduces()) {
    forgetType();
  }
  if (requested_ == AlgorithmKind::Auto && hasAlgorithm(call.collective, forced)) {
    call_.algorithm = forced;
  }
  plan_ = makePlan(call_, topology);
  checkSources();
  // The bits of a minimum or a maximum can depend on which operand comes first.
  alternates_ = call.stream.isCuda() && call.collective == Allreduce && size_ == 2 &&
                outputBytes_ >= kLeastAlternatingBytes && plan_.algorithm == AlgorithmKind::Tree &&
                requested_ == AlgorithmKind::Auto && forced == AlgorithmKind::Auto &&
                call.op != Op::Min && call.op != Op::Max;
  gloo::Call usual = call_;
  usual.segmentBytes = 0;
  fingerprint_ = {call_, plan_, size_,
                  call_.segmentBytes == 0 || makePlan(usual, topology).segments == plan_.segments};
}

bool CallShape::matches(const gloo::Call& call) const {
  return call.count == given_.count && call.collective == call_.collective &&
         call.type == given_.type && call.elementSize == given_.elementSize &&
         call.compareTypes == call_.compareTypes && call.op == call_.op &&
         call.root == call_.root && call.algorithm == requested_ && call.radix == call_.radix &&
         call.segmentBytes == call_.segmentBytes && call.semantics == call_.semantics &&
         call.compression == call_.compression && call.stream.isCuda() == call_.stream.isCuda() &&
         sameCounts(counts_, call.counts) && sameCounts(receiveCounts_, call.receiveCounts);
}

// Ranks must cut their data alike, so the elements become the largest that fit its size. Those are
// made of whole numbers of any built-in type, as packing needs.
void CallShape::forgetType() {
  call_.type = gloo::DataType::Opaque;
  if (sharesCount(call_.collective)) {
    const size_t bytes = call_.count * call_.elementSize;
    call_.elementSize = std::gcd(bytes, sizeof(double));
    call_.count = bytes / call_.elementSize;
  }
}

void CallShape::reject(const std::string& problem) const {
  throwBadArgument(
      MakeString(describe(), " on rank ", rank_, " (", gloo::getHostname(), "): ", problem, "."));
}

void CallShape::checkArguments() const {
  if (!isKnown(call_.collective) || call_.type > gloo::DataType::Float64 || call_.op > Op::Custom) {
    throwBadArgument("A call's collective, type or op is not a value of its enumeration.");
  }
  const size_t known = gloo::sizeOf(call_.type);
  if (call_.elementSize == 0 || (known != 0 && call_.elementSize != known)) {
    reject(MakeString("elementSize is ", call_.elementSize, ", but must be ",
                      known != 0 ? MakeString(known) : "positive"));
  }
  if (isRooted(call_.collective) || call_.collective == Barrier) {
    if (call_.root < 0 || call_.root >= size_) {
      reject(MakeString("root is ", call_.root, ", but must be from 0 to ", size_ - 1));
    }
  }
  if (reduces() && call_.op != Op::Custom && findKernel(call_.type, call_.op) == nullptr &&
      findFold(call_.type, call_.op) == nullptr) {
    reject(MakeString("this type has no operator ", toString(call_.op),
                      ". Bitwise operators take integers and bool, avg takes numbers, and any"
                      " other pairing needs a custom function"));
  }
  if (reduces() && call_.op == Op::Custom && call_.stream.isCuda()) {
    reject("a custom function cannot run on a GPU. Use a built-in operator, or host memory");
  }
  if (requested_ != AlgorithmKind::Auto && !hasAlgorithm(call_.collective, requested_)) {
    std::string names = "auto";
    for (const AlgorithmKind algorithm : traitsOf(call_.collective).algorithms) {
      names += MakeString(", ", toString(algorithm));
    }
    reject(MakeString("algorithm is ", toString(requested_), ", but must be one of ", names));
  }
  if (call_.radix < 2) {
    reject(MakeString("the radix, or base, is ", call_.radix, ", but must be at least 2"));
  }
}

void CallShape::checkCompression() const {
  if (call_.compression > gloo::Compression::Int8) {
    reject("its compression is not a value of the enumeration");
  }
  if (!isLossy(call_.compression)) {
    return;
  }
  const std::string lossy = MakeString("the compression ", toString(call_.compression));
  if (!reduces() || (call_.op != Op::Sum && call_.op != Op::Avg) ||
      (call_.type != gloo::DataType::Float32 && !gloo::detail::isHalf(call_.type))) {
    reject(lossy + " is only for sums and averages of float32, float16 and bfloat16");
  }
}

// Every rank must come to the same verdict, whatever its own part.
void CallShape::checkSources() const {
  const AlgorithmKind algorithm = plan_.algorithm;
  const bool allAtOnce = algorithm == AlgorithmKind::Direct ||
                         algorithm == AlgorithmKind::OneShot || algorithm == AlgorithmKind::TwoShot;
  const size_t sources = allAtOnce ? size_ : std::min(plan_.radix, size_);
  if (reduces() && call_.stream.isCuda() && sources > GpuJob::kMostSources) {
    reject(MakeString("the algorithm ", toString(algorithm), " combines the data of ", sources,
                      " ranks at once, but a GPU takes at most ", GpuJob::kMostSources,
                      ". Let the library choose one"));
  }
}

void CallShape::copyCounts(const size_t*& counts, std::vector<size_t>& copy, const char* name) {
  if (counts == nullptr) {
    reject(MakeString(name, " is null, but must have one entry for each of ", size_, " ranks"));
  }
  copy.assign(counts, counts + size_);
  counts = copy.data();
}

size_t CallShape::bytesOf(size_t count, size_t blocks) const {
  if (count > kMostBytes / call_.elementSize / blocks) {
    reject(MakeString("a count of ", count,
                      " is more than memory can hold, and may be a negative number"));
  }
  return count * blocks * call_.elementSize;
}

size_t CallShape::bytesOf(const std::vector<size_t>& counts, size_t blocks) const {
  size_t total = 0;
  for (size_t block = 0; block < blocks; block++) {
    total += bytesOf(counts[block]);
    if (total > kMostBytes) {
      reject("the counts add up to more than memory can hold");
    }
  }
  return total;
}

void CallShape::measureBuffers() {
  const auto kind = call_.collective;
  const bool root = rank_ == call_.root;
  const bool uneven =
      hasSharedCounts(kind) || (hasPrivateCounts(kind) && (root || !isRooted(kind)));
  if (uneven) {
    copyCounts(call_.counts, counts_, "counts");
  } else {
    call_.counts = nullptr;
  }
  const bool blocked = traitsOf(kind).data == CollectiveTraits::kEqualBlocks;
  const size_t whole = uneven ? bytesOf(counts_, size_) : bytesOf(call_.count, blocked ? size_ : 1);
  const size_t own = bytesOf(uneven ? counts_[rank_] : call_.count);
  const auto before = static_cast<ptrdiff_t>(uneven ? bytesOf(counts_, rank_) : own * rank_);
  const auto set = [&](size_t input, size_t output, std::optional<ptrdiff_t> offset) {
    inputBytes_ = input;
    outputBytes_ = output;
    inPlaceOffset_ = offset;
  };
  switch (kind) {
    case Allreduce: return set(own, own, 0);
    case Reduce: return set(own, root ? own : 0, 0);
    case Broadcast: return set(root ? own : 0, own, 0);
    case ReduceScatter:
    case ReduceScatterv: return set(whole, own, -before);
    case Scatter: return set(root ? whole : 0, own, -before);
    case Allgather:
    case Allgatherv: return set(own, whole, before);
    case Gatherv:
      if (root && counts_[rank_] != call_.count) {
        reject(MakeString("the root's entry in counts is ", counts_[rank_],
                          ", but must equal the size of its input"));
      }
      [[fallthrough]];
    case Gather: return set(own, root ? whole : 0, before);
    case Alltoall: return set(whole, whole, std::nullopt);
    case Alltoallv:
      copyCounts(call_.receiveCounts, receiveCounts_, "receiveCounts");
      if (counts_[rank_] != receiveCounts_[rank_]) {
        reject(MakeString("it sends itself ", counts_[rank_], " elements, but expects ",
                          receiveCounts_[rank_]));
      }
      return set(whole, bytesOf(receiveCounts_, size_), std::nullopt);
    case Barrier: return;
  }
}

void CallShape::checkResidual(const gloo::Call& call) const {
  if (call.collective != Allreduce || call.op != Op::Sum || call.type != gloo::DataType::Float32) {
    reject("a residual is only for an allreduce that sums float32");
  }
  if (overlap(call.residual, outputBytes_, call.input, inputBytes_) ||
      overlap(call.residual, outputBytes_, call.output, outputBytes_)) {
    reject("the residual overlaps a buffer, but must be separate");
  }
}

void CallShape::checkBuffers(const gloo::Call& call) const {
  if (call.op == Op::Custom && reduces() && outputBytes_ + inputBytes_ > 0 &&
      (call.function == nullptr || !*call.function)) {
    reject("it has no reduce function");
  }
  if (call.residual != nullptr) {
    checkResidual(call);
  }
  if (outputBytes_ > 0 && call.output == nullptr) {
    reject("the output is null");
  }
  if (call.inputBlocks != nullptr) {
    if (call.collective != Scatter || plan_.algorithm != AlgorithmKind::Direct) {
      reject("inputBlocks is only for a scatter with the direct algorithm");
    }
    if (inputBytes_ > 0 && std::count(call.inputBlocks, call.inputBlocks + size_, nullptr) > 0) {
      reject("one of the inputs is null");
    }
    return;
  }
  if (inputBytes_ > 0 && call.input == nullptr) {
    reject("the input is null");
  }
  const auto input = reinterpret_cast<uintptr_t>(call.input);
  const auto output = reinterpret_cast<uintptr_t>(call.output);
  if (overlap(call.input, inputBytes_, call.output, outputBytes_) &&
      static_cast<ptrdiff_t>(input - output) != inPlaceOffset_) {
    const char* const remedy = !inPlaceOffset_ ? ", but must be separate"
                               : inputBytes_ == outputBytes_
                                   ? ". To work in place, pass the same pointer for both"
                                   : ". To work in place, make the smaller one exactly this"
                                     " rank's part of the other";
    reject(MakeString("the input and the output overlap", remedy));
  }
}

std::string CallShape::describe() const {
  const auto kind = call_.collective;
  std::string text = toString(kind);
  if (kind == Barrier) {
    return text;
  }
  size_t count = given_.count;
  if (hasSharedCounts(kind) || (hasPrivateCounts(kind) && !isRooted(kind))) {
    count = std::accumulate(counts_.begin(), counts_.end(), size_t{0});
  }
  text += given_.type == gloo::DataType::Opaque
              ? MakeString(" of ", count, " elements of ", given_.elementSize, " bytes")
              : MakeString(" of ", count, " ", toString(given_.type));
  if (reduces()) {
    text += MakeString(" (", toString(call_.op), ")");
  }
  return isRooted(kind) ? MakeString(text, " with root rank ", call_.root) : text;
}

}  // namespace regloo
