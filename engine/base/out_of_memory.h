#pragma once

#include <new>

namespace regloo {

/// Remembers that work was interrupted for lack of memory, so the engine must not go on.
class OutOfMemoryLatch {
 public:
  bool tripped() const { return tripped_; }
  void trip() { tripped_ = true; }

  /// For work that would leave the engine inconsistent if it stopped halfway.
  template <typename Work>
  decltype(auto) critical(Work work) {
    try {
      return work();
    } catch (const std::bad_alloc&) {
      trip();
      throw;
    }
  }

  /// The same, where nothing may be thrown.
  template <typename Work>
  void cleanUp(Work work) noexcept {
    try {
      work();
    } catch (const std::exception&) {
      trip();
    }
  }

 private:
  bool tripped_ = false;
};

}  // namespace regloo
