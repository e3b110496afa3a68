#pragma once

#include <gtest/gtest.h>
#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "gloo/context.h"
#include "tests/support/wiring.h"

// Ways to run one function on every rank of a connected group.
namespace regloo::test {

using Context = std::shared_ptr<gloo::Context>;
using RankBody = std::function<void(const Context&)>;

/// Runs `body(rank)` on a thread for each rank. An exception that escapes fails the test.
void onThreads(int size, const std::function<void(int)>& body);

/// Ranks are threads. Each context is destroyed as soon as its own body returns.
void runThreads(int size, Wiring wiring, const RankBody& body);

/// Forked ranks. A child exits with 0 unless an assertion fails or an exception escapes in it.
class Processes {
 public:
  Processes(int size, const std::function<void(int)>& body);
  Processes(const Processes&) = delete;
  Processes& operator=(const Processes&) = delete;
  /// Kills the children that were not waited for.
  ~Processes();

  void signal(int rank, int number) const;
  /// Returns once it has stopped.
  void stop(int rank) const;
  /// The exit status, or 128 and the signal.
  int wait(int rank);

 private:
  std::vector<pid_t> children_;
};

/// Connects through the files of a directory.
Context connectThrough(const std::string& directory, int rank, int size, Wiring wiring);

/// Ranks are processes, and all must succeed.
void runProcesses(int size, Wiring wiring, const RankBody& body);

/// The text of the exception of this type that `action` must throw.
template <typename Exception, typename Action>
std::string errorOf(const Action& action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  ADD_FAILURE() << "Nothing was thrown.";
  return "";
}

/// For suites that run on every wiring.
class WiringTest : public testing::TestWithParam<Wiring> {
 protected:
  void SetUp() override;
};

#define REGLOO_ON_WIRINGS(suite, ...)                             \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(__VA_ARGS__), \
                           [](const auto& test) { return toString(test.param); })
/// One wiring for each RDMA transport, and the further providers of libfabric.
#define REGLOO_FABRICS Wiring::Ibverbs, Wiring::LibfabricTcp
#define REGLOO_ALL_FABRICS REGLOO_FABRICS, Wiring::LibfabricVerbs, Wiring::LibfabricShm
/// Those that are no fabric, and any that follow.
#define REGLOO_ON_EVERY_WIRING(suite, ...)                           \
  REGLOO_ON_WIRINGS(suite, Wiring::Shm, Wiring::Tcp, Wiring::Choppy, \
                    Wiring::OneDevice __VA_OPT__(, ) __VA_ARGS__)

}  // namespace regloo::test
