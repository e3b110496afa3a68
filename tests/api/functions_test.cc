#include <gmock/gmock.h>

#include <latch>
#include <numeric>

#include "gloo/allgather.h"
#include "gloo/allgatherv.h"
#include "gloo/allreduce.h"
#include "gloo/alltoall.h"
#include "gloo/alltoallv.h"
#include "gloo/barrier.h"
#include "gloo/broadcast.h"
#include "gloo/gather.h"
#include "gloo/gatherv.h"
#include "gloo/reduce.h"
#include "gloo/scatter.h"
#include "tests/api/values.h"
#include "tests/support/ranks.h"

namespace regloo::test {
namespace {

using std::chrono::milliseconds;
using testing::HasSubstr;

/// One use of a collective. An empty vector's data is null, so a count of 0 tests that too.
struct Trial {
  Context context;
  size_t count;
  int root = 0;
  /// Takes the collective's other form: in place, or with an input where that is optional.
  bool variant = false;
  uint32_t tag = 0;
  milliseconds timeout = context->getTimeout();

  int rank = context->rank;
  int size = context->size;

  template <typename Options>
  Options options() const {
    Options made(context);
    made.setTag(tag);
    made.setTimeout(timeout);
    if constexpr (requires { made.setRoot(root); }) {
      made.setRoot(root);
    }
    return made;
  }

