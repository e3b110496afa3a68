#pragma once

#include <chrono>
#include <ostream>
#include <string>

namespace regloo::tools::doctor {

struct Options {
  bool json = false;
  bool alone = false;     ///< Meets no other ranks, even under a launcher.
  std::string transport;  ///< In the place of REGLOO_TRANSPORT.
  std::string store;      ///< In the place of REGLOO_STORE.
  std::chrono::milliseconds timeout = std::chrono::seconds(30);
};

/// Examines this machine and, under a launcher, the other ranks and the links to them. Rank 0
/// reports to `out`, as does a rank that cannot reach it. Returns the exit status, which on every
/// rank is a failure if there is any problem. It changes the environment.
int run(const Options& options, std::ostream& out);

}  // namespace regloo::tools::doctor
