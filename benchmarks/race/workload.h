// A cell's buffers and calls, and the check of what the calls leave behind.

#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "cell.h"
#include "library.h"

namespace race {

/// Inputs are whole numbers so small that sums are exact in any order, and in bfloat16, which is a
/// float's upper half. Each call stamps the first element of every block anew, so that none can
/// pass on an earlier call's result.
class Workload final : public Job {
 public:
  Workload(Library& library, Place place, const Cell& cell)
      : library_(library), place_(place), cell_(cell) {
    const auto ranks = static_cast<size_t>(place.size);
    if (is(Collective::Pingpong) && ranks % 2 != 0) {
      throw std::invalid_argument("pingpong needs an even number of ranks");
    }
    inputBlocks_ = is(Collective::ReduceScatter) || is(Collective::Alltoall) ? ranks : 1;
    const size_t outputBlocks = is(Collective::Allgather) || is(Collective::Alltoall) ? ranks : 1;
    count_ = std::max<size_t>(1, cell.bytes / sizeof(float) / std::max(inputBlocks_, outputBlocks));
    count_ *= cell.layers;
    const auto allocate = [&](size_t count) {
      auto memory = cell.own ? library.allocate(count) : ordinaryMemory(count);
      std::fill_n(memory.get(), count, -1);
      return memory;
    };
    in_ = allocate(inputBlocks_ * count_);
    out_ = refreshes() && is(Collective::Allreduce) ? in_ : allocate(outputBlocks * count_);
    for (size_t index = 0; index < kPeriod; index++) {
      pattern_.push_back(valueOf(place.rank, index));
    }
    refresh();
  }

  // Gradients are new in every step. A library that reads them where they lie would otherwise find
  // them in its own cache.
  bool refreshes() const override { return cell_.own || cell_.layers > 1; }

  void refresh() override {
    for (size_t at = 0, end = inputBlocks_ * count_; at < end; at += kPeriod) {
      std::copy_n(pattern_.begin(), std::min(kPeriod, end - at), in_.get() + at);
    }
  }

  void call() override {
    calls_++;
    float* const in = in_.get();
    float* const out = out_.get();
    for (size_t block = 0; block < inputBlocks_; block++) {
      in[block * count_] = stamp(place_.rank, block, calls_);
    }
    switch (cell_.collective) {
      case Collective::Allreduce:
        if (cell_.layers > 1) {
          for (size_t layer = 0, count = count_ / cell_.layers; layer < cell_.layers; layer++) {
            library_.startSum(out + layer * count, count);
          }
          return library_.finishSums();
        }
        return cell_.bfloat16 ? library_.allreduceHalves(in, out, count_)
                              : library_.allreduce(in, out, count_);
      case Collective::ReduceScatter: return library_.reduceScatter(in, out, count_);
      case Collective::Allgather: return library_.allgather(in, out, count_);
      case Collective::Alltoall: return library_.alltoall(in, out, count_);
      case Collective::Train:
      case Collective::Barrier: return library_.barrier();
      case Collective::Broadcast:
        return library_.broadcast(rootOf(calls_) == place_.rank ? in : out, count_, rootOf(calls_));
      case Collective::Pingpong:
        if (place_.rank % 2 == 0) {
          library_.send(in, count_, place_.rank + 1);
          return library_.recv(out, count_, place_.rank + 1);
        }
        library_.recv(out, count_, place_.rank - 1);
        return library_.send(in, count_, place_.rank - 1);
    }
  }

  void verify() const override {
    const auto myBlock = inputBlocks_ > 1 ? static_cast<size_t>(place_.rank) : 0;
    switch (cell_.collective) {
      case Collective::Allreduce:
      case Collective::ReduceScatter: return expect(0, 0, place_.size, myBlock, calls_);
      case Collective::Allgather:
      case Collective::Alltoall:
        for (int rank = 0; rank < place_.size; rank++) {
          expect(rank * count_, rank, rank + 1, myBlock, calls_);
        }
        return;
      case Collective::Broadcast: {
        const unsigned received = rootOf(calls_) == place_.rank ? calls_ - 1 : calls_;
        return expect(0, rootOf(received), rootOf(received) + 1, 0, received);
      }
      case Collective::Pingpong:
        return expect(0, place_.rank ^ 1, (place_.rank ^ 1) + 1, 0, calls_);
      case Collective::Train:
      case Collective::Barrier: return;
    }
  }

 private:
  static constexpr size_t kPeriod = 1021;  // A prime, so that a misplaced piece shows.
  static constexpr unsigned kValues = 31;  // The sum of 8 fits bfloat16's 8 bits.

  bool is(Collective collective) const { return cell_.collective == collective; }

  // The root moves on, or it would run ahead and time only the filling of a queue.
  int rootOf(unsigned call) const { return static_cast<int>(call % place_.size); }

  static float stamp(int rank, size_t block, unsigned call) {
    return static_cast<float>((call + rank * 5 + block * 3) % kValues);
  }

  static float valueOf(int rank, size_t index) {
    const size_t seed = index % kPeriod + rank * kPeriod + 1;
    return static_cast<float>(seed * seed * seed % 65521 % kValues);
  }

  /// From `at` on, the output must be the sum of this input block of the ranks `first` to `end`.
  void expect(size_t at, int first, int end, size_t block, unsigned call) const {
    std::array<float, kPeriod> sums{};
    float stamps = 0;
    for (int rank = first; rank < end; rank++) {
      stamps += stamp(rank, block, call);
      for (size_t index = 0; index < kPeriod; index++) {
        sums[index] += valueOf(rank, block * count_ + index);
      }
    }
    for (size_t index = 0; index < count_; index++) {
      if (out_.get()[at + index] != (index == 0 ? stamps : sums[index % kPeriod])) {
        throw std::runtime_error("wrong result on rank " + std::to_string(place_.rank) +
                                 ", at element " + std::to_string(at + index));
      }
    }
  }

  Library& library_;
  Place place_;
  Cell cell_;
  size_t inputBlocks_ = 1;
  size_t count_ = 0;
  std::vector<float> pattern_;
  std::shared_ptr<float> in_;
  std::shared_ptr<float> out_;
  unsigned calls_ = 0;
};

}  // namespace race
