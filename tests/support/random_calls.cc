#include "tests/support/random_calls.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <list>
#include <numeric>

#include "algorithms/catalog.h"
#include "common/hash.h"
#include "tests/kernels/reference.h"

namespace regloo::test {
namespace {

using gloo::AlgorithmKind;
using gloo::CollectiveKind;
using gloo::DataType;
using gloo::Op;
using enum gloo::CollectiveKind;
using Counts = std::vector<size_t>;

constexpr size_t kMarginBytes = 64;
constexpr char kGuard = 0x5a;

size_t sumBefore(const Counts& counts, int rank) {
  return std::accumulate(counts.begin(), counts.begin() + rank, size_t{0});
}

/// One rank's part in a call that a seed describes. Both buffers lie in one arena, between guards.
class Trial {
 public:
  Trial(uint64_t seed, CollectiveKind kind, AlgorithmKind algorithm, const gloo::Context& context,
        const Sweep& sweep)
      : seed_(seed), rank_(context.rank), size_(context.size), random_(seed) {
    call_.collective = kind;
    call_.algorithm = algorithm;
    drawElements(/*mayBeCustom=*/!sweep.place);
    drawShape(sweep.mostElements / size_, sweep.halvings);
    random_.seed(seed + rank_ + 1);  // The remaining choices are each rank's own.
    layOut(sweep);
  }

  void start(gloo::Context& context) {
    if (below(2) == 0) {
      work_ = context.start(call_);
    } else {
      context.run(call_);
    }
  }

  void check() {
    work_.wait();
    if (elsewhere_) {
      arena_ = elsewhere_->contents();
    }
    EXPECT_TRUE(arena_ == expected_)
        << "Byte " << std::ranges::mismatch(arena_, expected_).in1 - arena_.begin()
        << " is wrong. The input is at " << inputAt_ << " and the output at " << outputAt_ << ". "
        << describe();
  }

  std::string describe() const {
    return gloo::MakeString("Seed ", seed_, ": ", toString(call_.collective), " by ",
                            toString(call_.algorithm), " of ", call_.count, " ",
                            toString(call_.type), " (", toString(call_.op), ") on ", size_,
                            " ranks, root ", call_.root, ", segments of ", call_.segmentBytes);
  }

 private:
  size_t below(size_t limit) { return random_() % limit; }
  bool reduces() const { return call_.collective <= ReduceScatterv; }
  bool isRoot() const { return rank_ == call_.root; }

  void drawElements(bool mayBeCustom) {
    do {
      call_.type = static_cast<DataType>(below(static_cast<size_t>(DataType::Float64) + 1));
    } while (call_.type == DataType::Opaque && reduces() && !mayBeCustom);
    if (call_.type == DataType::Opaque) {
      call_.elementSize = 1 + below(8);
      call_.op = Op::Custom;
      function_ = [size = call_.elementSize](void* out, const void* a, const void* b, size_t n) {
        const auto* const left = static_cast<const char*>(a);
        std::transform(left, left + n * size, static_cast<const char*>(b), static_cast<char*>(out),
                       std::bit_xor());
      };
      call_.function = &function_;
      return;
    }
    call_.elementSize = sizeOf(call_.type);
    do {
      call_.op = static_cast<Op>(below(static_cast<size_t>(Op::Custom)));
    } while (!reference::supports(call_.type, call_.op));
  }

  void drawShape(size_t mostElements, int halvings) {
    const CollectiveKind kind = call_.collective;
    const size_t scale = 2 + (mostElements >> below(halvings + 1));
    const bool uneven =
        kind == ReduceScatterv || kind == Allgatherv || kind == Gatherv || kind == Alltoallv;
    call_.count = below(scale);
    const auto drawCount = [&] { return !uneven ? call_.count : below(4) == 0 ? 0 : below(scale); };
    traffic_.assign(size_, Counts(size_));
    for (Counts& row : traffic_) {
      std::ranges::generate(row, drawCount);
    }
    counts_ = traffic_[kind == Alltoallv ? rank_ : 0];
    for (const Counts& row : traffic_) {
      receiveCounts_.push_back(row[rank_]);
    }
    call_.root = static_cast<int>(below(size_));
    if (uneven) {
      call_.count = kind == Gatherv ? counts_[rank_] : 0;
      call_.counts = kind != Gatherv || isRoot() ? counts_.data() : nullptr;
      call_.receiveCounts = kind == Alltoallv ? receiveCounts_.data() : nullptr;
    }
    call_.radix = 2 + static_cast<int>(below(3));
    call_.segmentBytes = below(2) == 0 ? 0 : 1 + scale * call_.elementSize / (1 + below(5));
    call_.tag = below(3);
    call_.semantics = static_cast<gloo::Semantics>(below(3));
  }

  // Floating values are ones whose reduction is exact, and so the same in any order.
  uint64_t element(int rank, size_t index) const {
    const uint64_t bits = Hash().add(seed_).add(rank).add(index).value();
    const uint64_t high = bits >> 32;
    if (call_.type == DataType::Bool) {
      return (high % (size_ + 1) == 0) == (index % 2 == 0) ? 1 : 0;
    }
    if (!reduces() || call_.type < DataType::Float16) {
      const uint64_t odd = call_.op == Op::Product ? 1 : 0;  // Or long products would be zero.
      return (bits | odd) & (~uint64_t{0} >> (64 - 8 * call_.elementSize));
    }
    if (call_.op == Op::Product) {
      return reference::encode(call_.type, std::array{-2.0, -1.0, 0.5, 1.0, 2.0}[high % 5]);
    }
    const int64_t limit = (call_.elementSize == 2 ? 1 << 8 : 1 << 24) / size_;
    return reference::encode(call_.type, static_cast<int64_t>(high % (2 * limit)) - limit);
  }

