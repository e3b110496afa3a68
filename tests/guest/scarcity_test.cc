// The library in a process that is short of threads or memory.

#include <pthread.h>

#include "tests/guest/scene.h"
#include "tests/support/allocations.h"
#include "tests/support/sanitizer.h"
#include "tests/support/shared_counter.h"

namespace regloo::test {
namespace {

/// Sets the stack size of new threads. None can be started with too much.
void setStackBytes(size_t bytes) {
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, bytes);
  ASSERT_EQ(::pthread_setattr_default_np(&attributes), 0);
  ::pthread_attr_destroy(&attributes);
}

TEST(Threads, OneThatCannotStartIsAnErrorThatHarmsNothing) {
  REGLOO_SKIP_IF_SANITIZED("the sanitizers do not survive a failure of pthread_create");
  runProcesses(2, Wiring::Shm, [](const Context& context) {
    const auto descriptors = openDescriptors();
    setStackBytes(size_t{1} << 60);
    EXPECT_EQ(countOf("ulimit -u", errorOf<gloo::IoException>([] { makeDevice(Wiring::Shm); })), 1);
    EXPECT_LE(openDescriptors(), descriptors);

    std::array<int, 2> values{0, 7};
    const gloo::Work work = context->recvAsync(values.data(), 1, 1 - context->rank);
    std::atomic<int> callbacks = 0;
    const auto attach = [&] { work.then([&](const std::exception_ptr&) { callbacks++; }); };
    EXPECT_EQ(countOf("ulimit -u", errorOf<gloo::IoException>(attach)), 1);

    setStackBytes(size_t{1} << 20);
    attach();
    context->barrier();
    context->send(&values[1], 1, 1 - context->rank);
    eventually("the callback runs", [&] { return callbacks == 1; });
    EXPECT_EQ(values[0], 7);
  });
}

using Memory = WiringTest;

// Each trial lets the helper thread get further, until it needs no more than it was granted.
TEST_P(Memory, RunningOutOnTheHelperThreadFailsTheCallAndNothingElse) {
  REGLOO_SKIP_IF_SANITIZED("the sanitizer replaces operator new, so nothing can be refused");
  constexpr size_t kCount = 200000;
  for (const size_t refused : {size_t{1}, SIZE_MAX}) {
    for (size_t granted = 0;; granted += 1 + granted / 4) {
      SCOPED_TRACE(testing::Message() << granted << " granted, " << refused << " refused");
      const SharedCounter started;
      const SharedCounter refusals;
      runProcesses(2, GetParam(), [&](const Context& context) {
        ::close(STDERR_FILENO);
        std::vector<uint32_t> data = termsOf(context->rank, kCount);
        std::atomic<bool> calledBack = false;
        if (context->rank == 1) {
          started.await(1);
        }
        const gloo::Work work = context->start(sumOf(data, gloo::AlgorithmKind::Ring));
        work.then([&](const std::exception_ptr&) { calledBack = true; });
        if (context->rank == 0) {
          refuseAllocationsElsewhere(granted, refused);
          started.add();
        }
        eventually("the call ends", [&] { return calledBack.load(); });
        refusals.add(refusedAllocationCount());
        try {
          work.wait();
          EXPECT_TRUE(data == totalsOf(2, kCount));
        } catch (const std::exception& error) {
          EXPECT_EQ(countOf("Timed out", error.what()), 0) << error.what();
          EXPECT_ANY_THROW(context->barrier());
        }
      });
      if (refusals.value() == 0 || HasFailure()) {
        EXPECT_GT(granted, 0);
        break;
      }
    }
  }
}

REGLOO_ON_WIRINGS(Memory, Wiring::Shm, Wiring::Tcp);

}  // namespace
}  // namespace regloo::test
