#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "gloo/connect.h"
#include "tests/support/exercise.h"

namespace regloo::chaos {

constexpr int kMostRanks = 8;
constexpr int kHosts = 3;
constexpr std::chrono::seconds kTimeout{4};

constexpr std::chrono::milliseconds kOutage{1200};

/// `Reset` is a partition whose firewall answers with resets. An `Outage` is one that soon heals.
enum class Fault : uint8_t { None, Kill, Stop, Partition, Reset, Outage, Memory, KillInGrow };
constexpr int kFaults = static_cast<int>(Fault::KillInGrow) + 1;
enum class Network : uint8_t { Shm, Tcp, Hosts, Libfabric };
/// What ranks do after an error. `Return` destroys the contexts first, and `Exit` does not.
enum class Reaction : uint8_t { Stay, Return, Exit, Shrink };
/// A rank's groups: everybody, its part of a split, and the result of a shrink.
enum Circle : uint8_t { kWorld, kPart, kRest, kCircles };

const char* toString(Fault fault);

/// Whether the survivors hear of it before their deadline.
inline bool isPrompt(Fault fault, bool inStartUp) {
  return !inStartUp && (fault == Fault::Kill || fault == Fault::Reset || fault == Fault::Memory);
}

struct Step {
  Circle circle;
  gloo::CollectiveKind kind;
  test::Exercise::Spelling spelling;
  uint32_t seed;
};

/// Everything about a trial but the scheduler's whims.
struct Scenario {
  explicit Scenario(uint32_t seed);

  /// Whether the fault keeps `other` from `rank`.
  bool separates(int rank, int other) const;
  bool cutsNetwork() const { return fault >= Fault::Partition && fault <= Fault::Outage; }
  /// libfabric takes long to start in many processes at once. Its trials need no timeout to end.
  std::chrono::seconds timeout() const {
    return network == Network::Libfabric ? 8 * kTimeout : kTimeout;
  }
  /// Whether the victim ends, rather than falls silent.
  bool ends() const { return fault == Fault::Kill || fault == Fault::Memory; }
  /// Whether every call must succeed.
  bool harmless() const { return fault == Fault::None || fault == Fault::Outage; }
  /// Whether the rank is killed, stopped or left without memory.
  bool doomed(int rank) const { return !cutsNetwork() && separates(-1, rank); }
  /// The world's ranks in a group of `rank`, other than `kRest`.
  std::vector<int> members(int rank, Circle circle) const;
  /// Whether that group has a member that the fault takes from `rank`.
  bool afflicted(int rank, Circle circle) const;
  std::string describe() const;
  /// Sets the process's environment to suit them.
  gloo::ConnectOptions connectOptions(int rank, int ranks, const std::string& directory) const;

  uint32_t seed;
  int size;
  Fault fault;
  Network network;
  Reaction reaction;
  int victim;        ///< A partition isolates its whole host.
  int founders = 0;  ///< With `KillInGrow`. The other processes are newcomers.
  bool splits;
  bool hasWorkers;
  bool endsInBarrier;  ///< After the fault, which then cannot go unnoticed.
  /// The fault comes `delay` after the victim reaches this step, or starts if it is negative.
  int cue;
  std::chrono::microseconds delay;
  std::array<int, kMostRanks> hostOf{};
  std::array<int, kMostRanks> partOf{};
  std::array<std::chrono::microseconds, kMostRanks> lateness{};
  std::vector<Step> steps;
  std::vector<Step> stepsAfterShrink;
};

}  // namespace regloo::chaos
