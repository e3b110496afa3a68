#include "rendezvous/launcher/launcher.h"

#include <algorithm>
#include <charconv>
#include <vector>

#include "os/ancestors.h"

namespace regloo {
namespace {

using Kind = Launcher::Kind;

std::string textOf(const char* variable) {
  return readText({variable, ""}).value_or("");
}

bool isSet(const char* variable) {
  return !textOf(variable).empty();
}

// Slurm's "2(x3),1" gives the count of its first nodes.
int leadingNumber(const char* variable, int otherwise) {
  const std::string text = textOf(variable);
  std::from_chars(text.data(), text.data() + text.size(), otherwise);
  return std::max(otherwise, 0);
}

// The last two count the ranks on this host.
Launcher describe(Kind kind, const char* rank, const char* size, const char* localRank,
                  const char* localSize) {
  return {kind,
          {rank, "this process's rank, from 0"},
          {size, "the number of ranks, at least 1"},
          /*job=*/"",
          /*oneHost=*/isSet(size) && textOf(localSize) == textOf(size),
          leadingNumber(localRank, 0),
          leadingNumber(localSize, isSet(localRank) ? 0 : 1)};
}

Launcher plain(Kind kind = Kind::Plain) {
  return describe(kind, "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE");
}

Launcher reglooRun() {
  Launcher launcher = plain(Kind::ReglooRun);
  launcher.job = textOf("REGLOO_LAUNCH_ID");
  return launcher;
}

Launcher torchrun() {
  Launcher launcher = plain(Kind::Torchrun);
  // The id is "none" unless the user chose one, so the port helps. MASTER_ADDR would not: each
  // node may know the master by another name.
  launcher.job = "torchrun-" + textOf("TORCHELASTIC_RUN_ID") + "-" + textOf("MASTER_PORT");
  // Each node counts restarts alone, and one that joined late has seen fewer.
  if (launcher.oneHost) {
    launcher.job += "-" + textOf("TORCHELASTIC_RESTART_COUNT");
  }
  return launcher;
}

Launcher openMpi() {
  Launcher launcher = describe(Kind::OpenMpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                               "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE");
  if (isSet("PMIX_NAMESPACE")) {
    launcher.job = "openmpi-" + textOf("PMIX_NAMESPACE");
  }
  return launcher;
}

Launcher mpich() {
  Launcher launcher =
      describe(Kind::Mpich, "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS");
  // No variable names the job, and asking over PMI_FD would break a later MPI_Init. But the ranks
  // of a host descend from one proxy.
  if (launcher.oneHost) {
    for (const Ancestor& ancestor : ancestors()) {
      if (ancestor.program == "hydra_pmi_proxy") {
        launcher.job = "mpich-" + std::to_string(ancestor.pid);
        break;
      }
    }
  }
  return launcher;
}

Launcher slurm() {
  // On one node the tasks per node are a plain number; on several, as in "2(x3),1".
  Launcher launcher = describe(Kind::Slurm, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID",
                               "SLURM_STEP_TASKS_PER_NODE");
  launcher.job = "slurm-" + textOf("SLURM_JOB_ID") + "." + textOf("SLURM_STEP_ID");
  if (isSet("SLURM_RESTART_COUNT")) {
    launcher.job += "-" + textOf("SLURM_RESTART_COUNT");
  }
  return launcher;
}

struct Candidate {
  const char* mark;  // A variable that only this launcher sets.
  Launcher (*read)();
};

// Those that are usually started by others come first. The marks keep out an sbatch script, which
// has SLURM_PROCID but no step, and `srun --mpi=pmi2`, which sets PMI_RANK as MPICH does.
constexpr Candidate kCandidates[] = {
    {"REGLOO_LAUNCH_ID", reglooRun},  {"TORCHELASTIC_RUN_ID", torchrun},
    {"RANK", [] { return plain(); }}, {"OMPI_COMM_WORLD_RANK", openMpi},
    {"MPI_LOCALNRANKS", mpich},       {"SLURM_STEP_ID", slurm},
};

// Through how many generations of processes the variable has come down unchanged.
size_t ageOf(const char* variable, const std::vector<Ancestor>& line) {
  const auto shares = [&](const Ancestor& ancestor) { return ancestor.shares(variable); };
  return std::ranges::find_if_not(line, shares) - line.begin();
}

// A launcher passes on the variables of those around it, so the youngest mark is the innermost's.
std::vector<Launcher> launchersFromInside() {
  std::vector<std::pair<const char*, Launcher>> present;
  for (const auto& [mark, read] : kCandidates) {
    if (isSet(mark)) {
      Launcher launcher = read();
      if (isSet(launcher.rank.name) && isSet(launcher.size.name)) {
        present.emplace_back(mark, std::move(launcher));
      }
    }
  }
  const std::vector<Ancestor> line = present.size() > 1 ? ancestors() : std::vector<Ancestor>();
  std::ranges::stable_sort(present, {}, [&](const auto& one) { return ageOf(one.first, line); });

  std::vector<Launcher> launchers;
  launchers.reserve(present.size());
  for (auto& [mark, launcher] : present) {
    launchers.push_back(std::move(launcher));
  }
  return launchers;
}

}  // namespace

bool Launcher::keepsToHost() const {
  return oneHost && !readText(kAdvertiseSetting);
}

bool Launcher::started(int ranks) const {
  return readText(size) == std::to_string(ranks);
}

Launcher findLauncher() {
  const std::vector<Launcher> launchers = launchersFromInside();
  if (launchers.empty()) {
    return plain();
  }
  const Launcher& innermost = launchers.front();
  // Scripts often copy a launcher's numbers into RANK and WORLD_SIZE. It is still that one's job.
  if (innermost.kind == Kind::Plain && launchers.size() > 1 &&
      readText(launchers[1].size) == readText(innermost.size)) {
    Launcher wrapped = launchers[1];
    wrapped.rank = innermost.rank;
    return wrapped;
  }
  return innermost;
}

std::string runIdFor(const std::string& given, int size) {
  if (!given.empty()) {
    return given;
  }
  if (const auto id = readText(kRunIdSetting)) {
    return *id;
  }
  const Launcher launcher = findLauncher();
  return launcher.started(size) ? launcher.job : "";
}

bool launchedOnOneHost(int rank, int size) {
  const Launcher launcher = findLauncher();
  return launcher.keepsToHost() && launcher.started(size) &&
         readText(launcher.rank) == std::to_string(rank) && !readText(kRunIdSetting);
}

// mpirun starts only its further nodes through srun, so some of its ranks are in no step.
bool spansSlurmNodes() {
  const std::string nodes = textOf("SLURM_STEP_NODELIST");
  if (!isSet("SLURM_STEP_ID") || firstSlurmNode(nodes) == nodes) {
    return false;
  }
  return !isSet("OMPI_COMM_WORLD_RANK") && !isSet("MPI_LOCALNRANKS");
}

std::string firstSlurmNode(std::string_view list) {
  std::string node;
  for (size_t at = 0; at < list.size() && list[at] != ','; at++) {
    if (list[at] != '[') {
      node += list[at];
      continue;
    }
    const size_t first = at + 1;
    at = list.find(']', first);
    if (at == std::string_view::npos) {
      return {};
    }
    node += list.substr(first, list.find_first_of("-,]", first) - first);
  }
  return node;
}

}  // namespace regloo
