#pragma once

#include <string>
#include <string_view>

#include "common/settings.h"

namespace regloo {

/// What the environment says about the program that started the ranks.
struct Launcher {
  enum class Kind { ReglooRun, Torchrun, Plain, OpenMpi, Mpich, Slurm };

  Kind kind;
  Setting rank;  ///< The variable that holds this process's rank. It may be unset or wrong.
  Setting size;
  std::string job;    ///< Names this start of the job, alike on every rank; empty if nothing does.
  bool oneHost;       ///< Whether all ranks are known to be on this host.
  int localRank = 0;  ///< Among the ranks of this host.
  int localSize = 1;  ///< It is not above `localRank` if only that is known.

  /// `oneHost`, unless REGLOO_ADVERTISE says that ranks are called from outside, as containers are.
  bool keepsToHost() const;
  /// Whether it started exactly that many ranks.
  bool started(int ranks) const;
};

/// The innermost launcher; `Plain`, which reads RANK and WORLD_SIZE, if there is none. No value of
/// any variable makes it throw.
Launcher findLauncher();

/// `given` unless it is empty, else REGLOO_RUN_ID, else the launcher's job if the launcher started
/// `size` ranks, else "". A group of another size may span several launches.
std::string runIdFor(const std::string& given, int size);

/// Whether the launcher vouches that a group's ranks are all on this host. It does so for a group
/// that is the whole launch, unless the settings show that it is to be reached from elsewhere.
bool launchedOnOneHost(int rank, int size);

/// Whether every rank runs in one step of srun on several nodes, perhaps under torchrun.
bool spansSlurmNodes();

/// "rack2-n08" for the node list "rack[2-3]-n[08-11,15],spare". Empty if the list is malformed.
std::string firstSlurmNode(std::string_view list);

}  // namespace regloo
