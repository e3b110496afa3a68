#include <gmock/gmock.h>

#include <cmath>
#include <random>
#include <span>
#include <thread>

#include "gloo/short_names.h"
#include "tests/support/ranks.h"
#include "tests/support/sanitizer.h"

namespace regloo::test {
namespace {

using gloo::AlgorithmKind;

uint32_t valueAt(int rank, size_t index) {
  return static_cast<uint32_t>(index * 2654435761U) ^ (0x9e3779b9U * (rank + 1));
}

template <typename T>
gloo::Call allreduceCall(const T* in, T* out, size_t count, AlgorithmKind algorithm) {
  gloo::Call call;
  call.collective = gloo::CollectiveKind::Allreduce;
  call.setElementType<T>();
  call.input = in;
  call.output = out;
  call.count = count;
  call.algorithm = algorithm;
  return call;
}

std::vector<AlgorithmKind> everyAlgorithm() {
  auto algorithms = gloo::algorithmsFor(gloo::CollectiveKind::Allreduce);
  algorithms.push_back(AlgorithmKind::Auto);
  return algorithms;
}

/// One rank's buffers. Filling them takes far longer than a call, so each serves many.
class SumTrial {
 public:
  SumTrial(const Context& context, size_t count)
      : context_(context), input_(count), expected_(count), unwritten_(count, 7) {
    for (size_t index = 0; index < count; index++) {
      input_[index] = valueAt(context->rank, index);
      for (int rank = 0; rank < context->size; rank++) {
        expected_[index] += valueAt(rank, index);
      }
    }
  }

  void check(AlgorithmKind algorithm, bool inPlace) const {
    std::vector<uint32_t> in = input_;
    std::vector<uint32_t> separate = unwritten_;
    std::vector<uint32_t>& out = inPlace ? in : separate;
    context_->run(allreduceCall(in.data(), out.data(), in.size(), algorithm));
    EXPECT_TRUE(out == expected_) << toString(algorithm) << " of " << in.size() << " on "
                                  << context_->size << (inPlace ? " ranks, in place" : " ranks");
    EXPECT_TRUE(inPlace || in == input_);
  }

