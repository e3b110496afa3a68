#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <fstream>

#include "gloo/rendezvous/context.h"
#include "gloo/rendezvous/file_store.h"
#include "os/descriptor.h"
#include "tests/engine/sums.h"
#include "tests/support/temp_directory.h"

// For tests that make their own devices.
namespace regloo::test {

using Device = std::shared_ptr<gloo::transport::Device>;

inline Context connectOn(Device device, const TempDirectory& directory, int rank, int size) {
  gloo::rendezvous::FileStore store(directory.path());
  auto context = std::make_shared<gloo::rendezvous::Context>(rank, size);
  context->setRunId("test");
  context->connectFullMesh(store, device);
  return context;
}

/// Ranks are processes, each on the device that `prepare` gives it.
inline void runOn(int size, const std::function<Device(int)>& prepare, const RankBody& body) {
  const TempDirectory directory;
  Processes ranks(size, [&](int rank) {
    const Context context = connectOn(prepare(rank), directory, rank, size);
    body(context);
    context->barrier();
  });
  for (int rank = 0; rank < size; rank++) {
    EXPECT_EQ(ranks.wait(rank), 0) << "rank " << rank;
  }
}

inline void expectLinks(const Context& context, const std::function<bool(int)>& isShared) {
  for (int other = 0; other < context->size; other++) {
    if (other != context->rank) {
      EXPECT_EQ(context->linkTo(other), isShared(other) ? "shm" : "tcp") << "to rank " << other;
    }
  }
  expectSumWorks(context);
}

/// The lines that `action` and its children write to the standard error.
inline std::vector<std::string> noticesOf(const std::function<void()>& action) {
  // GoogleTest's own capture ignores TMPDIR.
  const TempDirectory directory;
  const auto file = directory.path() / "notices";
  const Descriptor original(::dup(STDERR_FILENO), "dup");
  ::dup2(Descriptor(::creat(file.c_str(), 0600), "creat").get(), STDERR_FILENO);
  action();
  ::dup2(original.get(), STDERR_FILENO);
  std::ifstream text(file);
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) {
    lines.push_back(line);
  }
  return lines;
}

}  // namespace regloo::test
