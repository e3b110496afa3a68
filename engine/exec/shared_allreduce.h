#pragma once

#include <span>
#include <vector>

#include "engine/exec/call_shape.h"
#include "engine/exec/executor.h"
#include "kernels/combiner.h"

namespace regloo {

/// An allreduce among ranks whose buffers are all in their heaps. Each rank sums a part of all the
/// inputs, and writes that to all the outputs. Parts and the order of the terms are taken from the
/// call's schedules, so the result has the same bits as theirs.
///
/// A rank that has such buffers opens its streams with them, and waits to see how the others open
/// theirs. If any does so with data, all go on with the schedules.
class SharedAllreduce {
 public:
  explicit SharedAllreduce(HostCombiner& combiner) : combiner_(combiner) {}

  void reshape(const CallShape& shape, const Topology& topology, int rank);

  /// It becomes active only if all ranks can be referred to these buffers. `channelTo` is asked for
  /// each other rank.
  template <typename ChannelTo>
  void begin(const char* input, char* output, ChannelTo channelTo) {
    input_ = {input, bytes_};
    output_ = !input_ || input == output ? input_ : heap::Span(output, bytes_);
    if (!active()) {
      return end();
    }
    for (int rank = 0; rank < std::ssize(ranks_); rank++) {
      ranks_[rank] = {rank != rank_ ? &channelTo(rank) : nullptr, input, output};
    }
    offer();
  }
  bool active() const { return static_cast<bool>(output_); }
  /// Nothing means that the schedules must be run after all.
  std::optional<Executor::State> advance();
  void end() { input_ = output_ = {}; }

 private:
  struct Rank {
    Channel* channel;  // Null for this one.
    const char* input;
    char* output;
  };
  /// Bytes that this rank sums.
  struct Part {
    size_t begin;
    size_t end;
  };
  enum class Stage : uint8_t { Meeting, Summing, Parting };

  void offer();
  std::optional<bool> meet();
  void planParts();
  void sumSlice();
  void sum(size_t begin, size_t size, std::span<FoldSource> terms) const;
  void findBuffers();
  void fetchOthersParts() const;

  HostCombiner& combiner_;
  const CallShape* shape_ = nullptr;
  const Topology* topology_ = nullptr;
  int rank_ = 0;
  size_t bytes_ = 0;
  std::vector<Part> parts_;
  std::vector<int> order_;  // Of the terms.
  std::vector<FoldSource> terms_;

  heap::Span input_;
  heap::Span output_;
  std::vector<Rank> ranks_;
  Stage stage_ = Stage::Meeting;
  size_t part_ = 0;
  size_t position_ = 0;
};

}  // namespace regloo
