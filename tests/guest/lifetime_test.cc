// The library in a process that starts, forks, is interrupted and ends in every way.

#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "gloo/common/logging.h"
#include "gloo/connect.h"
#include "tests/guest/scene.h"
#include "tests/support/sanitizer.h"
#include "tests/support/shared_counter.h"

namespace regloo::test {
namespace {

constexpr size_t kLargeCount = size_t{1} << 20;
constexpr const char* kForkWithThreads = "the sanitizers do not support fork beside other threads";

size_t sharedMappings() {
  return countOf("memfd:regloo", contentsOf("/proc/self/maps"));
}

int statusOf(pid_t child) {
  int status = -1;
  ::waitpid(child, &status, 0);
  return status;
}

/// Has a callback run on the library's thread: the receive cannot finish before it is attached.
void runCallback(const Context& context, const std::function<void()>& callback) {
  const int other = context->rank ^ 1;
  std::array<char, 2> bytes{};
  const auto started = std::make_shared<std::atomic<bool>>();
  context->recvAsync(bytes.data(), 1, other).then([=](const std::exception_ptr&) {
    *started = true;
    callback();
  });
  context->barrier();
  context->send(&bytes[1], 1, other);
  eventually("the callback starts", [&] { return started->load(); });
}

TEST(Lifetime, StaticConstructorsAndDestructorsMayUseTheLibrary) {
  EXPECT_EQ(play("statics", 2), "");
}

TEST(Lifetime, AProcessMayEndWithWorkInFlight) {
  for (const char* scene : {"return", "global", "exit", "exit from a callback"}) {
    for (const char* transport : {"shm", "tcp"}) {
      SCOPED_TRACE(std::string(scene) + " on " + transport);
      EXPECT_EQ(play(scene, 2, {{"REGLOO_TRANSPORT", transport}}), "");
    }
  }
}

TEST(Lifetime, APluginMayBeUnloadedAndLoadedAgain) {
  const TempDirectory store;
  onProcesses(2, [&](int rank) {
    enterRank(store, rank, 2);
    const auto descriptors = openDescriptors();
    for (const bool leak : {false, false, true}) {
      EXPECT_EQ(openDescriptors(), descriptors);
      void* const plugin = ::dlopen(GUEST_PLUGIN, RTLD_NOW | RTLD_LOCAL);
      ASSERT_NE(plugin, nullptr) << ::dlerror();
      EXPECT_EQ(reinterpret_cast<int (*)(bool)>(::dlsym(plugin, "countRanks"))(leak), 2);
      ::dlclose(plugin);
    }
    // The leaked context's thread still runs the library's code, if that is a shared library.
    const std::string maps = contentsOf("/proc/self/maps");
    EXPECT_GT(countOf("libregloo", maps) + countOf("guest_plugin", maps), 0);
  });
}

TEST(Signals, LoggingToABrokenPipeRaisesNone) {
  onProcesses(1, [](int) {
    std::signal(SIGPIPE, SIG_DFL);
    std::array<int, 2> pipe{};
    ASSERT_EQ(::pipe(pipe.data()), 0);
    ::dup2(pipe[1], STDERR_FILENO);
    ::close(pipe[0]);
    GLOO_ERROR("Nobody reads this.");
  });
}

using Guest = WiringTest;

TEST_P(Guest, LeavesClosedStandardStreamsClosed) {
  const TempDirectory store;
  onProcesses(2, [&](int rank) {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
      ::close(stream);
    }
    const Context context = connectThrough(store.path(), rank, 2, GetParam());
    expectSumWorks(context);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
      EXPECT_EQ(::write(stream, "noise", 5), -1);
      EXPECT_EQ(errno, EBADF);
    }
    expectSumWorks(context);
  });
}

std::atomic<int> alarms = 0;

TEST_P(Guest, WorksThroughAStormOfSignals) {
  const TempDirectory store;
  onProcesses(3, [&](int rank) {
    struct sigaction action {};  // Without SA_RESTART.
    action.sa_handler = [](int) { alarms++; };
    ::sigaction(SIGALRM, &action, nullptr);
    const itimerval storm{{0, 200}, {0, 200}};
    ::setitimer(ITIMER_REAL, &storm, nullptr);

    const Context context = connectThrough(store.path(), rank, 3, GetParam());
    for (int round = 0; round < 3; round++) {
      // One rank is late, so that the others are interrupted in their sleep.
      const int enough = alarms + (round == rank ? 100 : 0);
      eventually("signals arrive", [&] { return alarms >= enough; });
      expectSumWorks(context, 1);
      expectSumWorks(context->split(0, 0), kLargeCount / 4);
    }
  });
}

/// The lines of a thread's status that tell which signals it blocks, ignores and catches.
std::string signalState() {
  const std::string status = contentsOf("/proc/thread-self/status");
  return status.substr(status.find("SigBlk"), status.find("CapInh") - status.find("SigBlk"));
}

TEST_P(Guest, LeavesSignalsToTheApplication) {
  const TempDirectory store;
  onProcesses(2, [&](int rank) {
    std::thread([] {}).join();  // The C library installs handlers of its own for the first thread.
    const std::string before = signalState();
    const Context context = connectThrough(store.path(), rank, 2, GetParam());
    runCallback(context, [] {});
    EXPECT_EQ(signalState(), before);

    // This would end the process if any of the library's threads took it.
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    ::kill(::getpid(), SIGUSR1);
    expectSumWorks(context);
    int received = 0;
    EXPECT_EQ(::sigwait(&signals, &received), 0);
  });
}