  auto unbound(Values& values) const {
    return context->createUnboundBuffer(values.data(), values.size() * sizeof(uint32_t));
  }
  /// An uneven count; every third is zero.
  size_t countOf(int rank) const { return count * ((rank + 1) % 3); }
  Values gathered() const {
    return joined(size, [&](int from) { return valuesOf(from, count); });
  }
  Values gatheredUnevenly() const {
    return joined(size, [&](int from) { return valuesOf(from, countOf(from)); });
  }
  template <typename Count>
  std::vector<Count> counts(int first) const {
    std::vector<Count> all(size);
    std::generate(all.begin(), all.end(), [&] { return countOf(first++); });
    return all;
  }
};

void checkAllreduce(const Trial& t) {
  Values in = valuesOf(t.rank, t.count);
  Values out = t.variant ? in : Values(t.count);
  auto options = t.options<gloo::AllreduceOptions>();
  if (!t.variant) {
    options.setInput<uint32_t>(t.unbound(in));
  }
  options.setOutput(out.data(), t.count);
  options.setReduceFunction(&gloo::sum<uint32_t>);
  gloo::allreduce(options);
  EXPECT_EQ(out, sumOf(t.size, t.count));
  EXPECT_EQ(in, valuesOf(t.rank, t.count));
}

void checkReduce(const Trial& t) {
  const Values in = valuesOf(t.rank, t.count);
  Values out = t.variant ? in : Values(t.count);
  auto options = t.options<gloo::ReduceOptions>();
  if (!t.variant) {
    options.setInput(in.data(), t.count);
  }
  options.setOutput(out.data(), t.count);
  options.setReduceFunction(
      [](void* c, const void* a, const void* b, size_t n) { gloo::sum<uint32_t>(c, a, b, n); });
  options.setMaxSegmentSize(t.variant ? t.count + 128 : 0);
  gloo::reduce(options);
  EXPECT_TRUE(t.rank != t.root || out == sumOf(t.size, t.count));
}

void checkBroadcast(const Trial& t) {
  const Values in = valuesOf(t.root, t.count);
  Values out = t.rank == t.root && !t.variant ? in : Values(t.count);
  auto options = t.options<gloo::BroadcastOptions>();
  if (t.rank == t.root && t.variant) {
    options.setInput(in.data(), t.count);
  }
  options.setOutput<uint32_t>(t.unbound(out));
  gloo::broadcast(options);
  EXPECT_EQ(out, in);
}

void checkAllgather(const Trial& t) {
  const Values in = valuesOf(t.rank, t.count);
  Values out(t.count * t.size);
  auto options = t.options<gloo::AllgatherOptions>();
  if (t.variant) {
    std::copy(in.begin(), in.end(), out.data() + t.count * t.rank);
  } else {
    options.setInput(in.data(), t.count);
  }
  options.setOutput(out.data(), out.size());
  gloo::allgather(options);
  EXPECT_EQ(out, t.gathered());
}

void checkAllgatherv(const Trial& t) {
  const Values in = valuesOf(t.rank, t.countOf(t.rank));
  const auto counts = t.counts<size_t>(0);
  Values out(t.gatheredUnevenly().size());
  uint32_t* const own = out.data() + std::reduce(counts.begin(), counts.begin() + t.rank);
  auto options = t.options<gloo::AllgathervOptions>();
  if (t.variant) {
    std::copy(in.begin(), in.end(), own);
  }
  if (!t.variant || t.rank % 2 == 0) {
    options.setInput(t.variant ? own : in.data(), in.size());
  }
  options.setOutput<uint32_t>(t.unbound(out), counts);
  gloo::allgatherv(options);
  EXPECT_EQ(out, t.gatheredUnevenly());
}

void checkGather(const Trial& t) {
  const Values in = valuesOf(t.rank, t.count);
  Values out(t.rank == t.root ? t.count * t.size : 1);
  auto options = t.options<gloo::GatherOptions>();
  options.setInput(in.data(), t.count);
  if (t.rank == t.root || t.variant) {
    options.setOutput(out.data(), out.size());
  }
  gloo::gather(options);
  EXPECT_EQ(out, t.rank == t.root ? t.gathered() : Values(1));
}

void checkGatherv(const Trial& t) {
  const bool root = t.rank == t.root;
  const Values in = valuesOf(t.rank, t.countOf(t.rank) + (t.variant && !root ? 3 : 0));
  Values out(root ? t.gatheredUnevenly().size() : 0);
  std::vector<size_t> ownCount(t.size);
  ownCount[t.rank] = t.countOf(t.rank);
  auto options = t.options<gloo::GathervOptions>();
  options.setInput(in.data(), in.size());
  options.setOutput(out.data(), root ? t.counts<size_t>(0) : ownCount);
  gloo::gatherv(options);
  EXPECT_TRUE(!root || out == t.gatheredUnevenly());
}

void checkScatter(const Trial& t) {
  LocalValues in(t.root, t.count, t.rank == t.root ? t.size : 1);
  Values separate(t.count);
  Values& out = t.variant && t.rank == t.root ? in.buffers[t.rank] : separate;
  auto options = t.options<gloo::ScatterOptions>();
  options.setInputs(in.pointers, t.count);
  options.setOutput(out.data(), t.count);
  gloo::scatter(options);
  EXPECT_EQ(out, valuesOf(t.root, t.count, t.rank));
}

void checkAlltoall(const Trial& t) {
  const Values in = joined(t.size, [&](int to) { return valuesOf(t.rank, t.count, to); });
  Values out(in.size());
  auto options = t.options<gloo::AlltoallOptions>();
  options.setInput(in.data(), in.size());
  options.setOutput(out.data(), out.size());
  gloo::alltoall(options);
  EXPECT_EQ(out, joined(t.size, [&](int from) { return valuesOf(from, t.count, t.rank); }));
}

void checkAlltoallv(const Trial& t) {
  const auto block = [&](int from, int to) { return valuesOf(from, t.countOf(from + to), to); };
  Values in = joined(t.size, [&](int to) { return block(t.rank, to); });
  Values out(in.size());
  const auto counts = t.counts<int64_t>(t.rank);
  auto options = t.options<gloo::AlltoallvOptions>();
  if (t.variant) {
    options.setInput<uint32_t>(t.unbound(in), counts);
    options.setOutput<uint32_t>(t.unbound(out), counts);
  } else {
    options.setInput(in.data(), counts);
    options.setOutput(out.data(), counts);
  }
  gloo::alltoallv(options);
  EXPECT_EQ(out, joined(t.size, [&](int from) { return block(from, t.rank); }));
}

void checkBarrier(const Trial& t) {
  auto options = t.options<gloo::BarrierOptions>();
  gloo::barrier(options);
}

constexpr std::array kChecks{checkAllreduce,  checkReduce,    checkBroadcast, checkAllgather,
                             checkAllgatherv, checkGather,    checkGatherv,   checkScatter,
                             checkAlltoall,   checkAlltoallv, checkBarrier};

void checkAll(const Context& context, std::initializer_list<size_t> counts) {
  int turn = 0;
  for (const size_t count : counts) {
    SCOPED_TRACE(gloo::MakeString(count, " elements on ", context->size, " ranks"));
    for (const bool variant : {false, true}) {
      const Trial trial{context, count, turn++ % context->size, variant};
      for (const auto check : kChecks) {
        check(trial);
      }
    }
  }
}

using Functions = WiringTest;

TEST_P(Functions, MatchSerialReferences) {
  for (const size_t size : sweep(GetParam(), {1, 2, 3, 6}, {3})) {
    runThreads(static_cast<int>(size), GetParam(), [&](const Context& context) {
      checkAll(context, {0, 1, size - 1, size + 1, 20001});
    });
  }
}

TEST_P(Functions, AllreduceTakesAnyNumberOfInputsAndOutputs) {
  constexpr size_t kCount = 2500;
  runThreads(3, GetParam(), [](const Context& context) {
    for (const auto& [inputs, outputs] : {std::pair{0, 3}, {1, 2}, {2, 1}, {4, 3}}) {
      LocalValues in(context->rank, kCount, inputs);
      LocalValues out(context->rank, kCount, outputs);
      if (inputs == 4) {
        in.pointers[2] = out.pointers[2];
      }
      gloo::AllreduceOptions options(context);
      options.setInputs(in.pointers, kCount);
      options.setOutputs(out.pointers.data(), outputs, kCount);
      options.setReduceFunction(&gloo::sum<uint32_t>);
      options.setAlgorithm(gloo::AllreduceOptions::Algorithm(outputs % 3));
      gloo::allreduce(options);
      EXPECT_THAT(out.buffers, testing::Each(sumOf(3, kCount, inputs > 0 ? inputs : outputs)));
      EXPECT_EQ(in.buffers, LocalValues(context->rank, kCount, inputs).buffers);
    }
  });
}

TEST_P(Functions, ARankThatCallsAloneTimesOut) {
  for (const auto check : kChecks) {
    std::latch timedOut(2);
    runThreads(2, GetParam(), [&](const Context& context) {
      check({context, 2});
      if (context->rank == 0) {
        const Trial alone{.context = context, .count = 2, .timeout = milliseconds(10)};
        EXPECT_THAT(errorOf<gloo::IoException>([&] { check(alone); }), HasSubstr("Timed out"));
      }
      timedOut.arrive_and_wait();
      context->closeConnections();
    });
  }
}

TEST_P(Functions, ThreadsWithDistinctTagsStartInAnyOrder) {
  constexpr int kThreads = 4;
  runThreads(3, GetParam(), [](const Context& context) {
    onThreads(kThreads, [&](int thread) {
      const uint32_t tag = UINT32_MAX - (thread + context->rank) % kThreads;
      for (const auto check : kChecks) {
        check({context, 1000 + tag % 7, static_cast<int>(tag % 3), false, tag});
      }
    });
  });
}

REGLOO_ON_EVERY_WIRING(Functions, REGLOO_FABRICS);

// From this size on, small blocks take logarithmic algorithms, and a scatter packs its inputs.
TEST(ManyRanks, FunctionsMatchSerialReferences) {
  runThreads(19, Wiring::OneDevice, [](const Context& context) { checkAll(context, {0, 3}); });
}

TEST(Options, CanBeMovedAndRunAgain) {
  runThreads(3, Wiring::Shm, [](const Context& context) {
    Values unused(9);
    Values data(5);
    gloo::BroadcastOptions first(context);
    first.setOutput(unused.data(), unused.size());
    first.setOutput<uint32_t>(Trial{context, 0}.unbound(data));
    gloo::BroadcastOptions options = std::move(first);
    for (int root = 0; root < context->size; root++) {
      std::ranges::copy(valuesOf(context->rank, 5), data.begin());
      options.setRoot(root);
      gloo::broadcast(options);
      EXPECT_EQ(data, valuesOf(root, 5));
    }
    EXPECT_EQ(unused, Values(9));
  });
}

TEST(Options, IgnoreTheTypeOfWhatOnlyTheRootUses) {
  runThreads(2, Wiring::Shm, [](const Context& context) {
    const bool root = context->rank == 0;
    Values own = valuesOf(context->rank, 1);
    Values all(2);
    char unused = 0;
    auto gather = Trial{context, 1}.options<gloo::GatherOptions>();
    gather.setInput(own.data(), 1);
    root ? gather.setOutput(all.data(), 2) : gather.setOutput(&unused, 1);
    gloo::gather(gather);

    Values back(1);
    auto scatter = Trial{context, 1}.options<gloo::ScatterOptions>();
    scatter.setOutput(back.data(), 1);
    root ? scatter.setInputs<uint32_t>({all.data(), all.data() + 1}, 1)
         : scatter.setInputs<char>({&unused}, 1);
    gloo::scatter(scatter);
    EXPECT_EQ(back, own);
  });
}

template <typename Action>
void expectRefusal(const char* text, Action action) {
  EXPECT_THAT(errorOf<gloo::EnforceNotMet>(action), HasSubstr(text));
}

/// Rank 1 alone makes the mistakes. They must leave the group able to go on.
void afterMistakes(const std::function<void(const Context&, uint32_t*)>& mistakes) {
  runThreads(2, Wiring::Shm, [&](const Context& context) {
    if (context->rank == 1) {
      Values memory = valuesOf(1, 16);
      mistakes(context, memory.data());
      EXPECT_EQ(memory, valuesOf(1, 16));
    }
    checkAll(context, {3});
  });
}

TEST(Options, RefuseBadReductions) {
  afterMistakes([](const Context& context, uint32_t* data) {
    expectRefusal("context is null", [] { gloo::AllreduceOptions{nullptr}; });
    gloo::AllreduceOptions options(context);
    const auto run = [&] { gloo::allreduce(options); };
    expectRefusal("allreduce on rank 1", run);
    expectRefusal("negative", [&] { options.setOutput(reinterpret_cast<char*>(data), -1); });
    expectRefusal("-5 ms", [&] { options.setTimeout(milliseconds(-5)); });
    options.setOutput(data, 4);
    expectRefusal("no reduce function", run);
    options.setReduceFunction(&gloo::sum<uint32_t>);
    options.setInput(data + 4, 3);
    expectRefusal("the input has 3 elements, but must have 4", run);
    options.setInput(data + 1, 4);
    expectRefusal("overlap", run);
    options.setInputs<uint32_t>({data + 8, data + 1}, 4);
    expectRefusal("input 1 and output 0 overlap", run);
    options.setInput(data + 8, 4);
    options.setOutputs<uint32_t>({data, data + 11}, 4);
    expectRefusal("input 0 and output 1 overlap", run);
    options.setOutputs<uint32_t>({data, data + 3}, 4);
    expectRefusal("output 0 and output 1 overlap", run);
    options.setInputs<uint32_t>({data + 4, data + 8}, 4);
    options.setOutputs<uint32_t>({data, nullptr}, 4);
    expectRefusal("buffer 1 is null", run);
    options.setOutput<uint32_t>(context->createUnboundBuffer(data, 6));
    expectRefusal("whole elements", run);
  });
}

TEST(Options, RefuseBadRootedCalls) {
  afterMistakes([](const Context& context, uint32_t* data) {
    gloo::BroadcastOptions broadcast(context);
    broadcast.setOutput(data, 4);
    expectRefusal("root is -1, but must be from 0 to 1", [&] { gloo::broadcast(broadcast); });
    broadcast.setRoot(0);
    broadcast.setInput(data + 4, 4);
    expectRefusal("only the root", [&] { gloo::broadcast(broadcast); });

    gloo::GatherOptions gather(context);
    gather.setRoot(1);
    expectRefusal("no input", [&] { gloo::gather(gather); });
    gather.setInput(data, 4);
    gather.setOutput(data + 4, 7);
    expectRefusal("the output has 7 elements, but must have 8", [&] { gloo::gather(gather); });

    gloo::ScatterOptions scatter(context);
    scatter.setRoot(1);
    scatter.setOutput(data, 4);
    scatter.setInputs<uint32_t>({data + 4}, 4);
    expectRefusal("one for each of 2 ranks", [&] { gloo::scatter(scatter); });
    scatter.setInputs<uint32_t>({data + 4, data + 8}, 3);
    expectRefusal("must have 4", [&] { gloo::scatter(scatter); });
  });
}

TEST(Options, RefuseBadCounts) {
  afterMistakes([](const Context& context, uint32_t* data) {
    gloo::AllgatherOptions allgather(context);
    allgather.setOutput(data, 7);
    expectRefusal("an equal part for each rank", [&] { gloo::allgather(allgather); });

    gloo::AllgathervOptions allgatherv(context);
    expectRefusal("3 counts", [&] { allgatherv.setOutput(data, {1, 2, 3}); });
    allgatherv.setOutput<uint32_t>(context->createUnboundBuffer(data, 8), {1, 2});
    expectRefusal("must have 3, the sum", [&] { gloo::allgatherv(allgatherv); });
    expectRefusal("different sizes", [&] { allgatherv.setInput("x", 1); });

    gloo::GathervOptions gatherv(context);
    gatherv.setRoot(0);
    gatherv.setInput(data, 1);
    expectRefusal("no output", [&] { gloo::gatherv(gatherv); });
    gatherv.setOutput<uint32_t>(nullptr, {0, 2});
    expectRefusal("must have 2, this rank's count", [&] { gloo::gatherv(gatherv); });

    gloo::AlltoallOptions alltoall(context);
    expectRefusal("must be positive", [&] { alltoall.setTimeout(gloo::kNoTimeout); });
    alltoall.setInput(data, 4);
    alltoall.setOutput(data, 4);
    expectRefusal("must be separate", [&] { gloo::alltoall(alltoall); });

    gloo::AlltoallvOptions alltoallv(context);
    expectRefusal("rank 1 is -2", [&] { alltoallv.setInput(data, {1, -2}); });
    alltoallv.setInput(data, {1, 2});
    alltoallv.setOutput(data + 4, {1, 3});
    expectRefusal("sends itself 2", [&] { gloo::alltoallv(alltoallv); });
  });
}

}  // namespace
}  // namespace regloo::test
