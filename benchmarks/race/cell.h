// What a race times.

#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>

namespace race {

enum class Collective : uint8_t {
  Allreduce,
  ReduceScatter,
  Allgather,
  Broadcast,
  Alltoall,
  Barrier,
  Pingpong,
  Train,
};

/// One thing to time, spelled COLLECTIVE:BYTES[:OPTION]. The options are the members below.
struct Cell {
  explicit Cell(const std::string& text) {
    constexpr std::array kNames = {"allreduce", "reduce_scatter", "allgather", "broadcast",
                                   "alltoall",  "barrier",        "pingpong",  "train"};
    std::istringstream words(text);
    std::string name;
    std::string option;
    std::getline(words, name, ':');
    const auto* const found = std::find(kNames.begin(), kNames.end(), name);
    const bool named = found != kNames.end() && words >> bytes;
    words >> option;
    collective = static_cast<Collective>(found - kNames.begin());
    own = option == ":own";
    bfloat16 = option == ":bfloat16";
    local = option == ":local";
    layers = option == ":layers" ? 200 : 1;
    busy = option.rfind(":busy", 0) == 0 ? std::stoi(option.substr(5)) : 0;
    const bool known = option.empty() || own || local || bfloat16 || layers > 1 || busy > 0;
    if (!named || !known) {
      throw std::invalid_argument("'" + text + "' is not a cell such as allreduce:1024:busy4");
    }
  }

  Collective collective;
  size_t bytes = 0;  ///< Of the larger buffer, or of one layer.
  bool own;          ///< The library's own memory. An allreduce is then in place.
  bool bfloat16;
  bool local;     ///< Training without communication.
  size_t layers;  ///< Asynchronous sums in place, started together.
  int busy;       ///< Threads of each rank that compute meanwhile.
};

/// One library's buffers for a cell, and its calls on them.
class Job {
 public:
  Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  /// Whether `refresh` must come before each call, outside its time.
  virtual bool refreshes() const { return false; }
  virtual void refresh() {}
  virtual void call() = 0;
  /// Throws unless the calls so far, two at least, have had the right result.
  virtual void verify() const = 0;
};

}  // namespace race
