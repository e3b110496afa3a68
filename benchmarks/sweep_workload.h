// A cell's buffers and calls, and the check of what the calls leave behind.

#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "sweep_library.h"

namespace sweep {

inline double nowMicroseconds() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::micro>(now).count();
}

/// Page-aligned memory that one cell hands on to the next, as faulting it in is slow.
class Memory {
 public:
  char* atLeast(size_t bytes) {
    constexpr size_t kPage = 4096;
    if (bytes > capacity_) {
      capacity_ = (bytes + kPage - 1) / kPage * kPage;
      data_.reset(static_cast<char*>(std::aligned_alloc(kPage, capacity_)));
      if (!data_) {
        throw std::bad_alloc();
      }
    }
    return data_.get();
  }

 private:
  std::unique_ptr<char, decltype(&std::free)> data_{nullptr, &std::free};
  size_t capacity_ = 0;
};

/// Inputs are small whole numbers, whose sums are exact in any order. Each call stamps the first
/// element of every block anew, so that none can pass on an earlier call's result.
class Workload {
 public:
  Workload(Library& library, Place place, const Cell& cell, Memory& input, Memory& output)
      : library_(library), place_(place), cell_(cell), elementSize_(cell.elementSize()) {
    const auto ranks = static_cast<size_t>(place.size);
    if (is(Collective::Pingpong) && ranks % 2 != 0) {
      throw std::invalid_argument("pingpong needs an even number of ranks");
    }
    inputBlocks_ = is(Collective::ReduceScatter) || is(Collective::Alltoall) ? ranks : 1;
    outputBlocks_ = is(Collective::Allgather) || is(Collective::Alltoall) ? ranks : 1;
    count_ = std::max<size_t>(1, cell.bytes / elementSize_ / std::max(inputBlocks_, outputBlocks_));
    blockBytes_ = count_ * elementSize_;
    in_ = input.atLeast(inputBlocks_ * blockBytes_);
    out_ = output.atLeast(outputBlocks_ * blockBytes_);

    const std::vector<char> pattern = patternOf(place.rank, place.rank + 1, 0);
    for (size_t at = 0, end = inputBlocks_ * blockBytes_; at < end; at += pattern.size()) {
      std::memcpy(in_ + at, pattern.data(), std::min(pattern.size(), end - at));
    }
    std::memset(out_, 0xff, outputBlocks_ * blockBytes_);
  }

  size_t count() const { return count_; }
  /// The calls after which the roles repeat.
  int cycle() const { return is(Collective::Broadcast) ? place_.size : 1; }
  unsigned calls() const { return calls_; }

  void call() {
    calls_++;
    for (size_t block = 0; block < inputBlocks_; block++) {
      store(in_ + block * blockBytes_, stamp(place_.rank, block, calls_));
    }
    auto* const in = reinterpret_cast<float*>(in_);
    auto* const out = reinterpret_cast<float*>(out_);
    switch (cell_.collective) {
      case Collective::Allreduce: return library_.allreduce(in, out, count_);
      case Collective::ReduceScatter: return library_.reduceScatter(in, out, count_);
      case Collective::Allgather: return library_.allgather(in, out, count_);
      case Collective::Alltoall: return library_.alltoall(in, out, count_);
      case Collective::Barrier: return library_.barrier();
      case Collective::Broadcast: {
        const int root = rootOf(calls_);
        return library_.broadcast(root == place_.rank ? in : out, count_, root);
      }
      case Collective::Pingpong:
        if (place_.rank % 2 == 0) {
          library_.send(in, count_, place_.rank + 1);
          return library_.recv(out, count_, place_.rank + 1);
        }
        library_.recv(out, count_, place_.rank - 1);
        return library_.send(in, count_, place_.rank - 1);
    }
  }

