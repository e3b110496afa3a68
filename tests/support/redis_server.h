#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <string>

#include "gloo/config.h"
#include "tests/support/eventually.h"
#include "tests/support/reserved_port.h"
#include "tests/support/temp_directory.h"

namespace regloo::test {

/// A real redis-server on loopback, which keeps nothing on disk and dies with the test.
class RedisServer {
 public:
  static bool available() {
    return GLOO_USE_REDIS != 0 && std::system("command -v redis-server >/dev/null") == 0;
  }

  /// `settings` are lines of redis.conf. Returns once the server listens.
  explicit RedisServer(const ReservedPort& port, const std::string& settings = "") {
    const std::string config = files_.path() / "redis.conf";
    std::ofstream(config) << "bind 127.0.0.1\nport " << port.number() << "\ndir " << files_.path()
                          << "\nsave \"\"\nlogfile log\n"
                          << settings << "\n";
    pid_ = ::fork();
    if (pid_ == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      ::execlp("redis-server", "redis-server", config.c_str(), nullptr);
      ::_exit(EXIT_FAILURE);
    }
    eventually("redis-server listens", [&] { return accepts(port); });
  }
  RedisServer(const RedisServer&) = delete;
  RedisServer& operator=(const RedisServer&) = delete;
  ~RedisServer() {
    signal(SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  void signal(int number) const { ::kill(pid_, number); }

 private:
  bool accepts(const ReservedPort& port) const {
    if (pid_ < 0 || ::waitpid(pid_, nullptr, WNOHANG) != 0) {
      throw std::runtime_error("redis-server did not start");
    }
    return port.dial() != nullptr;
  }

  TempDirectory files_;
  pid_t pid_ = -1;
};

#define REGLOO_SKIP_WITHOUT_REDIS()                          \
  if (!::regloo::test::RedisServer::available()) {           \
    GTEST_SKIP() << "this needs hiredis and a redis-server"; \
  }

}  // namespace regloo::test
