#pragma once

#include <algorithm>
#include <array>
#include <list>
#include <memory>
#include <mutex>

#include "gloo/context.h"

namespace regloo::pytorch {

/// Keeps the latest few freed buffers of sizes that recur. FSDP2 asks for the same ones in every
/// step, and fresh shared pages cost more than the copies that they save.
class BufferCache : public std::enable_shared_from_this<BufferCache> {
 public:
  /// The bytes have no particular values.
  std::shared_ptr<char> take(gloo::Context& context, size_t size) {
    const auto buffer = std::make_shared<Buffers>();
    bool recurs = false;
    {
      const std::lock_guard guard(mutex_);
      recurs = std::ranges::count(freedSizes_, size) > 0;
      const auto kept = std::ranges::find(kept_, size, &Buffers::value_type::size);
      if (kept != kept_.end()) {
        buffer->splice(buffer->end(), kept_, kept);
      }
    }
    if (buffer->empty()) {
      buffer->push_back(context.allocate<char>(size));
    }
    return {buffer->front().data(), [buffer, recurs, weak = weak_from_this()](char* /*data*/) {
              if (const auto cache = weak.lock()) {
                cache->keep(*buffer, recurs);
              }
            }};
  }

  /// Frees what it has, and keeps nothing from now on.
  void close() {
    const std::lock_guard guard(mutex_);
    most_ = 0;
    kept_.clear();
  }

 private:
  using Buffers = std::list<gloo::SharedBuffer<char>>;

  void keep(Buffers& buffer, bool recurs) noexcept {
    const std::lock_guard guard(mutex_);
    if (!recurs) {
      freedSizes_[frees_++ % freedSizes_.size()] = buffer.front().size();
      return;
    }
    kept_.splice(kept_.begin(), buffer);
    if (kept_.size() > most_) {
      kept_.pop_back();
    }
  }

  std::mutex mutex_;
  Buffers kept_;  // The latest first.
  size_t most_ = 8;
  std::array<size_t, 64> freedSizes_{};
  size_t frees_ = 0;
};

}  // namespace regloo::pytorch
