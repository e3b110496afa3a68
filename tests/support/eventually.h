#pragma once

#include <sched.h>

#include <chrono>
#include <stdexcept>
#include <string>

namespace regloo::test {

/// Long enough for anything that is going to happen, even on a starved machine.
constexpr std::chrono::seconds kPatience{30};

/// Calls `step` until it returns true. Throws a std::logic_error if it never does.
template <typename Step>
void eventually(const char* what, Step step) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!step()) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::logic_error(std::string("Gave up waiting until ") + what);
    }
    ::sched_yield();
  }
}

}  // namespace regloo::test
