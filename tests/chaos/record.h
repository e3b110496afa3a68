#pragma once

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <memory>
#include <span>
#include <system_error>

#include "common/deadline.h"
#include "tests/chaos/scenario.h"

namespace regloo::chaos {

/// Objects that the processes which are forked later share.
template <typename T>
class Shared : public std::span<T> {
 public:
  explicit Shared(size_t count = 1) : std::span<T>(allocate(count), count) {
    std::uninitialized_value_construct(this->begin(), this->end());
  }
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;
  ~Shared() { ::munmap(this->data(), this->size_bytes()); }

 private:
  static T* allocate(size_t count) {
    void* const pages = ::mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE,
                               MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
      throw std::system_error(errno, std::generic_category(), "mmap");
    }
    return static_cast<T*>(pages);
  }
};

class Text {
 public:
  /// The first text stays.
  void set(const std::string& text) {
    if (empty()) {
      text.copy(characters_.data(), characters_.size() - 1);
    }
  }
  bool empty() const { return characters_[0] == 0; }
  std::string get() const { return characters_.data(); }

 private:
  std::array<char, 4096> characters_{};
};

struct Error {
  Text text;
  Clock::time_point called;
  Clock::time_point thrown;
};

/// What one rank went through.
struct Testimony {
  bool connected = false;
  bool missedSplit = false;
  int step = -1;
  std::array<Error, kCircles> errors;  ///< The first of each group.
  Text wrongResult;
  Text shrinkError;
  unsigned membership = 0;  ///< After the shrink: a bit for each of the world's ranks.
  std::atomic<bool> done = false;
  int status = 0;
};

/// What happened in a trial.
struct Record {
  std::atomic<bool> cued = false;     ///< The partition is due.
  std::atomic<bool> resumed = false;  ///< A stopped victim has had time to go on where it was.
  std::atomic<Clock::time_point> struck = kNever;
  std::array<Testimony, kMostRanks> ranks;
};

}  // namespace regloo::chaos