  void appendCopy(std::vector<uint64_t>& to, int rank, size_t first, size_t count) const {
    for (size_t index = first; index < first + count; index++) {
      to.push_back(element(rank, index));
    }
  }

  void appendReduction(std::vector<uint64_t>& to, size_t first, size_t count) const {
    const auto combine = [&](uint64_t left, uint64_t right) {
      return call_.op == Op::Custom ? left ^ right
                                    : reference::reduce(call_.type, call_.op, left, right);
    };
    std::vector<uint64_t> column(size_);
    for (size_t index = first; index < first + count; index++) {
      for (int rank = 0; rank < size_; rank++) {
        column[rank] = element(rank, index);
      }
      to.push_back(call_.op == Op::Avg
                       ? reference::average(call_.type, column)
                       : std::accumulate(column.begin() + 1, column.end(), column[0], combine));
    }
  }

  size_t inputCount() const {
    switch (call_.collective) {
      case Barrier: return 0;
      case Broadcast: return isRoot() ? call_.count : 0;
      case Scatter: return isRoot() ? sumBefore(counts_, size_) : 0;
      case ReduceScatter:
      case ReduceScatterv:
      case Alltoall:
      case Alltoallv: return sumBefore(counts_, size_);
      default: return counts_[rank_];
    }
  }

  std::vector<uint64_t> result() const {
    const CollectiveKind kind = call_.collective;
    std::vector<uint64_t> out;
    if (kind == Barrier || (!isRoot() && (kind == Reduce || kind == Gather || kind == Gatherv))) {
      return out;
    }
    const bool scatters = kind == ReduceScatter || kind == ReduceScatterv || kind == Scatter;
    const size_t first = scatters ? sumBefore(counts_, rank_) : 0;
    if (reduces()) {
      appendReduction(out, first, counts_[rank_]);
    } else if (kind == Broadcast || kind == Scatter) {
      appendCopy(out, call_.root, first, call_.count);
    } else if (kind == Alltoall || kind == Alltoallv) {
      for (int rank = 0; rank < size_; rank++) {
        appendCopy(out, rank, sumBefore(traffic_[rank], rank_), receiveCounts_[rank]);
      }
    } else {
      for (int rank = 0; rank < size_; rank++) {
        appendCopy(out, rank, 0, counts_[rank]);
      }
    }
    return out;
  }

  void store(const std::vector<uint64_t>& elements, char* to) const {
    for (const uint64_t& bits : elements) {
      std::memcpy(to, &bits, call_.elementSize);
      to += call_.elementSize;
    }
  }

  void layOut(const Sweep& sweep) {
    std::vector<uint64_t> input;
    appendCopy(input, rank_, 0, inputCount());
    const std::vector<uint64_t> output = result();
    const size_t unit = call_.elementSize;
    const auto guard = [&] { return (kMarginBytes + below(64)) * unit; };
    inputAt_ = guard();
    outputAt_ = inputAt_ + input.size() * unit + guard();
    arena_.assign(outputAt_ + output.size() * unit + guard(), kGuard);

    const bool allToAll = call_.collective == Alltoall || call_.collective == Alltoallv;
    if (!allToAll && !input.empty() && !output.empty() && below(2) == 0) {
      const size_t own = input.size() == output.size() ? 0 : sumBefore(counts_, rank_) * unit;
      if (input.size() < output.size()) {
        inputAt_ = outputAt_ + own;
      } else {
        outputAt_ = inputAt_ + own;
      }
    }
    store(input, &arena_[inputAt_]);
    expected_ = arena_;
    store(output, &expected_[outputAt_]);
    if (sweep.place) {
      elsewhere_ = sweep.place(arena_);
      call_.stream = elsewhere_->stream();
    }
    char* const base = elsewhere_ ? elsewhere_->data() : arena_.data();
    call_.input = input.empty() ? nullptr : base + inputAt_;
    call_.output = output.empty() ? nullptr : base + outputAt_;
  }

  uint64_t seed_;
  int rank_;
  int size_;
  std::mt19937_64 random_;
  gloo::Call call_;
  gloo::ReduceFunction function_;
  std::vector<Counts> traffic_;  // From each rank to each.
  Counts counts_;
  Counts receiveCounts_;
  std::vector<char> arena_;
  std::unique_ptr<Elsewhere> elsewhere_;
  std::vector<char> expected_;
  size_t inputAt_ = 0;
  size_t outputAt_ = 0;
  gloo::Work work_;
};

}  // namespace

void tryEveryAlgorithm(gloo::Context& context, std::mt19937_64& seeds, const Sweep& sweep) {
  for (int number = 0; number < kCollectiveKinds; number++) {
    const auto kind = static_cast<CollectiveKind>(number);
    std::vector<AlgorithmKind> algorithms = gloo::algorithmsFor(kind);
    algorithms.push_back(AlgorithmKind::Auto);
    std::list<Trial> trials;
    try {
      for (const AlgorithmKind algorithm : algorithms) {
        trials.emplace_back(seeds(), kind, algorithm, context, sweep).start(context);
      }
      for (; !trials.empty(); trials.pop_back()) {
        trials.back().check();
      }
    } catch (const std::exception&) {
      context.closeConnections();  // Takes back the buffers of the other trials.
      ADD_FAILURE() << trials.back().describe();
      throw;
    }
  }
}

}  // namespace regloo::test
