#include <gmock/gmock.h>

#include <latch>
#include <numeric>

#include "gloo/allgather_ring.h"
#include "gloo/allreduce.h"
#include "gloo/allreduce_bcube.h"
#include "gloo/allreduce_halving_doubling.h"
#include "gloo/allreduce_local.h"
#include "gloo/allreduce_ring.h"
#include "gloo/allreduce_ring_chunked.h"
#include "gloo/barrier_all_to_all.h"
#include "gloo/barrier_all_to_one.h"
#include "gloo/broadcast_one_to_all.h"
#include "gloo/pairwise_exchange.h"
#include "gloo/reduce_scatter.h"
#include "tests/api/values.h"
#include "tests/support/ranks.h"

namespace regloo::test {
namespace {

using testing::Each;
using testing::HasSubstr;
using Function = gloo::ReductionFunction<uint32_t>;

void add(uint32_t* x, const uint32_t* y, size_t n) {
  std::transform(x, x + n, y, x, std::plus());
}
const Function kOwnSum(gloo::CUSTOM, add);

template <template <typename> class Allreduce>
void checkAllreduceClass(const Context& context, int count, int buffers, int ranks) {
  for (const Function* function : {Function::sum, &kOwnSum}) {
    LocalValues local(ranks > 1 ? context->rank : 0, count, buffers);
    Allreduce<uint32_t>(context, local.pointers, count, function).run();
    EXPECT_THAT(local.buffers, Each(sumOf(ranks, count, buffers)));
  }
}

void checkReduceScatterClass(const Context& context, int count, int buffers) {
  // Shares shrink, to zero if there are few elements.
  std::vector<int> shares(context->size);
  int rest = count;
  for (int& share : shares) {
    share = &share == &shares.back() ? rest : (rest + 2) / 3;
    rest -= share;
  }
  LocalValues local(context->rank, count, buffers);
  gloo::ReduceScatterHalvingDoubling<uint32_t>(context, local.pointers, count, shares).run();
  const Values sum = sumOf(context->size, count, buffers);
  const auto own = sum.begin() + std::reduce(shares.begin(), shares.begin() + context->rank);
  for (const Values& buffer : local.buffers) {
    EXPECT_TRUE(std::equal(own, own + shares[context->rank], buffer.begin()));
  }
}

void checkAllgatherClass(const Context& context, int count, int buffers) {
  const LocalValues local(context->rank, count, buffers);
  Values out(count * buffers * context->size);
  gloo::AllgatherRing<uint32_t>(context, {local.pointers.begin(), local.pointers.end()}, out.data(),
                                count)
      .run();
  EXPECT_EQ(out, joined(context->size * buffers,
                        [&](int part) { return valuesOf(part / buffers, count, part % buffers); }));
}

void checkBroadcastClass(const Context& context, int count, int buffers) {
  const int root = count % context->size;
  LocalValues local(context->rank, count, buffers);
  gloo::BroadcastOneToAll<uint32_t>(context, local.pointers, count, root, buffers / 2).run();
  EXPECT_THAT(local.buffers, Each(valuesOf(root, count, buffers / 2)));
}

using Classes = WiringTest;

TEST_P(Classes, MatchSerialReferences) {
  for (const int size : sweep(GetParam(), {1, 2, 3, 6}, {3})) {
    runThreads(size, GetParam(), [&](const Context& context) {
      for (const int count : {0, 1, size - 1, size + 1, 9001}) {
        for (const int buffers : {1, 3}) {
          SCOPED_TRACE(gloo::MakeString(buffers, " x ", count, " elements on ", size, " ranks"));
          checkAllreduceClass<gloo::AllreduceRing>(context, count, buffers, size);
          checkAllreduceClass<gloo::AllreduceRingChunked>(context, count, buffers, size);
          checkAllreduceClass<gloo::AllreduceHalvingDoubling>(context, count, buffers, size);
          checkAllreduceClass<gloo::AllreduceBcube>(context, count, buffers, size);
          if (context->rank == 0) {
            checkAllreduceClass<gloo::AllreduceLocal>(context, count, buffers, 1);
          }
          checkReduceScatterClass(context, count, buffers);
          checkAllgatherClass(context, count, buffers);
          checkBroadcastClass(context, count, buffers);
        }
      }
    });
  }
}

TEST_P(Classes, BarriersHoldEveryRankUntilAllHaveArrived) {
  constexpr int kSize = 5;
  std::atomic<int> arrivals = 0;
  runThreads(kSize, GetParam(), [&](const Context& context) {
    gloo::BarrierAllToAll toAll(context);
    gloo::BarrierAllToOne toOne(context, 3);
    for (int round = 1; round <= repeats(GetParam(), 40); round++) {
      arrivals++;
      round % 2 == 0 ? toAll.run() : toOne.run();
      EXPECT_GE(arrivals, round * kSize);
    }
  });
}

TEST_P(Classes, PairwiseExchangeKeepsPartnersInStep) {
  std::array<std::atomic<int>, 6> rounds{};
  runThreads(6, GetParam(), [&](const Context& context) {
    gloo::PairwiseExchange exchange(context, 5000, 2);
    for (int round = 1; round <= repeats(GetParam(), 50); round++) {
      rounds[context->rank] = round;
      exchange.run();
      for (const int partner : {context->rank ^ 1, context->rank ^ 2}) {
        EXPECT_TRUE(partner >= context->size || rounds[partner] >= round);
      }
    }
  });
}

TEST_P(Classes, NeverMatchOtherCallsWithTheSameTag) {
  runThreads(2, GetParam(), [](const Context& context) {
    std::array<Values, 3> data;
    data.fill(valuesOf(context->rank, 10));
    gloo::AllreduceRing<uint32_t> instance(context, {data[0].data()}, 10);
    gloo::AllreduceOptions options(context);
    options.setOutput(data[1].data(), 9);
    options.setReduceFunction(&gloo::sum<uint32_t>);
    onThreads(3, [&](int thread) {
      switch ((thread + context->rank) % 3) {
        case 0: return instance.run();
        case 1: return gloo::allreduce(options);
        default: return context->allreduce(data[2].data(), 8);
      }
    });
    for (size_t call = 0; call < data.size(); call++) {
      data[call].resize(10 - call);
      EXPECT_EQ(data[call], sumOf(2, 10 - call));
    }
  });
}

REGLOO_ON_EVERY_WIRING(Classes, REGLOO_FABRICS);

TEST(Bcube, IsRightForAnySizeAndBase) {
  for (int size = 1; size <= 17; size++) {
    runThreads(size, Wiring::OneDevice, [](const Context& context) {
      for (context->base = 2; context->base <= 4; context->base++) {
        checkAllreduceClass<gloo::AllreduceBcube>(context, 101, 1, context->size);
      }
    });
  }
}

TEST(ReductionFunction, BuiltInOnesHaveTheirOperators) {
  runThreads(2, Wiring::Shm, [](const Context& context) {
    for (const auto& [function, type, result] : {std::tuple{Function::sum, gloo::SUM, 8U},
                                                 {Function::product, gloo::PRODUCT, 15U},
                                                 {Function::min, gloo::MIN, 3U},
                                                 {Function::max, gloo::MAX, 5U}}) {
      uint32_t value = context->rank == 0 ? 3 : 5;
      const uint32_t other = 8 - value;
      uint32_t local = value;
      function->call(&local, &other, 1);
      gloo::AllreduceRing<uint32_t>(context, {&value}, 1, function).run();
      EXPECT_EQ(std::tuple(function->type(), local, value), std::tuple(type, result, result));
    }
  });
}

TEST(ReductionFunction, BuiltInOnesAreComparedBetweenRanks) {
  runThreads(2, Wiring::Shm, [](const Context& context) {
    Values data(100);
    gloo::AllreduceRing<uint32_t> instance(context, {data.data()}, 100,
                                           context->rank == 0 ? Function::sum : Function::max);
    EXPECT_THAT(errorOf<gloo::Exception>([&] { instance.run(); }), HasSubstr("disagree"));
  });
}

TEST(Instances, UseTheContextsTimeoutAtEachRun) {
  std::latch timedOut(2);
  runThreads(2, Wiring::Shm, [&](const Context& context) {
    uint32_t value = 0;
    gloo::BroadcastOneToAll<uint32_t> broadcast(context, {&value}, 1);
    broadcast.run();
    if (context->rank == 0) {
      context->setTimeout(std::chrono::milliseconds(10));
      EXPECT_THAT(errorOf<gloo::IoException>([&] { broadcast.run(); }), HasSubstr("Timed out"));
    }
    timedOut.arrive_and_wait();
  });
}

template <typename Class, typename... Arguments>
void expectRefusal(const char* text, const Arguments&... arguments) {
  EXPECT_THAT(errorOf<gloo::EnforceNotMet>([&] { Class refused(arguments...); }), HasSubstr(text));
}

TEST(Instances, RefuseBadArgumentsWithoutFallingOutOfStep) {
  runThreads(2, Wiring::Shm, [](const Context& context) {
    using Pointers = std::vector<uint32_t*>;
    using Ring = gloo::AllreduceRing<uint32_t>;
    using ReduceScatter = gloo::ReduceScatterHalvingDoubling<uint32_t>;
    using Broadcast = gloo::BroadcastOneToAll<uint32_t>;
    Values data(4);
    const Pointers one{data.data()};
    if (context->rank == 1) {
      expectRefusal<Ring>("context is null", nullptr, one, 4);
      expectRefusal<Ring>("no buffers", context, Pointers(), 4);
      expectRefusal<Ring>("buffer 0 is null", context, Pointers(1), 4);
      expectRefusal<Ring>("negative", context, one, -4);
      expectRefusal<Ring>("function is null", context, one, 4, nullptr);
      expectRefusal<ReduceScatter>("recvElems is {1, 2}", context, one, 4, std::vector{1, 2});
      expectRefusal<ReduceScatter>("must split 4", context, one, 4, std::vector{5, -1});
      expectRefusal<ReduceScatter>("among 2 ranks", context, one, 4, std::vector<int>());
      expectRefusal<Broadcast>("rootRank is 2, but must be from 0 to 1", context, one, 4, 2);
      expectRefusal<Broadcast>("rootPointerRank is 1", context, one, 4, 0, 1);
      expectRefusal<gloo::AllgatherRing<uint32_t>>(
          "output is null", context, std::vector<const uint32_t*>{data.data()}, nullptr, 4);
      expectRefusal<gloo::BarrierAllToOne>("rootRank is -1", context, -1);
      expectRefusal<gloo::PairwiseExchange>("numDestinations is 2", context, 8, 2);
      context->base = 1;
      expectRefusal<gloo::AllreduceBcube<uint32_t>>("base is 1", context, one, 4);
    }
    checkAllreduceClass<gloo::AllreduceRing>(context, 4, 1, 2);
  });
}

TEST(Instances, RefuseOverlappingBuffersBeforeWriting) {
  runThreads(1, Wiring::Shm, [](const Context& context) {
    Values data = valuesOf(0, 5);
    const std::vector<uint32_t*> shifted{data.data(), data.data() + 1};
    gloo::AllreduceRing<uint32_t> ring(context, shifted, 4);
    gloo::ReduceScatterHalvingDoubling<uint32_t> reduceScatter(context, shifted, 4, {4});
    for (gloo::Algorithm* algorithm : std::array<gloo::Algorithm*, 2>{&ring, &reduceScatter}) {
      EXPECT_THAT(errorOf<gloo::EnforceNotMet>([&] { algorithm->run(); }),
                  testing::HasSubstr("overlap"));
    }
    EXPECT_EQ(data, valuesOf(0, 5));
  });
}

/// A user's own algorithm, over pairs and buffers.
class PassRight : public gloo::Algorithm {
 public:
  using Algorithm::Algorithm;

  void run() override {
    const int slot = context_->nextSlot();
    const auto in = getLeftPair()->createRecvBuffer(slot, &received, sizeof(int));
    const auto out = getRightPair()->createSendBuffer(slot, &contextRank_, sizeof(int));
    out->send();
    in->waitRecv();
    out->waitSend();
  }

  int received = -1;
};

TEST(Algorithm, SubclassesReachTheirNeighbours) {
  runThreads(3, Wiring::Tcp, [](const Context& context) {
    PassRight pass(context);
    pass.run();
    EXPECT_EQ(pass.received, (context->rank + 2) % 3);
  });
}

}  // namespace
}  // namespace regloo::test