  /// Throws unless the output is what the last call should have left. Needs two calls before it.
  void verify() {
    const auto myBlock = inputBlocks_ > 1 ? static_cast<size_t>(place_.rank) : 0;
    switch (cell_.collective) {
      case Collective::Allreduce:
      case Collective::ReduceScatter: return expect(out_, 0, place_.size, myBlock, calls_);
      case Collective::Allgather:
      case Collective::Alltoall:
        for (int rank = 0; rank < place_.size; rank++) {
          expect(out_ + rank * blockBytes_, rank, rank + 1, myBlock, calls_);
        }
        return;
      case Collective::Broadcast: {
        const unsigned received = rootOf(calls_) == place_.rank ? calls_ - 1 : calls_;
        return expect(out_, rootOf(received), rootOf(received) + 1, 0, received);
      }
      case Collective::Pingpong:
        return expect(out_, place_.rank ^ 1, (place_.rank ^ 1) + 1, 0, calls_);
      case Collective::Barrier: return expectWaiting();
    }
  }

 private:
  static constexpr size_t kPeriod = 1021;  // A prime, so that a misplaced piece shows.
  static constexpr unsigned kValues = 31;  // The sum of 8 fits bfloat16's 8 bits.

  bool is(Collective collective) const { return cell_.collective == collective; }

  // The root moves on, or it would run ahead and time only the filling of a queue.
  int rootOf(unsigned call) const { return static_cast<int>(call % place_.size); }

  static unsigned stamp(int rank, size_t block, unsigned call) {
    return (call + rank * 5 + block * 3) % kValues;
  }

  void store(char* element, unsigned value) const {
    const auto single = static_cast<float>(value);
    uint32_t bits = 0;
    std::memcpy(&bits, &single, sizeof bits);
    if (elementSize_ == sizeof bits) {
      std::memcpy(element, &bits, sizeof bits);
      return;
    }
    constexpr uint32_t kBiasDifference = (127 - 15) << 10;
    const auto half = static_cast<uint16_t>(
        value == 0 || cell_.variant == "bfloat16" ? bits >> 16 : (bits >> 13) - kBiasDifference);
    std::memcpy(element, &half, sizeof half);
  }

  /// One period, from element `start` on, of the sum of the inputs of ranks `first` to `end`.
  std::vector<char> patternOf(int first, int end, size_t start) const {
    std::vector<char> pattern(kPeriod * elementSize_);
    for (size_t i = 0; i < kPeriod; i++) {
      unsigned sum = 0;
      for (int rank = first; rank < end; rank++) {
        const size_t seed = (start + i) % kPeriod + rank * kPeriod + 1;
        sum += seed * seed * seed % 65521 % kValues;
      }
      store(&pattern[i * elementSize_], sum);
    }
    return pattern;
  }

  void expect(const char* actual, int first, int end, size_t block, unsigned call) const {
    unsigned stamps = 0;
    for (int rank = first; rank < end; rank++) {
      stamps += stamp(rank, block, call);
    }
    std::vector<char> head(elementSize_);
    store(head.data(), stamps);
    expectRepeated(actual, 0, elementSize_, head);
    expectRepeated(actual, elementSize_, blockBytes_, patternOf(first, end, block * count_ + 1));
  }

  void expectRepeated(const char* actual, size_t from, size_t to,
                      const std::vector<char>& pattern) const {
    for (size_t at = from; at < to; at += pattern.size()) {
      if (std::memcmp(actual + at, pattern.data(), std::min(pattern.size(), to - at)) != 0) {
        throw std::runtime_error("wrong result on rank " + std::to_string(place_.rank) +
                                 ", at or after byte " + std::to_string(actual + at - out_));
      }
    }
  }

  // Each rank in turn comes late. All are on one host, so they share a clock.
  void expectWaiting() {
    for (int late = 0; late < place_.size; late++) {
      if (late == place_.rank) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
      const double entered = nowMicroseconds();
      library_.barrier();
      const double left = nowMicroseconds();
      if (library_.max(entered) > left) {
        throw std::runtime_error("wrong result on rank " + std::to_string(place_.rank) +
                                 ", which left a barrier before all had entered");
      }
    }
  }

  Library& library_;
  Place place_;
  Cell cell_;
  size_t elementSize_;
  size_t inputBlocks_ = 1;
  size_t outputBlocks_ = 1;
  size_t count_ = 0;
  size_t blockBytes_ = 0;
  char* in_ = nullptr;
  char* out_ = nullptr;
  unsigned calls_ = 0;
};

}  // namespace sweep
