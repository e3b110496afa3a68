#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

namespace regloo {

/// Where a step takes elements from, or puts them.
struct Operand {
  /// `Wide` is a second scratch buffer, for partial sums in a wider type than the call's.
  enum Kind : uint8_t { Input, Output, Scratch, Wide, Peer };

  Kind kind;
  size_t index;  ///< An offset in elements, or a peer's rank.
  /// How many ranks a partial sum has, if the plan counts them. It is 0 for an input and for a
  /// final result, and for a peer that is a destination.
  int partial = 0;

  bool isPeer() const { return kind == Peer; }
  bool operator==(const Operand&) const = default;
};

inline Operand input(size_t offset) {
  return {Operand::Input, offset};
}
inline Operand output(size_t offset) {
  return {Operand::Output, offset};
}
inline Operand scratch(size_t offset) {
  return {Operand::Scratch, offset};
}
inline Operand peer(int rank) {
  return {Operand::Peer, static_cast<size_t>(rank)};
}

/// Combines `count` elements of each source, left to right, and delivers the result to each
/// destination. Send, receive, copy, reduce and their fused forms are all this one shape.
///
/// - A peer operand is one message, even when it is empty. Messages between two ranks match in
///   the order of their steps, and a step names a peer at most once on each side.
/// - Unless its only source is local, a step that moves elements has a local first destination,
///   where the result is formed. That destination may be the same span as any of its sources.
/// - A step streams: it takes a piece from all its sources, then gives it to all its
///   destinations. An empty step delivers only after every source has arrived.
struct Step {
  size_t count;
  uint32_t firstOperand;
  uint32_t sourceCount;
  uint32_t destinationCount;
  /// This step overwrites the span that the step before it sends, and so stays behind that step.
  bool trailsPrevious;
  int partial = 0;  ///< Of what it delivers.
};

/// What one rank does for one segment of a call: rounds, one after another, of steps that run at
/// the same time. Within a round, no step touches a span that another writes, except by trailing.
class Schedule {
 public:
  /// Forgets the steps and keeps the memory, so that building again allocates nothing.
  void clear();

  /// Starts a step, to be followed by all its sources and then all its destinations.
  Schedule& step(size_t count) {
    steps_.push_back({count, static_cast<uint32_t>(operands_.size()), 0, 0, false});
    return *this;
  }
  Schedule& from(Operand source) {
    steps_.back().sourceCount++;
    return append(source);
  }
  Schedule& to(Operand destination) {
    steps_.back().destinationCount++;
    return append(destination);
  }

  void add(size_t count, std::span<const Operand> sources, std::span<const Operand> destinations);
  void add(size_t count, std::initializer_list<Operand> sources,
           std::initializer_list<Operand> destinations) {
    add(count, std::span(sources.begin(), sources.size()),
        std::span(destinations.begin(), destinations.size()));
  }
  /// Makes the step just added trail the one before it.
  void trail() { steps_.back().trailsPrevious = true; }
  /// Closes the round, unless it is empty.
  void endRound();
  /// Lets more steps join the round just closed.
  void reopenRound() { roundEnds_.pop_back(); }

  size_t stepCount() const { return steps_.size(); }
  size_t operandCount() const { return operands_.size(); }
  std::span<const Operand> operands() const { return operands_; }
  size_t roundCount() const { return roundEnds_.size(); }
  std::span<const Step> round(size_t index) const {
    const size_t first = index == 0 ? 0 : roundEnds_[index - 1];
    return {steps_.data() + first, roundEnds_[index] - first};
  }
  std::span<const Operand> sources(const Step& step) const {
    return {operands_.data() + step.firstOperand, step.sourceCount};
  }
  std::span<const Operand> destinations(const Step& step) const {
    return {operands_.data() + step.firstOperand + step.sourceCount, step.destinationCount};
  }
  /// Elements of scratch that the steps touch. Scratch is not kept from one segment to the next.
  size_t scratchCount() const { return scratchCount_; }
  size_t wideCount() const { return wideCount_; }

  /// Room for a builder's tables, which `clear` keeps too. Each call reuses the same memory.
  std::span<size_t> workspace(size_t size) {
    workspace_.resize(size);
    return workspace_;
  }

 private:
  Schedule& append(Operand operand) {
    operands_.push_back(operand);
    Step& step = steps_.back();
    if (!operand.isPeer()) {
      step.partial = operand.partial;
    }
    if (operand.kind == Operand::Scratch || operand.kind == Operand::Wide) {
      size_t& used = operand.kind == Operand::Wide ? wideCount_ : scratchCount_;
      used = std::max(used, operand.index + step.count);
    }
    return *this;
  }

  std::vector<Operand> operands_;
  std::vector<Step> steps_;
  std::vector<size_t> roundEnds_;
  std::vector<size_t> workspace_;
  size_t scratchCount_ = 0;
  size_t wideCount_ = 0;
};

}  // namespace regloo
