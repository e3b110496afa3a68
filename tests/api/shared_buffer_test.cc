// Context::allocate, and calls on its memory.

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <numeric>
#include <random>

#include "gloo/types.h"
#include "os/shared_heap.h"
#include "tests/support/exercise.h"
#include "tests/support/ranks.h"
#include "tests/support/shared_counter.h"
#include "tests/support/temp_directory.h"

namespace regloo::test {
namespace {

using testing::Each;
using testing::HasSubstr;

constexpr size_t kCount = 100'003;

size_t heapBytesInUse() {
  struct stat status {};
  ::fstat(heap::segment().get(), &status);
  return status.st_blocks * 512;
}

/// A link begins to share the heap at its first use, and has done so two exchanges later.
void shareHeaps(const Context& context) {
  const auto buffer = context->allocate<float>(kCount);
  for (int call = 0; call < 3; call++) {
    context->allreduce(buffer.data(), buffer.size());
  }
}

/// A sum of floats that says how many it is about to add.
gloo::Reduction tellingSum(const std::function<void(size_t)>& tell) {
  return [tell](void* out, const void* a, const void* b, size_t count) {
    tell(count);
    std::transform(static_cast<const float*>(a), static_cast<const float*>(a) + count,
                   static_cast<const float*>(b), static_cast<float*>(out), std::plus());
  };
}

TEST(SharedBuffer, IsZeroedAlignedAndOutlivesItsContext) {
  gloo::SharedBuffer<double> kept;
  runThreads(1, Wiring::Shm, [&](const Context& context) {
    for (const size_t count : {size_t{0}, size_t{1}, kCount, kCount}) {
      auto buffer = context->allocate<double>(count);
      EXPECT_EQ(buffer.size(), count);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % 64, 0);
      EXPECT_EQ(std::count(buffer.begin(), buffer.end(), 0.0), count);
      std::ranges::fill(buffer, 7);
      kept = std::move(buffer);
    }
    EXPECT_THAT(errorOf<gloo::EnforceNotMet>([&] { context->allocate<double>(-1); }),
                HasSubstr("Was the count negative?"));
  });
  EXPECT_EQ(kept[kCount - 1], 7);
}

TEST(SharedBuffer, ThousandsTakeNoDescriptorsAndGiveTheirMemoryBack) {
  runProcesses(2, Wiring::Shm, [](const Context& context) {
    const auto descriptors = [] {
      return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
    };
    shareHeaps(context);
    const auto before = descriptors();
    std::vector<gloo::SharedBuffer<char>> buffers;
    for (int index = 0; index < 2000; index++) {
      const auto& buffer = buffers.emplace_back(context->allocate<char>(heap::kLeastSharedBytes));
      context->broadcast(buffer.data(), buffer.size(), index % 2);
    }
    EXPECT_LT(descriptors(), before + 10);
    EXPECT_EQ(heapBytesInUse(), buffers.size() * heap::kLeastSharedBytes);
    buffers.clear();
    EXPECT_EQ(heapBytesInUse(), 0);
  });
}

TEST(SharedBuffer, EachRankSumsOnlyItsPart) {
  runProcesses(2, Wiring::Shm, [](const Context& context) {
    shareHeaps(context);
    const auto buffer = context->allocate<float>(kCount + 1);
    std::ranges::fill(buffer, 1);
    size_t summed = 0;
    context->allreduce(buffer.data() + context->rank, kCount,
                       tellingSum([&](size_t count) { summed += count; }));
    EXPECT_NEAR(summed, kCount / 2.0, 128);
    EXPECT_EQ(std::ranges::count(buffer, 2), kCount);
  });
}

TEST(SharedBuffer, AMessageIsReadWhereItLies) {
  runProcesses(2, Wiring::Shm, [](const Context& context) {
    shareHeaps(context);
    const auto buffer = context->allocate<int>(10 * kCount);
    if (context->rank == 0) {
      std::iota(buffer.begin(), buffer.end(), 0);
      const gloo::Work send = context->sendAsync(buffer.data() + 1, buffer.size() - 1, 1);
      buffer[1] = -1;  // No program may do this. A copy would have been made by now.
      context->barrier();
      return send.wait();
    }
    context->barrier();
    EXPECT_EQ(context->recv(buffer.data(), buffer.size(), 0).bytes, 4 * (buffer.size() - 1));
    EXPECT_EQ(buffer[0], -1);
    EXPECT_EQ(buffer[buffer.size() - 2], buffer.size() - 1);
  });
}

TEST(SharedBuffer, AShortSendDoesNotWaitForItsReceive) {
  runProcesses(2, Wiring::Shm, [](const Context& context) {
    shareHeaps(context);
    const auto buffer = context->allocate<int>(10'000);
    for (int round = 0; round < 50; round++) {
      std::ranges::fill(buffer, round + context->rank);
      context->send(buffer.data(), buffer.size(), 1 - context->rank);
      std::ranges::fill(buffer, -1);
      context->recv(buffer.data(), buffer.size(), 1 - context->rank);
      ASSERT_EQ(std::ranges::count(buffer, round + 1 - context->rank), buffer.size());
    }
  });
}

TEST(SharedBuffer, ARankMayExitOnceItsCallsHaveFinished) {
  constexpr size_t kLayers = 200;
  constexpr size_t kLayerCount = heap::kLeastSharedBytes / sizeof(int);
  for (int trial = 0; trial < 20; trial++) {
    runProcesses(2, Wiring::Shm, [&](const Context& context) {
      shareHeaps(context);
      const auto buffer = context->allocate<int>(kLayers * kLayerCount);
      std::vector<gloo::Work> works(kLayers);
      for (size_t layer = 0; layer < kLayers; layer++) {
        int* const data = &buffer[layer * kLayerCount];
        works[layer] = trial % 2 == 0 ? context->allreduceAsync(data, kLayerCount)
                                      : context->broadcastAsync(data, kLayerCount, 0);
      }
      std::ranges::for_each(works, &gloo::Work::wait);
      ::_exit(0);
    });
  }
}

TEST(SharedBuffer, ASumSurvivesTheFailureOfACallOnTheSamePage) {
  runProcesses(2, Wiring::Shm, [](const Context& context) {
    shareHeaps(context);
    const Context other = context->split(0, 0);
    const auto buffer = context->allocate<float>(3 * kCount);
    std::ranges::fill(buffer, 1);
    float* const middle = buffer.data() + kCount;
    if (context->rank == 1) {
      int go = 0;
      context->recv(&go, 1, 0);
      context->allreduce(middle, kCount);
    } else {
      const gloo::Work sum = context->allreduceAsync(middle, kCount);
      const std::array failing{other->allreduceAsync(buffer.data(), kCount),
                               other->allreduceAsync(middle + kCount, kCount)};
      EXPECT_FALSE(sum.test());
      other->abort("giving up");
      for (const gloo::Work& work : failing) {
        EXPECT_THROW(work.wait(), gloo::IoException);
      }
      EXPECT_FALSE(heap::Span(middle, kCount * sizeof(float)));
      context->send(&context->rank, 1, 1);
      sum.wait();
    }
    EXPECT_EQ(std::count(middle, middle + kCount, 2), kCount);
  });
}

TEST(SharedBuffer, IsFreedAlthoughADeadRankNeverReleasedIt) {
  const TempDirectory directory;
  const SharedCounter offered;
  Processes ranks(2, [&](int rank) {
    const Context context = connectThrough(directory.path(), rank, 2, Wiring::Shm);
    shareHeaps(context);
    if (rank == 1) {
      offered.await(1);
      ::_exit(0);
    }
    auto buffer = context->allocate<float>(kCount);
    const gloo::Work work = context->allreduceAsync(buffer.data(), kCount);
    offered.add();
    EXPECT_THROW(work.wait(), gloo::IoException);
    buffer = {};
    eventually("its pages are given back", [] { return heapBytesInUse() == 0; });
  });
  EXPECT_EQ(ranks.wait(0), 0);
}

template <typename T>
void expectSameBitsInAnyMemory(const Context& context, size_t count, gloo::Op op) {
  std::mt19937 random(context->rank);
  std::vector<T> input(count);
  std::ranges::generate(input, [&] { return T(std::normal_distribution<float>()(random)); });
  std::vector<T> expected(count);
  context->allreduce(input.data(), expected.data(), count, op);
  for (const int sharing : {context->size, 1, context->size - 1}) {
    for (const bool inPlace : {true, false}) {
      const auto shared = context->allocate<T>(2 * count + 3);
      std::vector<T> plain(shared.size());
      T* const in = (context->rank < sharing ? shared.data() : plain.data()) + context->rank % 3;
      T* const out = inPlace ? in : in + count;
      std::ranges::copy(input, in);
      context->allreduce(in, out, count, op);
      EXPECT_EQ(std::memcmp(out, expected.data(), count * sizeof(T)), 0) << sharing << inPlace;
    }
  }
}

TEST(SharedBuffer, SumsHaveTheSameBitsAsInOrdinaryMemory) {
  for (const int size : {2, 3, 5}) {
    runProcesses(size, Wiring::Shm, [](const Context& context) {
      shareHeaps(context);
      expectSameBitsInAnyMemory<float>(context, 8192, gloo::Op::Sum);
      expectSameBitsInAnyMemory<float>(context, 400'001, gloo::Op::Sum);
      expectSameBitsInAnyMemory<gloo::bfloat16>(context, kCount, gloo::Op::Avg);
    });
  }
}

TEST(SharedBuffer, ServesEveryCollective) {
  for (const Wiring wiring : {Wiring::Shm, Wiring::Tcp}) {
    runThreads(3, wiring, [&](const Context& context) {
      for (int seed = 0; seed < (wiring == Wiring::Shm ? 40 : 5) * kCollectiveKinds; seed++) {
        Exercise exercise(context, static_cast<gloo::CollectiveKind>(seed % kCollectiveKinds),
                          seed);
        exercise.start(static_cast<Exercise::Spelling>(seed / kCollectiveKinds % 3)).wait();
        EXPECT_TRUE(exercise.correct()) << exercise.describe();
      }
    });
  }
}

TEST(SharedBuffer, IsOrdinaryMemoryWhereItCannotBeShared) {
  for (const auto limited : {RLIMIT_FSIZE, RLIMIT_AS}) {
    runProcesses(2, Wiring::Shm, [&](const Context& context) {
      const rlim_t most = limited == RLIMIT_AS ? RLIM_INFINITY - 1 : 1 << 20;
      if (const rlimit limit{most, most}; context->rank == 1) {
        ::setrlimit(limited, &limit);
      }
      context->barrier();
      shareHeaps(context);
      const auto buffer = context->allocate<float>(kCount);
      std::ranges::fill(buffer, 1);
      size_t summed = 0;
      context->allreduce(buffer.data(), kCount, tellingSum([&](size_t count) { summed += count; }));
      EXPECT_EQ(summed, kCount);
      EXPECT_THAT(buffer, Each(2));
    });
  }
}

TEST(SharedBuffer, AForkedChildNeitherWritesNorFreesIt) {
  runProcesses(1, Wiring::Shm, [](const Context& context) {
    auto buffer = context->allocate<int>(kCount);
    std::ranges::fill(buffer, 1);
    Processes children(2, [&](int child) {
      if (child == 0) {
        std::signal(SIGSEGV, [](int) { ::_exit(0); });
        buffer[0] = 2;
      }
      buffer = context->allocate<int>(kCount);
      std::ranges::fill(buffer, 3);
    });
    EXPECT_EQ(children.wait(0), 0);
    EXPECT_EQ(children.wait(1), 0);
    EXPECT_EQ(std::ranges::count(buffer, 1), kCount);
  });
}

/// Rank 1 stands still in the middle of its part, while rank 0 gives up and calls `reuse`. The
/// buffer of rank 0 must then stay as it is, and rank 1 must not take a wrong sum for a right one.
void stopInMidWrite(const std::function<void(Context&, gloo::SharedBuffer<float>&)>& reuse) {
  const TempDirectory directory;
  const SharedCounter stage;
  Processes ranks(2, [&](int rank) {
    Context context = connectThrough(directory.path(), rank, 2, Wiring::Shm);
    shareHeaps(context);
    auto buffer = context->allocate<float>(kCount);
    std::ranges::fill(buffer, 1);
    int pieces = 0;
    gloo::Work work = context->allreduceAsync(buffer.data(), kCount, tellingSum([&](size_t) {
                                                if (rank == 1 && ++pieces == 3) {
                                                  stage.add();
                                                  stage.await(2);
                                                }
                                              }));
    if (rank == 1) {
      try {
        work.wait();
        EXPECT_EQ(std::ranges::count(buffer, 2), kCount);
      } catch (const gloo::IoException& error) {
        EXPECT_THAT(error.what(), HasSubstr("giving up"));
      }
      stage.add();
      return stage.await(4);
    }
    stage.await(1);
    context->abort("giving up");
    EXPECT_THROW(work.wait(), gloo::IoException);
    work = {};
    reuse(context, buffer);
    std::ranges::fill(buffer, 5);
    stage.add();
    stage.await(3);
    EXPECT_EQ(std::ranges::count(buffer, 5), kCount);
    if (context) {
      buffer = {};
      eventually("the other rank has let go", [] { return heapBytesInUse() == 0; });
    }
    stage.add();
  });
  EXPECT_EQ(ranks.wait(0), 0);
  EXPECT_EQ(ranks.wait(1), 0);
}

TEST(SharedBuffer, IsLeftAloneOnceItsCallHasThrown) {
  stopInMidWrite([](Context& /*context*/, gloo::SharedBuffer<float>& /*buffer*/) {});
}

TEST(SharedBuffer, AStoppedRankDoesNotWriteToItsSuccessor) {
  stopInMidWrite([](Context& context, gloo::SharedBuffer<float>& buffer) {
    buffer = {};
    buffer = context->allocate<float>(kCount);
  });
  stopInMidWrite([](Context& context, gloo::SharedBuffer<float>& buffer) {
    buffer = {};
    context.reset();
    buffer = gloo::Context(0, 1).allocate<float>(kCount);
  });
}

}  // namespace
}  // namespace regloo::test
