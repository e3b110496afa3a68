#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "gloo/compression.h"
#include "gloo/data_type.h"
#include "gloo/short_names.h"

namespace regloo::tools {

/// An endless run of elements, which any rank can produce, and which differs in every round.
///
/// It is made of tiles, each a different rotation of one random table. So writing and checking
/// cost a copy and a comparison, and the reduction of several series is again a series.
class Series {
 public:
  using Table = std::shared_ptr<const std::vector<std::byte>>;
  /// Receives an element's index, and what it should have been.
  using Mismatch = std::function<void(size_t, const std::byte*)>;

  Series(Table table, size_t rotation);

  /// The same series without its first `count` elements.
  Series from(size_t count) const;

  void write(std::byte* data, size_t count, uint64_t round) const;
  void compare(const std::byte* data, size_t count, uint64_t round, const Mismatch& report) const;

 private:
  template <typename Visit>
  void forEachRun(size_t count, uint64_t round, Visit visit) const;

  Table table_;
  size_t elementSize_;
  size_t rotation_;
  size_t start_ = 0;
};

/// Random bits to be moved, different for each source.
class Payloads {
 public:
  explicit Payloads(gloo::DataType type);

  Series of(int source) const;

 private:
  Series::Table table_;
};

/// Random operands whose reduction is exact in the type, whatever the order.
class Operands {
 public:
  Operands(gloo::DataType type, gloo::Op op, int contributors);

  Series of(int contributor) const;
  Series reduced() const;

 private:
  uint64_t operand(int contributor, size_t entry) const;

  gloo::DataType type_;
  gloo::Op op_;
  int contributors_;
  // At each position `active_` contributors draw from `lowest_` to `highest_`, and the rest give
  // `identity_`: a narrow type has no room for more.
  int active_;
  uint64_t lowest_ = 0;
  uint64_t highest_ = 0;
  uint64_t identity_ = 0;
};

/// Normally distributed numbers, with rows of zeros in the same places for all contributors. Their
/// sum depends on how it is rounded.
class Gradients {
 public:
  Gradients(gloo::DataType type, gloo::Op op, int contributors, double zeroRows);

  Series of(int contributor) const;
  /// Rounded only once.
  Series reduced() const;
  /// Of the elements of that.
  double meanSquare() const;
  /// The most that a right result can differ from it.
  double tolerance(gloo::Compression compression) const;
  double valueOf(const std::byte* element) const;

 private:
  double operand(int contributor, size_t entry) const;
  double result(size_t entry) const;

  gloo::DataType type_;
  int contributors_;
  int divisor_;
  double zeroRows_;
};

}  // namespace regloo::tools
