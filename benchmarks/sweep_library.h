// What the timing loop asks of a library under comparison.

#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace sweep {

struct Place {
  int rank;
  int size;
};

enum class Collective : uint8_t {
  Allreduce,
  ReduceScatter,
  Allgather,
  Broadcast,
  Alltoall,
  Barrier,
  Pingpong,
};

constexpr std::array<const char*, 7> kCollectiveNames = {
    "allreduce", "reduce_scatter", "allgather", "broadcast", "alltoall", "barrier", "pingpong"};

/// One thing to time, spelled COLLECTIVE:BYTES[:VARIANT].
struct Cell {
  Collective collective;
  size_t bytes;         ///< Of the larger buffer.
  std::string variant;  ///< "float16", "bfloat16", or an algorithm to force.

  bool hasHalves() const { return variant == "float16" || variant == "bfloat16"; }
  size_t elementSize() const { return hasHalves() ? sizeof(uint16_t) : sizeof(float); }
};

inline Cell parseCell(const std::string& text) {
  const size_t first = text.find(':');
  const auto* name =
      std::find(kCollectiveNames.begin(), kCollectiveNames.end(), text.substr(0, first));
  if (first == std::string::npos || name == kCollectiveNames.end()) {
    throw std::invalid_argument("'" + text + "' is not a cell such as allreduce:1024");
  }
  const size_t second = text.find(':', first + 1);
  return {static_cast<Collective>(name - kCollectiveNames.begin()),
          std::stoull(text.substr(first + 1)),
          second == std::string::npos ? "" : text.substr(second + 1)};
}

/// Counts are the elements of one block. Reductions are sums, and out of place.
class Library {
 public:
  Library() = default;
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  virtual ~Library() = default;

  /// Comes before a cell's calls. Returns the algorithm that they will use, if the library tells.
  virtual std::string prepare(const Cell& cell, size_t /*count*/) {
    if (!cell.variant.empty()) {
      lacks(cell.variant);
    }
    return "";
  }

  /// The largest of the ranks' values.
  virtual double max(double value) = 0;

  virtual void allreduce(void* in, void* out, size_t count) = 0;
  virtual void reduceScatter(float* /*in*/, float* /*out*/, size_t /*count*/) {
    lacks("reduce_scatter");
  }
  virtual void allgather(float* /*in*/, float* /*out*/, size_t /*count*/) { lacks("allgather"); }
  virtual void broadcast(float* /*data*/, size_t /*count*/, int /*root*/) { lacks("broadcast"); }
  virtual void alltoall(float* /*in*/, float* /*out*/, size_t /*count*/) { lacks("alltoall"); }
  virtual void barrier() { lacks("barrier"); }
  virtual void send(float* /*data*/, size_t /*count*/, int /*peer*/) { lacks("send"); }
  virtual void recv(float* /*data*/, size_t /*count*/, int /*peer*/) { lacks("recv"); }

 private:
  [[noreturn]] static void lacks(const std::string& what) {
    throw std::invalid_argument("this program has no " + what);
  }
};

}  // namespace sweep
