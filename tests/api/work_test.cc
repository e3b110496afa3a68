#include <gmock/gmock.h>

#include <future>
#include <latch>
#include <thread>

#include "gloo/rendezvous/context.h"
#include "gloo/rendezvous/hash_store.h"
#include "gloo/short_names.h"
#include "tests/support/ranks.h"

namespace regloo::test {
namespace {

using gloo::IoException;
using testing::HasSubstr;
using Ints = std::vector<int>;

/// Lets a thread wait for a callback without calling the library.
class Signal {
 public:
  gloo::Work::Callback callback() const {
    return [promise = promise_](const std::exception_ptr& error) { promise->set_value(error); };
  }
  std::exception_ptr wait() const { return promise_->get_future().get(); }

 private:
  using Promise = std::promise<std::exception_ptr>;
  std::shared_ptr<Promise> promise_ = std::make_shared<Promise>();
};

TEST(DefaultWork, HasFinished) {
  const gloo::Work work;
  work.wait();
  EXPECT_TRUE(work.test());
  bool called = false;
  work.then([&](const std::exception_ptr& error) { called = !error; });
  EXPECT_TRUE(called);
  EXPECT_THROW(work.then(nullptr), gloo::EnforceNotMet);
}

using Work = WiringTest;

TEST_P(Work, TestAloneSeesAReceiveFinish) {
  runThreads(2, GetParam(), [](const Context& context) {
    int value = 5 * context->rank;
    if (context->rank == 1) {
      EXPECT_TRUE(context->barrierAsync().waitFor(std::chrono::milliseconds::max()));
      return context->send(&value, 1, 0);
    }
    const gloo::Work work = context->recvAsync(&value, 1, gloo::kAnySource);
    EXPECT_FALSE(work.test());
    EXPECT_FALSE(work.waitFor(std::chrono::milliseconds(0)));
    EXPECT_FALSE(work.waitFor(std::chrono::milliseconds(5)));
    EXPECT_THROW(work.sourceRank(), gloo::InvalidOperationException);
    context->barrier();
    while (!work.test()) {
      std::this_thread::yield();
    }
    EXPECT_EQ(value, 5);
    EXPECT_EQ(work.sourceRank(), 1);
    EXPECT_EQ(work.receivedBytes(), sizeof value);

    std::thread::id ranOn;
    work.then([&](const std::exception_ptr&) { ranOn = std::this_thread::get_id(); });
    EXPECT_EQ(ranOn, std::this_thread::get_id());
  });
}

TEST_P(Work, ProgressesWhileNoRankCallsTheLibrary) {
  const size_t count = isSlow(GetParam()) ? 50000 : 2000000;
  runThreads(3, GetParam(), [&](const Context& context) {
    Ints data(count, context->rank);
    const Signal done;
    context->allreduceAsync(data.data(), count).then(done.callback());
    EXPECT_FALSE(done.wait());
    EXPECT_TRUE(data == Ints(count, 3));
  });
}

TEST_P(Work, ManyAreInFlightAndAreAwaitedInAnyOrder) {
  constexpr int kCalls = 300;
  runThreads(3, GetParam(), [](const Context& context) {
    std::vector<Ints> data(kCalls);
    std::vector<gloo::Work> works;
    for (int call = 0; call < kCalls; call++) {
      data[call].assign(1 + call * 37 % 1000, call + context->rank);
      works.push_back(context->allreduceAsync(data[call].data(), data[call].size()));
    }
    for (int turn = 0; turn < kCalls; turn++) {
      const int call = context->rank == 0 ? turn : kCalls - 1 - turn;
      works[call].wait();
      EXPECT_TRUE(data[call] == Ints(data[call].size(), 3 * call + 3)) << call;
    }
  });
}

TEST_P(Work, SeveralThreadsWaitForOneCall) {
  runThreads(2, GetParam(), [](const Context& context) {
    for (int round = 0; round < 20; round++) {
      Ints data(20000, 1);
      const gloo::Work work = context->allreduceAsync(data.data(), data.size());
      onThreads(3, [&](int /*thread*/) {
        work.wait();
        EXPECT_EQ(data.back(), 2);
      });
    }
  });
}

TEST_P(Work, KeepsItsFunctionAndCountsAfterTheCallerDropsThem) {
  runThreads(2, GetParam(), [](const Context& context) {
    const Ints in{1, 2, 3};
    Ints out(2);
    const auto start = [&] {
      const auto add = [extra = Ints{100}](void* sum, const void* a, const void* b, size_t count) {
        for (size_t i = 0; i < count; i++) {
          static_cast<int*>(sum)[i] =
              static_cast<const int*>(a)[i] + static_cast<const int*>(b)[i] + extra[0];
        }
      };
      return context->reduceScattervAsync(in.data(), out.data(), {2, 1}, add);
    };
    int go = 0;
    if (context->rank == 1) {
      context->recv(&go, 1, 0);
    }
    const gloo::Work work = start();
    if (context->rank == 0) {
      context->send(&go, 1, 1);
    }
    work.wait();
    EXPECT_EQ(out, (context->rank == 0 ? Ints{102, 104} : Ints{106, 0}));
  });
}

void sumRepeatedly(gloo::Context& context, int& value, int times, const Signal& done) {
  const auto again = [&context, &value, times, &done](const std::exception_ptr&) {
    sumRepeatedly(context, value, times - 1, done);
  };
  context.allreduceAsync(&value, 1).then(times == 1 ? done.callback() : again);
}

TEST_P(Work, CallbacksStartFurtherCalls) {
  runThreads(2, GetParam(), [](const Context& context) {
    int value = 1;
    const Signal done;
    sumRepeatedly(*context, value, 20, done);
    EXPECT_FALSE(done.wait());
    EXPECT_EQ(value, 1 << 20);
  });
}

/// Rank 0 runs `prepare` on a receive that cannot finish until `prepare` has returned.
void onPendingReceive(const Context& context, const std::function<void(gloo::Work)>& prepare) {
  char* const nothing = nullptr;
  if (context->rank == 0) {
    prepare(context->recvAsync(nothing, 0, 1));
    context->send(nothing, 0, 1);
  } else {
    context->recv(nothing, 0, 0);
    context->send(nothing, 0, 0);
  }
}

using WorkCallbacks = WiringTest;

TEST_P(WorkCallbacks, MayBlockInTheLibrary) {
  runThreads(2, GetParam(), [](const Context& context) {
    int value = 1;
    const Signal done;
    onPendingReceive(context, [&](const gloo::Work& work) {
      work.then([&](const std::exception_ptr&) { context->allreduce(&value, 1); });
      work.then(done.callback());
    });
    if (context->rank == 0) {
      done.wait();
    } else {
      context->allreduce(&value, 1);
    }
    EXPECT_EQ(value, 2);
  });
}

TEST_P(WorkCallbacks, OneThatThrowsIsLoggedAndHarmsNothing) {
  testing::internal::CaptureStderr();
  runThreads(2, GetParam(), [](const Context& context) {
    const Signal done;
    onPendingReceive(context, [&](const gloo::Work& work) {
      work.then([](const std::exception_ptr&) { throw std::runtime_error("out of cheese"); });
      work.then(done.callback());
    });
    EXPECT_TRUE(context->rank == 1 || !done.wait());
    context->barrier();
  });
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("callback threw: out of cheese"));
}

TEST_P(WorkCallbacks, MayDropTheLastReferenceToTheContextAndDevice) {
  for (int round = 0; round < 10; round++) {
    gloo::rendezvous::HashStore store;
    std::latch handedOver(1);
    const Signal dropped;
    std::weak_ptr<gloo::transport::Device> watched;
    onThreads(2, [&](int rank) {
      auto device = makeDevice(GetParam());
      auto context = std::make_shared<gloo::rendezvous::Context>(rank, 2);
      context->connectFullMesh(store, device);
      if (rank == 1) {
        handedOver.wait();
        return context->barrier();
      }
      watched = std::exchange(device, nullptr);
      gloo::Context& borrowed = *context;
      borrowed.barrierAsync().then([context = std::move(context), report = dropped.callback()](
                                       const std::exception_ptr& error) mutable {
        context.reset();
        report(error);
      });
      handedOver.count_down();
    });
    EXPECT_FALSE(dropped.wait());
    EXPECT_TRUE(watched.expired());
  }
}

TEST(WorkTimeout, CanBeLiftedAndSetAnew) {
  using namespace std::chrono_literals;
  runThreads(2, Wiring::Shm, [](const Context& context) {
    int value = 0;
    if (context->rank == 1) {
      EXPECT_THROW(context->recv(&value, 1, 0), gloo::IoException);
      return;
    }
    context->setTimeout(400ms);
    const gloo::Work work = context->recvAsync(&value, 1, 1);
    work.setTimeout(gloo::kNoTimeout);
    EXPECT_FALSE(work.waitFor(600ms));
    work.setTimeout(20ms);
    const std::string error = errorOf<gloo::IoException>([&] { work.wait(); });
    EXPECT_NE(error.find("Timed out waiting 20ms"), std::string::npos) << error;
  });
}

REGLOO_ON_EVERY_WIRING(WorkCallbacks);

// ThreadSanitizer cannot see the reference count of an exception_ptr, so in these tests the error
// outlives the callback thread that shares it.

TEST_P(Work, FailsWhenItsContextIsDestroyedAndOutlivesIt) {
  std::exception_ptr error;
  gloo::Work work;
  const Signal done;
  runThreads(2, GetParam(), [&](const Context& world) {
    Context context = world->split(0, 0);
    if (context->rank == 0) {
      work = context->barrierAsync();
      work.then(done.callback());
      context.reset();
    }
    world->barrier();
  });
  error = done.wait();
  ASSERT_TRUE(error);
  const std::string text = errorOf<IoException>([&] { std::rethrow_exception(error); });
  EXPECT_THAT(text, HasSubstr("destroyed its context"));
  EXPECT_EQ(errorOf<IoException>([&] { work.wait(); }), text);
  EXPECT_EQ(errorOf<IoException>([&] { work.test(); }), text);
}

TEST_P(Work, TimesOutWithNobodyWaiting) {
  std::exception_ptr error;
  std::latch over(2);
  runThreads(2, GetParam(), [&](const Context& world) {
    const Context context = world->split(0, 0);
    world->barrier();
    if (context->rank == 0) {
      context->setTimeout(std::chrono::milliseconds(30));
      const Signal done;
      const gloo::Work work = context->barrierAsync();
      work.then(done.callback());
      error = done.wait();
      EXPECT_TRUE(error);
      EXPECT_THAT(errorOf<IoException>([&] { work.test(); }), HasSubstr("Timed out waiting 30ms"));
    }
    over.arrive_and_wait();
  });
}

REGLOO_ON_EVERY_WIRING(Work, REGLOO_FABRICS);

}  // namespace
}  // namespace regloo::test
