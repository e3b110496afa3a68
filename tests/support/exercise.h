#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "algorithms/catalog.h"
#include "gloo/context.h"

namespace regloo::test {

/// One rank's part in a collective whose type, operator, counts, root, data and kind of memory
/// follow from a seed.
class Exercise {
 public:
  enum class Spelling : uint8_t { Blocking, Async, Gloo };

  Exercise(std::shared_ptr<gloo::Context> context, gloo::CollectiveKind kind, uint32_t seed);

  /// Only `Async` returns unfinished work. A negative timeout means the context's.
  gloo::Work start(Spelling spelling,
                   std::chrono::milliseconds timeout = std::chrono::milliseconds(-1));
  /// Whether the output is that of a serial reference, with nothing written past its end.
  bool correct() const { return std::ranges::equal(output_, expected_); }
  /// Overwrites the output of a call that has failed, so that `correct` tells if it is left alone.
  void reclaim();
  /// Has a forked child try to overwrite the output.
  void scribbleFromChild() const;
  std::string describe() const;

 private:
  using Bytes = std::vector<char>;
  using Values = std::vector<int>;

  size_t share(int from, int to) const;
  size_t sharesBefore(int from, int to) const;
  Values input(int rank, size_t first, size_t count) const;
  Values reduced(size_t first, size_t count) const;
  size_t inputCount() const;
  Values reference() const;
  Bytes encode(const Values& values) const;
  template <typename T>
  void runAsGloo();

  std::shared_ptr<gloo::Context> context_;
  uint32_t seed_;
  gloo::Call call_;
  std::vector<size_t> counts_;
  std::vector<size_t> receiveCounts_;
  Bytes plain_;  // One of these two holds the input and the output.
  gloo::SharedBuffer<char> shared_;
  std::span<char> input_;
  std::span<char> output_;
  Bytes expected_;
};

}  // namespace regloo::test
