// A trainer that keeps one allreduce for each layer, by value, and runs them from several threads.

#include <gmock/gmock.h>

#include <filesystem>
#include <latch>
#include <numeric>
#include <random>

#include "gloo/allreduce_halving_doubling.h"
#include "gloo/rendezvous/context.h"
#include "tests/api/values.h"
#include "tests/support/ranks.h"

namespace regloo::test {
namespace {

using testing::HasSubstr;
using Reducer = gloo::AllreduceHalvingDoubling<uint32_t>;

static_assert(!std::is_copy_constructible_v<Reducer>, "or else a vector would copy, not move");

class Model {
 public:
  explicit Model(const Context& world) : rank_(world->rank), size_(world->size) {}

  void addLayer(const Context& context) {
    Values& gradient = gradients_.emplace_back(1 + 37 * gradients_.size());
    layers_.emplace_back(context, std::vector{gradient.data()}, gradient.size());
  }

  void removeLayer(int layer) {
    gradients_.erase(gradients_.begin() + layer);
    layers_.erase(layers_.begin() + layer);
  }

  void step(size_t layer) {
    Values& gradient = gradients_[layer];
    std::ranges::copy(valuesOf(rank_, gradient.size()), gradient.begin());
    layers_[layer].run();
    EXPECT_TRUE(gradient == sumOf(size_, gradient.size())) << "layer " << layer;
  }

  void step() {
    for (size_t layer = 0; layer < layers_.size(); layer++) {
      step(layer);
    }
  }

  /// A thread for each layer, started in an order of this rank's own.
  void stepAtOnce(unsigned seed) {
    std::vector<size_t> order(layers_.size());
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), std::minstd_rand(seed * size_ + rank_));
    onThreads(static_cast<int>(order.size()), [&](int thread) { step(order[thread]); });
  }

 private:
  int rank_;
  int size_;
  std::vector<Values> gradients_;
  std::vector<Reducer> layers_;
};

/// Gives each layer the world itself, or else a new context.
std::function<Context()> contextsOver(const Context& world, bool shared) {
  return [=] {
    return shared ? world : gloo::rendezvous::ContextFactory(world).makeContext(world->getDevice());
  };
}

using Trainer = WiringTest;

TEST_P(Trainer, InstancesMoveBetweenRuns) {
  runThreads(3, GetParam(), [](const Context& world) {
    Model model(world);
    for (int layer = 0; layer < 10; layer++) {
      model.addLayer(world);
      model.step();
    }
    model.removeLayer(2);
    Model moved = std::move(model);
    moved.step();
  });
}

TEST_P(Trainer, InstancesRunAtOnceInAnyOrder) {
  for (const bool shared : {true, false}) {
    runThreads(3, GetParam(), [&](const Context& world) {
      const auto nextContext = contextsOver(world, shared);
      Model model(world);
      for (int layer = 0; layer < 12; layer++) {
        model.addLayer(nextContext());
      }
      for (unsigned seed = 1; seed <= 5; seed++) {
        model.stepAtOnce(seed);
      }
    });
  }
}

std::pair<ptrdiff_t, ptrdiff_t> countThreadsAndDescriptors() {
  const auto count = [](const char* directory) {
    return std::distance(std::filesystem::directory_iterator(directory), {});
  };
  return {count("/proc/self/task"), count("/proc/self/fd")};
}

using TrainerProcesses = WiringTest;

// Ranks are processes, so that each counts only what is its own.
TEST_P(TrainerProcesses, ManyLayersCostNoMoreThreadsOrDescriptorsThanOne) {
  for (const bool shared : {true, false}) {
    runProcesses(3, GetParam(), [&](const Context& world) {
      const auto nextContext = contextsOver(world, shared);
      Model model(world);
      const auto costOf = [&](int moreLayers) {
        for (int layer = 0; layer < moreLayers; layer++) {
          model.addLayer(nextContext());
        }
        model.step();
        world->barrier();
        return countThreadsAndDescriptors();
      };
      const auto [threads, descriptors] = costOf(1);
      EXPECT_THAT(costOf(repeats(GetParam(), 199)),
                  testing::Pair(testing::Le(threads), testing::Le(descriptors)));
    });
  }
}

REGLOO_ON_WIRINGS(TrainerProcesses, Wiring::Shm, Wiring::Tcp, REGLOO_FABRICS);

TEST_P(Trainer, InstancesComeAndGoWithNoBarrier) {
  runThreads(3, GetParam(), [](const Context& world) {
    for (int step = 0; step < repeats(GetParam(), 2000); step++) {
      const int count = 1 + step % 50;
      Values gradient = valuesOf(world->rank, count);
      Reducer(world, {gradient.data()}, count).run();
      ASSERT_EQ(gradient, sumOf(world->size, count));
    }
  });
}

TEST_P(Trainer, RunningOneInstanceTwiceAtOnceIsRefused) {
  std::latch refused(1);
  runThreads(2, GetParam(), [&](const Context& world) {
    LocalValues local(world->rank, 1000, 2);
    Reducer instance(world, local.pointers, 1000);
    if (world->rank == 0) {
      // Whichever thread comes first cannot finish before the other has been refused.
      onThreads(2, [&](int /*thread*/) {
        try {
          instance.run();
        } catch (const gloo::InvalidOperationException& error) {
          EXPECT_THAT(error.what(), HasSubstr("running already"));
          refused.count_down();
        }
      });
    } else {
      refused.wait();
      instance.run();
    }
    EXPECT_THAT(local.buffers, testing::Each(sumOf(2, 1000, 2)));

    Reducer owner = std::move(instance);
    // NOLINTNEXTLINE(bugprone-use-after-move): that is the mistake under test
    EXPECT_THAT(errorOf<gloo::Exception>([&] { instance.run(); }), HasSubstr("moved from"));
    owner.run();
    EXPECT_EQ(local.buffers[1][0], 4 * sumOf(2, 1, 2)[0]);
  });
}

REGLOO_ON_EVERY_WIRING(Trainer, REGLOO_ALL_FABRICS);

}  // namespace
}  // namespace regloo::test
