#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace regloo::cuda {

/// Things that are used again instead of being destroyed, since freeing CUDA memory waits for the
/// whole GPU. The list must outlive what it lends.
template <typename T>
class FreeList {
  struct GiveBack {
    void operator()(T* thing) const {
      const std::lock_guard guard(list->mutex_);
      list->idle_.push_back(thing);
    }
    FreeList* list = nullptr;
  };

 public:
  using Lease = std::unique_ptr<T, GiveBack>;

  /// Lends an idle one, or else what `make` returns, or null if `most` are already out.
  template <typename Make>
  Lease take(Make make, size_t most = SIZE_MAX) {
    const std::lock_guard guard(mutex_);
    if (idle_.empty()) {
      if (made_ >= most) {
        return nullptr;
      }
      idle_.reserve(made_ + 1);  // Giving back must not allocate.
      idle_.push_back(make());
      made_++;
    }
    Lease lease(idle_.back(), {this});
    idle_.pop_back();
    return lease;
  }

 private:
  std::mutex mutex_;
  std::vector<T*> idle_;
  size_t made_ = 0;
};

}  // namespace regloo::cuda
