#include "tools/bench/layout.h"

#include <algorithm>
#include <numeric>

namespace regloo::tools {

namespace {

using gloo::CollectiveKind;

// The blocks into which a buffer of `ranks * count` elements is cut.
class Blocks {
 public:
  // Uneven blocks are longer and shorter in turn, starting `phase` places in.
  Blocks(int ranks, size_t count, bool uneven, int phase = 0) : lengths_(ranks, count) {
    for (int rank = 0; uneven && rank + 1 < ranks; rank += 2) {
      lengths_[rank] += count / 2;
      lengths_[rank + 1] -= count / 2;
    }
    std::rotate(lengths_.begin(), lengths_.begin() + phase, lengths_.end());
  }

  const std::vector<size_t>& lengths() const { return lengths_; }
  size_t length(int rank) const { return lengths_[rank]; }
  size_t start(int rank) const {
    return std::accumulate(lengths_.begin(), lengths_.begin() + rank, size_t{0});
  }

 private:
  std::vector<size_t> lengths_;
};

class Builder {
 public:
  Builder(Workload& workload, bool uneven)
      : workload_(workload),
        rank_(workload.context->rank),
        ranks_(workload.context->size),
        root_(workload.settings.root),
        count_(workload.count),
        uneven_(uneven),
        blocks_(ranks_, count_, uneven),
        operands_(workload.settings.type, workload.settings.op, ranks_) {}

  Layout reduce(bool everywhere) {
    Layout layout = allocate(count_, count_, 0);
    workload_.supply(layout.input, count_, operands());
    if (everywhere || rank_ == root_) {
      expectReduced(layout, 0);
    }
    return layout;
  }

  Layout reduceScatter() {
    Layout layout = allocate(ranks_ * count_, blocks_.length(rank_), blocks_.start(rank_));
    workload_.supply(layout.input, layout.inputCount, operands());
    expectReduced(layout, blocks_.start(rank_));
    return layout;
  }

  Layout broadcast() {
    Layout layout = allocate(rank_ == root_ ? count_ : 0, count_, 0);
    workload_.supply(layout.input, layout.inputCount, payload(root_));
    workload_.expect(layout.output, count_, payload(root_));
    return layout;
  }

  Layout gather(bool everywhere) {
    const bool receives = everywhere || rank_ == root_;
    Layout layout =
        allocate(blocks_.length(rank_), receives ? ranks_ * count_ : 0, blocks_.start(rank_));
    workload_.supply(layout.input, layout.inputCount, payload(rank_));
    for (int source = 0; receives && source < ranks_; source++) {
      workload_.expect(at(layout.output, blocks_.start(source)), blocks_.length(source),
                       payload(source));
    }
    return layout;
  }

  Layout scatter() {
    Layout layout = allocate(rank_ == root_ ? ranks_ * count_ : 0, count_, rank_ * count_);
    workload_.supply(layout.input, layout.inputCount, payload(root_));
    workload_.expect(layout.output, count_, payload(root_).from(rank_ * count_));
    return layout;
  }

  Layout alltoall() {
    const auto sentBy = [this](int rank) { return Blocks(ranks_, count_, uneven_, rank); };
    blocks_ = sentBy(rank_);
    Layout layout = allocate(ranks_ * count_, ranks_ * count_, 0);
    workload_.supply(layout.input, layout.inputCount, payload(rank_));
    for (int source = 0; source < ranks_; source++) {
      workload_.expect(at(layout.output, blocks_.start(source)), blocks_.length(source),
                       payload(source).from(sentBy(source).start(rank_)));
    }
    return layout;
  }

 private:
  // In place, the smaller buffer starts `offset` elements into the larger.
  Layout allocate(size_t inputCount, size_t outputCount, size_t offset) {
    Layout layout{nullptr, nullptr, inputCount, outputCount, blocks_.lengths()};
    if (workload_.settings.inPlace && inputCount > 0 && outputCount > 0) {
      std::byte* larger = workload_.allocate(std::max(inputCount, outputCount));
      layout.input = at(larger, inputCount < outputCount ? offset : 0);
      layout.output = at(larger, outputCount < inputCount ? offset : 0);
    } else {
      layout.input = workload_.allocate(inputCount);
      layout.output = workload_.allocate(outputCount);
    }
    return layout;
  }

  std::byte* at(std::byte* data, size_t index) const {
    return data + index * workload_.elementSize;
  }
  Series payload(int source) const { return workload_.payloadOf(source); }
  Series operands() const { return workload_.gradients ? payload(rank_) : operands_.of(rank_); }

  void expectReduced(const Layout& layout, size_t first) const {
    if (const auto& gradients = workload_.gradients) {
      workload_.expectRoughly(layout.output, layout.outputCount, gradients->reduced().from(first));
    } else {
      workload_.expect(layout.output, layout.outputCount, operands_.reduced().from(first));
    }
  }

  Workload& workload_;
  int rank_;
  int ranks_;
  int root_;
  size_t count_;
  bool uneven_;
  Blocks blocks_;
  Operands operands_;
};

}  // namespace

Layout layOut(Workload& workload, CollectiveKind collective) {
  Builder even(workload, /*uneven=*/false);
  Builder uneven(workload, /*uneven=*/true);
  switch (collective) {
    case CollectiveKind::Allreduce: return even.reduce(/*everywhere=*/true);
    case CollectiveKind::Reduce: return even.reduce(/*everywhere=*/false);
    case CollectiveKind::ReduceScatter: return even.reduceScatter();
    case CollectiveKind::ReduceScatterv: return uneven.reduceScatter();
    case CollectiveKind::Broadcast: return even.broadcast();
    case CollectiveKind::Allgather: return even.gather(/*everywhere=*/true);
    case CollectiveKind::Allgatherv: return uneven.gather(/*everywhere=*/true);
    case CollectiveKind::Gather: return even.gather(/*everywhere=*/false);
    case CollectiveKind::Gatherv: return uneven.gather(/*everywhere=*/false);
    case CollectiveKind::Scatter: return even.scatter();
    case CollectiveKind::Alltoall: return even.alltoall();
    case CollectiveKind::Alltoallv: return uneven.alltoall();
    case CollectiveKind::Barrier: break;
  }
  return {};
}

}  // namespace regloo::tools
