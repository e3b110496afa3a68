// Data-parallel training that loses ranks and takes new ones in. Two ranks are killed on the way.
// The others share out their samples and go on, until the launcher has started them again. Run it
// with `regloo run -n 4 --restart 2 -- ./elastic_trainer`.

#include <csignal>
#include <cstdlib>
#include <iostream>

#include "network.h"

namespace {

using example::kSteps;
using Group = std::shared_ptr<gloo::Context>;

constexpr unsigned kSeed = 0;

struct Progress {
  example::Network network{kSeed};
  example::Vector losses;  ///< One for each finished step.
};

/// A step may finish on some ranks and fail on others, and a newcomer has nothing yet. So all take
/// over the state of the furthest.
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

void announce(const gloo::Context& group) {
  if (group.rank == 0) {
    std::cout << "Going on with the former ranks";
    for (const int rank : group.parentRanks()) {
      std::cout << " " << (rank < 0 ? "(new)" : std::to_string(rank));
    }
    std::cout << ".\n";
  }
}

/// Returns when training has finished. `fatalStep` is where this process dies.
void train(Group& group, Progress& progress, size_t fatalStep, int fullSize) {
  catchUp(*group, progress);
  while (progress.losses.size() < kSteps) {
    if (progress.losses.size() == fatalStep) {
      std::raise(SIGKILL);
    }
    // These steps are so short that a restart might miss them all, so the last one waits for it.
    const bool isLast = progress.losses.size() + 1 == kSteps;
    const Group grown = isLast ? group->grow(fullSize - group->size) : group->grow();
    if (grown != group) {
      group = grown;
      announce(*group);
      catchUp(*group, progress);
    } else {
      progress.losses.push_back(progress.network.train(*group));
    }
  }
}

}  // namespace

int main() try {
  // In a process that the launcher has started again, this joins the running job.
  Group group = gloo::connect();
  const bool isNewcomer = !group->parentRanks().empty();
  const char* const launched = std::getenv("WORLD_SIZE");
  const int fullSize = launched != nullptr ? std::stoi(launched) : group->size;
  const bool doomed = !isNewcomer && group->rank < 2 && group->size > 2;
  const size_t fatalStep = doomed ? (group->rank + 1) * kSteps / 3 : kSteps;

  Progress progress;
  while (progress.losses.size() < kSteps) {
    try {
      train(group, progress, fatalStep, fullSize);
    } catch (const gloo::IoException& error) {
      if (error.code() == gloo::ErrorCode::Timeout) {
        throw;
      }
      group = group->shrink();
      if (group->rank == 0) {
        std::cout << error.what() << "\n";
      }
      announce(*group);
    }
  }

  GLOO_ENFORCE_LT(progress.losses.back(), progress.losses[kSteps / 2]);
  progress.network.checkAgainstOneProcess(*group, kSeed);
  group->barrier();
  if (group->rank == 0) {
    std::cout << "The loss fell from " << progress.losses.front() << " to "
              << progress.losses.back() << ", and the weights of all " << group->size
              << " ranks match those of one undisturbed process.\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
