#pragma once

#include <algorithm>
#include <array>
#include <list>
#include <memory>
#include <mutex>

#include "gloo/context.h"
#include "gloo/short_names.h"

namespace regloo::python {

/// Keeps the latest few freed buffers of sizes that recur. FSDP2 asks for the same ones in every
/// step, and fresh shared pages cost more than the copies that they save.
class BufferCache : public std::enable_shared_from_this<BufferCache> {
 public:
  /// The bytes have no particular values. As with torch's allocator, GPU memory is reused only for
  /// its own stream, whose later work follows that which used it before.
  std::shared_ptr<char> take(gloo::Context& context, size_t size, gloo::DeviceStream stream = {},
                             int device = -1) {
    const auto buffer = std::make_shared<Buffers>();
    bool recurs = false;
    {
      const std::lock_guard guard(mutex_);
      recurs = std::ranges::count(freedSizes_, size) > 0;
      const auto kept = std::ranges::find_if(kept_, [&](const Buffer& idle) {
        return idle.memory.size() == size && idle.stream == stream.get() && idle.device == device;
      });
      if (kept != kept_.end()) {
        buffer->splice(buffer->end(), kept_, kept);
      }
    }
    if (buffer->empty()) {
      buffer->push_back({context.allocate<char>(size, stream), stream.get(), device});
    }
    return {buffer->front().memory.data(),
            [buffer, recurs, weak = weak_from_this()](char* /*data*/) {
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
  struct Buffer {
    gloo::SharedBuffer<char> memory;
    CUstream_st* stream;
    int device;
  };
  using Buffers = std::list<Buffer>;

  void keep(Buffers& buffer, bool recurs) noexcept {
    Buffers evicted;
    const std::lock_guard guard(mutex_);
    // Allocating and freeing on a GPU take long, and the latter waits for all its work.
    if (!recurs && buffer.front().device < 0) {
      freedSizes_[frees_++ % freedSizes_.size()] = buffer.front().memory.size();
      return;
    }
    kept_.splice(kept_.begin(), buffer);
    if (kept_.size() > most_) {
      evicted.splice(evicted.end(), kept_, std::prev(kept_.end()));
    }
  }

  std::mutex mutex_;
  Buffers kept_;  // The latest first.
  size_t most_ = 8;
  std::array<size_t, 64> freedSizes_{};
  size_t frees_ = 0;
};

}  // namespace regloo::python
