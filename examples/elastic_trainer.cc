// Data-parallel training that outlives a rank. Rank 0 is killed half way, and the others share out
// its samples and go on. Run it with `regloo run -n 4 --keep-going -- ./elastic_trainer`.

#include <csignal>
#include <iostream>

#include "network.h"

namespace {

using example::kSteps;

constexpr unsigned kSeed = 0;

struct Progress {
  example::Network network{kSeed};
  example::Vector losses;  ///< One for each finished step.
};

/// A step may finish on some ranks and fail on others, so all take over the state of the furthest.
void catchUp(gloo::Context& group, Progress& progress) {
  const size_t own = progress.losses.size();
  std::vector<size_t> steps(group.size);
  group.allgather(&own, steps.data(), 1);
  const auto furthest = std::max_element(steps.begin(), steps.end());
  const int root = static_cast<int>(furthest - steps.begin());

  // Another rank may die even now, so nothing changes until all has arrived.
  example::Vector losses = progress.losses;
  losses.resize(*furthest);
  group.broadcast(losses.data(), losses.size(), root);
  progress.network.copyFrom(group, root);
  progress.losses = losses;
}

void train(gloo::Context& group, Progress& progress, bool doomed) {
  catchUp(group, progress);
  while (progress.losses.size() < kSteps) {
    if (doomed && progress.losses.size() == kSteps / 2) {
      std::raise(SIGKILL);
    }
    progress.losses.push_back(progress.network.train(group));
  }
}

}  // namespace

int main() try {
  auto group = gloo::connect();
  const bool doomed = group->rank == 0 && group->size > 1;
  Progress progress;
  while (progress.losses.size() < kSteps) {
    try {
      train(*group, progress, doomed);
    } catch (const gloo::IoException& error) {
      group = group->shrink();
      if (group->rank == 0) {
        std::cout << error.what() << "\nGoing on with the former ranks";
        for (const int rank : group->parentRanks()) {
          std::cout << " " << rank;
        }
        std::cout << ".\n";
      }
    }
  }

  GLOO_ENFORCE_LT(progress.losses.back(), progress.losses[kSteps / 2]);
  progress.network.checkAgainstOneProcess(*group, kSeed);
  group->barrier();
  if (group->rank == 0) {
    std::cout << "The loss fell from " << progress.losses.front() << " to "
              << progress.losses.back() << ", and the weights of the " << group->size
              << " survivors match those of one process.\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
