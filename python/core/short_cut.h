#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace regloo::python {

/// How a shell runs a blocking allreduce of one run of memory without Python, which would
/// about double its time. A group hands it over in a capsule.
class ShortCut {
 public:
  struct Request {
    void* data;
    size_t count;
    int type;  ///< The library's numbers, as are those of `op`.
    int op;
    std::shared_ptr<void> owner;
    /// For memory on a GPU, whose default stream the call follows: runs a function with that GPU as
    /// the current one, on any thread.
    std::function<void(const std::function<void()>&)> onGpu{};
  };

  enum class Outcome : unsigned char { Declined, Succeeded, Unfinished };

  virtual ~ShortCut() = default;

  /// An unfinished one is left for this thread's next call of `take_unfinished` in Python.
  virtual Outcome allreduce(Request request) = 0;
};

}  // namespace regloo::python
