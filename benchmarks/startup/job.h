// Starts real processes, connects them over loopback, and measures what that costs. It uses only
// Gloo's interface, so that it compiles against both libraries.

#pragma once

#include <gloo/allreduce.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <memory>
#include <stdexcept>
#include <system_error>

#include "counting_store.h"

namespace startup {

using Clock = std::chrono::steady_clock;

constexpr int kMostRanks = 4096;

/// What one rank measured. Resources are read when all ranks have finished and none has left.
struct Figures {
  Clock::time_point start;  ///< When all processes were running.
  Clock::time_point end;    ///< When its first allreduce had finished.
  size_t storeOperations;
  size_t descriptors;
  size_t descriptorTable;  ///< It never shrinks, so no more than this were ever open at once.
  size_t privateKibibytes;
  size_t machineSharedKibibytes;  ///< Of the whole machine, and only from rank 0.
};

/// The number after a label in a file of /proc.
inline size_t readField(const char* file, const std::string& label) {
  std::ifstream in(file);
  for (std::string word; in >> word && word != label;) {
  }
  size_t number = 0;
  if (!(in >> number)) {
    throw std::runtime_error(file + (" has no " + label));
  }
  return number;
}

inline size_t machineSharedKibibytes() {
  return readField("/proc/meminfo", "Shmem:");
}

/// Shared by the processes, which thus meet without the library's help.
struct Scoreboard {
  pthread_barrier_t barrier;
  std::array<Figures, kMostRanks> ranks;
};

inline void sumOnes(const std::shared_ptr<gloo::Context>& context, size_t count) {
  std::vector<float> data(count, 1);
  gloo::AllreduceOptions options(context);
  options.setOutput(data.data(), data.size());
  options.setReduceFunction(
      static_cast<void (*)(void*, const void*, const void*, size_t)>(&gloo::sum<float>));
  gloo::allreduce(options);
  if (static_cast<size_t>(std::count(data.begin(), data.end(), context->size)) != count) {
    throw std::runtime_error("the allreduce gave a wrong sum");
  }
}

struct Job {
  int size;
  std::string directory;       ///< Empty, for the store.
  std::vector<size_t> counts;  ///< Of floats, in each allreduce.
};

template <typename Store>
[[noreturn]] void runRank(const Job& job, int rank, Scoreboard& board) try {
  Figures& figures = board.ranks[rank];
  ::pthread_barrier_wait(&board.barrier);
  figures.start = Clock::now();
  Store store(job.directory);
  auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
  const auto context = std::make_shared<gloo::rendezvous::Context>(rank, job.size);
  context->setTimeout(std::chrono::minutes(2));
  context->connectFullMesh(store, device);
  for (const size_t count : job.counts) {
    sumOnes(context, count);
  }
  figures.end = Clock::now();

  ::pthread_barrier_wait(&board.barrier);
  figures.storeOperations = store.operations();
  // Less the one that lists them.
  figures.descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}) - 1;
  figures.descriptorTable = readField("/proc/self/status", "FDSize:");
  figures.privateKibibytes = readField("/proc/self/smaps_rollup", "Private_Dirty:");
  figures.machineSharedKibibytes = rank == 0 ? machineSharedKibibytes() : 0;
  ::pthread_barrier_wait(&board.barrier);
  ::_exit(0);
} catch (const std::exception& error) {
  std::fprintf(stderr, "rank %d: %s\n", rank, error.what());
  ::_exit(1);
}

/// Waits for the ranks. The first to fail ends the others, which would wait for it for ever.
inline bool reap(std::vector<pid_t> children, bool healthy) {
  while (!children.empty()) {
    for (size_t index = 0; !healthy && index < children.size(); index++) {
      ::kill(children[index], SIGKILL);
    }
    int status = 0;
    const pid_t ended = ::wait(&status);
    children.erase(std::remove(children.begin(), children.end(), ended), children.end());
    healthy = healthy && status == 0;
  }
  return healthy;
}

/// Throws if a rank failed.
template <typename Store>
std::vector<Figures> run(const Job& job) {
  if (job.size < 1 || job.size > kMostRanks) {
    throw std::invalid_argument("the ranks must number from 1 to " + std::to_string(kMostRanks));
  }
  void* const memory = ::mmap(nullptr, sizeof(Scoreboard), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category(), "mmap");
  }
  const std::shared_ptr<Scoreboard> board(
      new (memory) Scoreboard{}, [](Scoreboard* mapped) { ::munmap(mapped, sizeof(Scoreboard)); });
  pthread_barrierattr_t attributes;
  ::pthread_barrierattr_init(&attributes);
  ::pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  ::pthread_barrier_init(&board->barrier, &attributes, job.size);

  std::fflush(nullptr);
  std::vector<pid_t> children;
  for (int rank = 0; rank < job.size; rank++) {
    const pid_t child = ::fork();
    if (child == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      runRank<Store>(job, rank, *board);
    }
    if (child < 0) {
      std::perror("fork");
      break;
    }
    children.push_back(child);
  }
  if (!reap(children, children.size() == static_cast<size_t>(job.size))) {
    throw std::runtime_error("one of " + std::to_string(job.size) + " ranks failed");
  }
  return {board->ranks.begin(), board->ranks.begin() + job.size};
}

}  // namespace startup