TEST_P(Guest, ChildrenForkedInMidTransferInheritNothingAndHarmNothing) {
  REGLOO_SKIP_IF_SANITIZED(kForkWithThreads);
  const TempDirectory store;
  onProcesses(2, [&](int rank) {
    const std::string descriptorsBefore = std::to_string(openDescriptors());
    Context context = connectThrough(store.path(), rank, 2, GetParam());
    for (int round = 0; round < 6; round++) {
      std::vector<uint32_t> data = termsOf(rank, kLargeCount);
      gloo::Work work = context->start(sumOf(data));
      const pid_t child = ::fork();
      if (child == 0 && round % 2 == 0) {
        const bool clean = sharedMappings() == 0;
        work = {};
        context.reset();
        std::exit(clean ? 0 : 1);
      }
      if (child == 0) {
        ::execlp("sh", "sh", "-c", R"(set -- "$1" /proc/self/fd/*; test $(($# - 2)) -le "$1")",
                 "sh", descriptorsBefore.c_str(), nullptr);
        ::_exit(1);
      }
      EXPECT_EQ(statusOf(child), 0) << "round " << round;
      work.wait();
      EXPECT_TRUE(data == totalsOf(2, kLargeCount));
    }
  });
}

TEST_P(Guest, AChildThatLingersDoesNotHideADeathInMidTransfer) {
  REGLOO_SKIP_IF_SANITIZED(kForkWithThreads);
  const TempDirectory store;
  const SharedCounter noticed;
  Processes ranks(2, [&](int rank) {
    const Context context = connectThrough(store.path(), rank, 2, GetParam());
    std::vector<uint32_t> data(kLargeCount);
    const gloo::Work work = context->start(sumOf(data));
    if (rank == 1) {
      // With no descriptor to spare, the child has the hardest time letting go.
      const rlimit few{64, 64};
      ::setrlimit(RLIMIT_NOFILE, &few);
      while (::dup(STDERR_FILENO) >= 0) {
      }
      if (::fork() == 0) {
        noticed.await(1);
        ::_exit(0);
      }
      ::raise(SIGKILL);
    }
    context->setTimeout(kPatience / 2);
    const std::string error = errorOf<gloo::IoException>([&] {
      work.wait();
      context->barrier();
    });
    noticed.add();
    EXPECT_GT(countOf("rank 1", error), 0) << error;
    EXPECT_EQ(countOf("Timed out", error), 0) << error;
  });
  EXPECT_EQ(ranks.wait(0), 0);
}

TEST_P(Guest, ADaemonMayReuseTheNumbersOfItsParentsDescriptors) {
  REGLOO_SKIP_IF_SANITIZED(kForkWithThreads);
  runProcesses(1, GetParam(), [](const Context&) {
    constexpr int kNumbers = 32;
    onProcesses(1, [](int) {
      const int zeros = ::open("/dev/zero", O_RDONLY);
      for (int fd = 3; fd < kNumbers; fd++) {
        ::dup2(zeros, fd);
      }
      onProcesses(1, [](int) {
        for (int fd = 3; fd < kNumbers; fd++) {
          char byte = 0;
          EXPECT_EQ(::read(fd, &byte, 1), 1) << fd;
        }
      });
    });
  });
}

TEST_P(Guest, ThousandsOfContextsLeaveNothingBehind) {
  const TempDirectory store;
  onProcesses(2, [&](int rank) {
    enterRank(store, rank, 2, {{"REGLOO_TRANSPORT", GetParam() == Wiring::Shm ? "shm" : "tcp"}});
    const auto cycle = [] {
      const Context world = gloo::connect();
      runCallback(world, [] {});
      for (int split = 0; split < 40; split++) {
        expectSumWorks(world->split(0, 0), 1);
      }
    };
    std::thread([] {}).join();  // A sanitizer starts its own thread with the first.
    const auto descriptors = openDescriptors();
    const auto threads = entriesIn("/proc/self/task");
    for (int device = 0; device < 50; device++) {
      cycle();
    }
    EXPECT_EQ(openDescriptors(), descriptors);
    EXPECT_EQ(sharedMappings(), 0);
    // A thread is still listed for a moment after it has been joined.
    eventually("the threads are gone", [&] { return entriesIn("/proc/self/task") <= threads; });
  });
}

TEST_P(Guest, WorkGoesOnWhileACallbackBlocks) {
  runProcesses(2, GetParam(), [](const Context& context) {
    const auto released = std::make_shared<std::atomic<bool>>();
    runCallback(context, [released] { released->wait(false); });
    std::vector<uint32_t> data = termsOf(context->rank, kLargeCount);
    const gloo::Work work = context->start(sumOf(data));
    eventually("the helper thread finishes the call", [&] { return work.test(); });
    EXPECT_TRUE(data == totalsOf(2, kLargeCount));
    *released = true;
    released->notify_all();
  });
}

REGLOO_ON_WIRINGS(Guest, Wiring::Shm, Wiring::Tcp);

}  // namespace
}  // namespace regloo::test