 private:
  Context context_;
  std::vector<uint32_t> input_;
  std::vector<uint32_t> expected_;
  std::vector<uint32_t> unwritten_;
};

void checkEveryAlgorithm(const Context& context, std::initializer_list<size_t> counts) {
  std::vector<SumTrial> sums;
  for (const size_t count : counts) {
    sums.emplace_back(context, count);
  }
  for (const AlgorithmKind algorithm : everyAlgorithm()) {
    for (const SumTrial& sum : sums) {
      // Whether a call is in place is each rank's own business.
      sum.check(algorithm, context->rank % 2 == 0);
      sum.check(algorithm, context->rank % 2 == 1);
    }
  }
}

using Allreduce = WiringTest;

TEST_P(Allreduce, EveryAlgorithmAtAwkwardSizes) {
  for (const size_t size : sweep(GetParam(), {1, 2, 3, 4, 5, 7, 8, 13}, {3})) {
    runThreads(static_cast<int>(size), GetParam(), [&](const Context& context) {
      checkEveryAlgorithm(context, {0, 1, size - 1, size + 1, 277, 5001});
    });
  }
}

TEST_P(Allreduce, MessagesLargerThanCreditAndWindows) {
  const size_t count = isSlow(GetParam()) ? 200003 : kSanitized ? 600007 : 1500007;
  for (const int size : sweep(GetParam(), {2, 3}, {2})) {
    runThreads(size, GetParam(),
               [&](const Context& context) { checkEveryAlgorithm(context, {count}); });
  }
}

// Repeats take the express path. A late rank and a stray message make it hand over midway.
TEST_P(Allreduce, RepeatedSmallCallsWithInterruptions) {
  for (const int size : sweep(GetParam(), {2, 4, 5}, {2})) {
    runThreads(size, GetParam(), [&](const Context& context) {
      const int next = (context->rank + 1) % size;
      const int previous = (context->rank + size - 1) % size;
      const SumTrial tiny(context, 2);
      const SumTrial small(context, 700);
      for (const AlgorithmKind algorithm : everyAlgorithm()) {
        for (int repeat = 0; repeat < 40; repeat++) {
          const gloo::Work stray =
              repeat % 7 == 3 ? context->sendAsync(&repeat, 1, next) : gloo::Work();
          if (repeat % 13 == context->rank) {
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
          }
          (repeat < 20 ? tiny : small).check(algorithm, repeat % 2 == 0);
          if (int heard = -1; repeat % 7 == 3) {
            context->recv(&heard, 1, previous);
            EXPECT_EQ(heard, repeat);
          }
          stray.wait();
        }
      }
    });
  }
}

TEST_P(Allreduce, EveryRankGetsTheSameBits) {
  constexpr size_t kCount = 3001;
  runThreads(6, GetParam(), [](const Context& context) {
    std::minstd_rand random(context->rank + 1);
    std::vector<float> in(kCount);
    for (float& value : in) {
      value =
          std::ldexp(std::normal_distribution<float>()(random), static_cast<int>(random() % 40));
    }
    in[0] = context->rank % 2 == 0 ? 0.0F : -0.0F;
    in[1] = context->rank == 3 ? NAN : 1;
    for (const AlgorithmKind algorithm : everyAlgorithm()) {
      for (const gloo::Op op : {gloo::Op::Sum, gloo::Op::Min}) {
        std::vector<float> all(kCount * context->size);
        float* const own = &all[kCount * context->rank];
        gloo::Call call = allreduceCall(in.data(), own, kCount, algorithm);
        call.op = op;
        context->run(call);
        context->allgather(own, all.data(), kCount);
        EXPECT_TRUE(std::ranges::equal(std::as_bytes(std::span(own, kCount)),
                                       std::as_bytes(std::span(all).first(kCount))))
            << toString(algorithm) << " " << toString(op);
      }
    }
  });
}

template <typename Element>
void checkCustomFunction(const Context& context, size_t count) {
  const gloo::ReduceFunction add = [](void* out, const void* a, const void* b, size_t elements) {
    for (const void* pointer : {static_cast<const void*>(out), a, b}) {
      ASSERT_EQ(reinterpret_cast<uintptr_t>(pointer) % alignof(Element), 0);
    }
    for (size_t i = 0; i < elements; i++) {
      const Element& left = static_cast<const Element*>(a)[i];
      const Element& right = static_cast<const Element*>(b)[i];
      std::transform(left.words.begin(), left.words.end(), right.words.begin(),
                     static_cast<Element*>(out)[i].words.begin(), std::plus());
    }
  };
  for (const AlgorithmKind algorithm : everyAlgorithm()) {
    std::vector<Element> data(count);
    for (size_t i = 0; i < count; i++) {
      data[i].words.fill(i + context->rank);
    }
    gloo::Call call = allreduceCall(data.data(), data.data(), count, algorithm);
    call.op = gloo::Op::Custom;
    call.function = &add;
    context->run(call);
    for (size_t i = 0; i < count; i++) {
      ASSERT_EQ(std::ranges::count(data[i].words, 3 * i + 3), std::ssize(data[i].words));
    }
  }
}

template <size_t kWords, size_t kAlignment>
struct alignas(kAlignment) Words {
  std::array<uint32_t, kWords> words;
};

TEST_P(Allreduce, CustomFunctionsGetWholeAlignedElements) {
  runThreads(3, GetParam(), [](const Context& context) {
    checkCustomFunction<Words<3, 4>>(context, 20001);
    checkCustomFunction<Words<16, 64>>(context, 3001);
    checkCustomFunction<Words<70001, 4>>(context, 2);  // Each is larger than any frame.
  });
}

REGLOO_ON_EVERY_WIRING(Allreduce, REGLOO_FABRICS);

using AllreduceAcrossProcesses = WiringTest;

TEST_P(AllreduceAcrossProcesses, EveryAlgorithm) {
  for (const int size : {2, 5}) {
    runProcesses(size, GetParam(), [](const Context& context) {
      checkEveryAlgorithm(context, {0, 3, 400009});
    });
  }
}

TEST_P(AllreduceAcrossProcesses, OutputsThatBypassTheCache) {
  runProcesses(2, GetParam(), [](const Context& context) {
    SumTrial(context, 2200003).check(AlgorithmKind::Auto, context->rank == 0);
  });
}

REGLOO_ON_WIRINGS(AllreduceAcrossProcesses, Wiring::Shm, Wiring::Tcp);

}  // namespace
}  // namespace regloo::test
