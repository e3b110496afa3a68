// The typed methods of Context, and split.

#include "gloo/rendezvous/context.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "gloo/gloo.h"
#include "tests/support/ranks.h"

namespace regloo::test {
namespace {

using namespace std::chrono_literals;
using gloo::EnforceNotMet;
using gloo::IoException;
using gloo::Op;
using testing::HasSubstr;
using Ints = std::vector<int>;
using Counts = gloo::Context::Counts;

/// Runs on three ranks, once with the blocking methods and once with their Async forms.
class TypedMethods : public testing::TestWithParam<bool> {
 protected:
  static void run(const std::function<void(gloo::Context&, int)>& body) {
    runThreads(3, Wiring::Shm, [&](const Context& context) { body(*context, context->rank); });
  }
};

#define CALL(method, ...) \
  (GetParam() ? context.method##Async(__VA_ARGS__).wait() : context.method(__VA_ARGS__))

TEST_P(TypedMethods, Reduce) {
  run([](gloo::Context& context, int rank) {
    const Ints in{rank, 10 * rank, -rank};
    Ints out(3);
    CALL(allreduce, in.data(), out.data(), 3);
    EXPECT_EQ(out, (Ints{3, 30, -3}));
    out = in;
    CALL(allreduce, out.data(), 3, Op::Max);
    EXPECT_EQ(out, (Ints{2, 20, 0}));
    CALL(reduce, in.data(), rank == 1 ? out.data() : nullptr, 3, 1, Op::Avg);
    EXPECT_EQ(out, (rank == 1 ? Ints{1, 10, -1} : Ints{2, 20, 0}));
    CALL(reduceScatter, in.data(), out.data(), 1, &gloo::min<int>);
    EXPECT_EQ(out[0], rank == 2 ? -2 : 0);
    out.assign(3, 7);
    CALL(reduceScatterv, in.data(), out.data(), Counts{2, 0, 1});
    EXPECT_EQ(out, (std::array{Ints{3, 30, 7}, Ints{7, 7, 7}, Ints{-3, 7, 7}}[rank]));
  });
}

TEST_P(TypedMethods, ReduceHalvesBoolsAndStructures) {
  struct Best {
    float score;
    int rank;
  };
  const auto better = [](void* out, const void* a, const void* b, size_t count) {
    const auto* const left = static_cast<const Best*>(a);
    std::transform(left, left + count, static_cast<const Best*>(b), static_cast<Best*>(out),
                   [](Best x, Best y) { return x.score > y.score ? x : y; });
  };
  run([&](gloo::Context& context, int rank) {
    gloo::float16 half(0.5F * rank);
    CALL(allreduce, &half, 1);
    EXPECT_EQ(static_cast<float>(half), 1.5F);
    gloo::bfloat16 brain(0.5F * rank);
    CALL(allreduce, &brain, 1, Op::Avg);
    EXPECT_EQ(static_cast<float>(brain), 0.5F);
    bool any = rank == 2;
    CALL(allreduce, &any, 1, Op::BitOr);
    EXPECT_TRUE(any);
    Best best{rank == 1 ? 9.0F : rank, rank};
    CALL(allreduce, &best, 1, better);
    EXPECT_EQ(best.rank, 1);
  });
}

TEST_P(TypedMethods, Move) {
  run([](gloo::Context& context, int rank) {
    const Ints in{10 * rank, 10 * rank + 1, 10 * rank + 2};
    const Counts counts{2, 0, 1};
    Ints out = in;
    CALL(broadcast, out.data(), 3, 2);
    EXPECT_EQ(out, (Ints{20, 21, 22}));
    CALL(allgather, in.data(), out.data(), 1);
    EXPECT_EQ(out, (Ints{0, 10, 20}));
    CALL(allgatherv, in.data(), out.data(), counts);
    EXPECT_EQ(out, (Ints{0, 1, 20}));
    int* const onRoot = rank == 1 ? out.data() : nullptr;
    CALL(gather, &in[1], onRoot, 1, 1);
    EXPECT_TRUE(rank != 1 || out == (Ints{1, 11, 21}));
    CALL(gatherv, &in[1], counts[rank], onRoot, rank == 1 ? counts : Counts(), 1);
    EXPECT_TRUE(rank != 1 || out == (Ints{1, 2, 21}));
    CALL(scatter, rank == 2 ? in.data() : nullptr, out.data(), 1, 2);
    EXPECT_EQ(out[0], 20 + rank);
    CALL(alltoall, in.data(), out.data(), 1);
    EXPECT_EQ(out, (Ints{rank, 10 + rank, 20 + rank}));
    out.resize(3 * counts[rank]);
    CALL(alltoallv, in.data(), counts, out.data(), Counts(3, counts[rank]));
    EXPECT_EQ(out, (std::array{Ints{0, 1, 10, 11, 20, 21}, Ints{}, Ints{2, 12, 22}}[rank]));
  });
}

TEST_P(TypedMethods, BarrierWaitsForEveryRank) {
  std::atomic<int> arrived = 0;
  run([&](gloo::Context& context, int /*rank*/) {
    for (int round = 1; round <= 50; round++) {
      arrived++;
      CALL(barrier);
      ASSERT_GE(arrived, 3 * round);
    }
  });
}

TEST_P(TypedMethods, BadArgumentsAreNamedAndDamageNothing) {
  run([](gloo::Context& context, int /*rank*/) {
    std::array<float, 4> data{1, 1, 1, 1};
    float* const at = data.data();
    const auto rejects = [](const char* text, const std::function<void()>& call) {
      EXPECT_THAT(errorOf<EnforceNotMet>(call), HasSubstr(text));
    };
    rejects("root is 3, but must be from 0 to 2", [&] { CALL(broadcast, at, 1, 3); });
    rejects("2 counts, but needs one for each of 3", [&] { CALL(allgatherv, at, at, {1, 1}); });
    rejects("Bitwise operators take integers", [&] { CALL(allreduce, at, 1, Op::BitOr); });
    rejects("no reduce function", [&] { CALL(allreduce, at, 1, Op::Custom); });
    rejects("overlap", [&] { CALL(allreduce, at, at + 1, 2); });
    rejects("the output is null", [&] { CALL(allreduce, static_cast<float*>(nullptr), 1); });
    rejects("may be a negative number", [&] { CALL(allreduce, at, -1); });
    rejects("Was the count negative?", [&] { CALL(send, at, -1, 0); });
    rejects("must be from 0 to 2", [&] { CALL(send, at, 1, context.size); });
    CALL(allreduce, at, 4);
    EXPECT_EQ(data, (std::array<float, 4>{3, 3, 3, 3}));
  });
}

INSTANTIATE_TEST_SUITE_P(, TypedMethods, testing::Bool(),
                         [](const auto& test) { return test.param ? "Async" : "Blocking"; });

TEST(Context, SaysWhenItIsNotConnected) {
  gloo::rendezvous::Context context(0, 2);
  EXPECT_THAT(errorOf<EnforceNotMet>([&] { context.barrier(); }), HasSubstr("connectFullMesh"));
  EXPECT_THAT(errorOf<EnforceNotMet>([&] { context.getDevice(); }), HasSubstr("connectFullMesh"));
  EXPECT_EQ(context.nextSlot(3), 0);
  EXPECT_EQ(context.nextSlot(), 3);
}

Ints gathered(const Context& group, int own) {
  Ints all(group->size);
  group->allgather(&own, all.data(), 1);
  return all;
}

using Split = WiringTest;

TEST_P(Split, OrdersByKeyThenRankAndNests) {
  runThreads(7, GetParam(), [](const Context& world) {
    const int rank = world->rank;
    const Context half = world->split(rank % 2, rank < 2 ? 1 : 0);
    EXPECT_EQ(gathered(half, rank), (rank % 2 == 0 ? Ints{2, 4, 6, 0} : Ints{3, 5, 1}));
    const Context quarter = half->split(half->rank / 2, -half->rank);
    const std::array<Ints, 7> members{{{0, 6}, {1}, {4, 2}, {5, 3}, {4, 2}, {5, 3}, {0, 6}}};
    EXPECT_EQ(gathered(quarter, rank), members[rank]);
    EXPECT_EQ(gathered(world, rank), (Ints{0, 1, 2, 3, 4, 5, 6}));
  });
}

TEST_P(Split, NegativeColourStaysOutAndTheGroupOutlivesItsParent) {
  runThreads(4, GetParam(), [](const Context& world) {
    Context parent = world->split(0, 0);
    parent->setTimeout(77s);
    const Context group = parent->split(world->rank == 1 ? -5 : 9, 0);
    parent.reset();
    ASSERT_EQ(group == nullptr, world->rank == 1);
    if (group) {
      EXPECT_EQ(group->getTimeout(), 77s);
      EXPECT_EQ(gathered(group, world->rank), (Ints{0, 2, 3}));
    }
  });
}

TEST_P(Split, GroupsOfTheSameRanksDoNotMixTheirCalls) {
  runThreads(3, GetParam(), [](const Context& world) {
    const std::array groups{world->split(0, 0), world->split(0, 0)};
    Ints values{1, 100};
    const int first = world->rank % 2;
    const gloo::Work work = groups[first]->allreduceAsync(&values[first], 1);
    groups[1 - first]->allreduce(&values[1 - first], 1);
    work.wait();
    EXPECT_EQ(values, (Ints{3, 300}));
  });
}

TEST_P(Split, AFailureSparesTheOtherGroupsAndTheParent) {
  runThreads(4, GetParam(), [](const Context& world) {
    const Context row = world->split(world->rank / 2, 0);
    const Context column = world->split(world->rank % 2, 0);
    Ints data(50000, 1);
    if (world->rank < 2) {
      const auto disagree = [&] { row->allreduce(data.data(), data.size() - row->rank); };
      EXPECT_THAT(errorOf<IoException>(disagree), HasSubstr("Ranks disagree"));
      EXPECT_THROW(row->barrier(), IoException);
    } else {
      EXPECT_EQ(gathered(row, world->rank), (Ints{2, 3}));
    }
    EXPECT_EQ(gathered(column, world->rank), (Ints{world->rank % 2, world->rank % 2 + 2}));
    EXPECT_EQ(gathered(world, world->rank), (Ints{0, 1, 2, 3}));
  });
}

REGLOO_ON_EVERY_WIRING(Split, REGLOO_FABRICS);

using SplitConnections = WiringTest;

TEST_P(SplitConnections, OpenNoDescriptors) {
  const auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  runProcesses(4, GetParam(), [&](const Context& world) {
    Ints in(4);
    Ints out(4);
    world->alltoall(in.data(), out.data(), 1);  // Connects every pair.
    world->barrier();
    const auto before = descriptors();
    std::vector<Context> groups;
    for (int round = 0; round < 20; round++) {
      groups.push_back(world->split(world->rank >> round % 3 & 1, 0));
      groups.back()->alltoall(in.data(), out.data(), 1);
    }
    EXPECT_LE(descriptors(), before);
  });
}

REGLOO_ON_WIRINGS(SplitConnections, Wiring::Shm, Wiring::Tcp);

}  // namespace
}  // namespace regloo::test
