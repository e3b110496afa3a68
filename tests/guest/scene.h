#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "tests/engine/sums.h"
#include "tests/support/temp_directory.h"

namespace regloo::test {

using Environment = std::map<std::string, std::string>;

/// Sets up a forked rank for `gloo::connect()`.
inline void enterRank(const TempDirectory& store, int rank, int size,
                      Environment environment = {}) {
  environment.insert({{"RANK", std::to_string(rank)},
                      {"WORLD_SIZE", std::to_string(size)},
                      {"REGLOO_IFNAME", "lo"},
                      {"REGLOO_STORE", "file://" + store.path().string()}});
  for (const auto& [name, value] : environment) {
    ::setenv(name.c_str(), value.c_str(), 1);
  }
}

/// Runs `body(rank)` in a process for each rank, and expects all to succeed.
inline void onProcesses(int size, const std::function<void(int)>& body) {
  Processes ranks(size, body);
  for (int rank = 0; rank < size; rank++) {
    EXPECT_EQ(ranks.wait(rank), 0) << "rank " << rank;
  }
}

inline std::string contentsOf(const std::filesystem::path& file) {
  return (std::ostringstream() << std::ifstream(file).rdbuf()).str();
}

/// Plays a scene of program.cc, and returns what its ranks wrote to the standard error.
inline std::string play(const char* scene, int size, Environment environment = {}) {
  const TempDirectory store;
  const TempDirectory output;
  const std::filesystem::path log = output.path() / "log";
  environment["SCENE"] = scene;
  onProcesses(size, [&](int rank) {
    enterRank(store, rank, size, environment);
    ::dup2(::open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600), STDERR_FILENO);
    ::execl(GUEST_PROGRAM, GUEST_PROGRAM, nullptr);
    ADD_FAILURE() << "Cannot run " << GUEST_PROGRAM;
  });
  return contentsOf(log);
}

inline ptrdiff_t entriesIn(const char* directory) {
  return std::distance(std::filesystem::directory_iterator(directory), {});
}

inline ptrdiff_t openDescriptors() {
  return entriesIn("/proc/self/fd") - 1;  // Less the one that lists them.
}

inline size_t countOf(const std::string& part, const std::string& text) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) {
    count++;
  }
  return count;
}

}  // namespace regloo::test
