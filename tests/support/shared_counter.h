#pragma once

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <system_error>
#include <thread>

#include "tests/support/eventually.h"

namespace regloo::test {

/// A number shared with the processes that are forked later, so that they can meet without the
/// library's help.
class SharedCounter {
 public:
  SharedCounter() {
    void* const page =
        ::mmap(nullptr, sizeof *value_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) {
      throw std::system_error(errno, std::generic_category(), "mmap");
    }
    value_ = new (page) std::atomic<size_t>(0);
  }
  SharedCounter(const SharedCounter&) = delete;
  SharedCounter& operator=(const SharedCounter&) = delete;
  ~SharedCounter() { ::munmap(value_, sizeof *value_); }

  size_t value() const { return *value_; }
  void add(size_t amount = 1) const { *value_ += amount; }
  void await(size_t least) const {
    // A short wait ends at once, and a long one leaves the processor to others.
    constexpr std::chrono::milliseconds kNap{2};
    const auto drowsy = std::chrono::steady_clock::now() + kNap;
    eventually("the other processes get there", [&] {
      if (std::chrono::steady_clock::now() > drowsy) {
        std::this_thread::sleep_for(kNap);
      }
      return value() >= least;
    });
  }

 private:
  std::atomic<size_t>* value_;
};

}  // namespace regloo::test
