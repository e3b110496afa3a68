#include "tests/support/ranks.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "gloo/rendezvous/context.h"
#include "gloo/rendezvous/file_store.h"
#include "gloo/rendezvous/hash_store.h"
#include "tests/support/temp_directory.h"

namespace regloo::test {
namespace {

void runGuarded(const std::function<void(int)>& body, int rank) {
  SCOPED_TRACE("on rank " + std::to_string(rank));
  try {
    body(rank);
  } catch (const std::exception& error) {
    ADD_FAILURE() << "Unexpected exception: " << error.what();
  }
}

Context connect(gloo::rendezvous::Store& store, int rank, int size,
                std::shared_ptr<gloo::transport::Device> device) {
  auto context = std::make_shared<gloo::rendezvous::Context>(rank, size);
  context->setRunId("test");  // Spares it the wait for a second job.
  context->connectFullMesh(store, device);
  return context;
}

}  // namespace

void onThreads(int size, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; rank++) {
    threads.emplace_back([&body, rank] { runGuarded(body, rank); });
  }
}

void runThreads(int size, Wiring wiring, const RankBody& body) {
  gloo::rendezvous::HashStore store;
  const auto shared = wiring == Wiring::OneDevice ? makeDevice(wiring) : nullptr;
  onThreads(size, [&](int rank) {
    body(connect(store, rank, size, shared ? shared : makeDevice(wiring, rank + 1)));
  });
}

void WiringTest::SetUp() {
  // By default libfabric's ofi_rxm fills 100 MB for each endpoint, and these suites make hundreds.
  // The conformance suite has the defaults.
  if (GetParam() == Wiring::LibfabricTcp) {
    ::setenv("FI_OFI_RXM_BUFFER_SIZE", "2048", /*replace=*/0);
    ::setenv("FI_OFI_RXM_MSG_RX_SIZE", "128", /*replace=*/0);
  }
  REGLOO_SKIP_WITHOUT(GetParam());
}

Processes::Processes(int size, const std::function<void(int)>& body) {
  std::fflush(nullptr);
  for (int rank = 0; rank < size; rank++) {
    const pid_t child = ::fork();
    if (child < 0) {
      throw std::system_error(errno, std::generic_category(), "fork");
    }
    if (child == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      runGuarded(body, rank);
      std::fflush(nullptr);
      ::_exit(testing::Test::HasFailure() ? 1 : 0);
    }
    children_.push_back(child);
  }
}

Processes::~Processes() {
  for (int rank = 0; rank < std::ssize(children_); rank++) {
    if (children_[rank] > 0) {
      signal(rank, SIGKILL);
      wait(rank);
    }
  }
}

void Processes::signal(int rank, int number) const {
  if (children_[rank] > 0) {
    ::kill(children_[rank], number);
  }
}

void Processes::stop(int rank) const {
  signal(rank, SIGSTOP);
  siginfo_t info{};
  ::waitid(P_PID, children_[rank], &info, WSTOPPED | WEXITED | WNOWAIT);
}

int Processes::wait(int rank) {
  int status = 0;
  const pid_t child = std::exchange(children_[rank], 0);
  ::waitpid(child, &status, 0);
  removeLeftoversOf(child);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

Context connectThrough(const std::string& directory, int rank, int size, Wiring wiring) {
  gloo::rendezvous::FileStore store(directory);
  return connect(store, rank, size, makeDevice(wiring, rank + 1));
}

void runProcesses(int size, Wiring wiring, const RankBody& body) {
  const TempDirectory directory;
  Processes ranks(size,
                  [&](int rank) { body(connectThrough(directory.path(), rank, size, wiring)); });
  for (int rank = 0; rank < size; rank++) {
    EXPECT_EQ(ranks.wait(rank), 0) << "rank " << rank;
  }
}

}  // namespace regloo::test
