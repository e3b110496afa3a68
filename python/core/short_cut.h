#pragma once

#include <cstddef>
#include <memory>

namespace regloo::python {

/// How a shell runs a blocking allreduce of one run of host memory without Python, which would
/// more than double its time. A group hands it over in a capsule.
class ShortCut {
 public:
  struct Request {
    void* data;
    size_t count;
    int type;  ///< The library's numbers, as are those of `op`.
    int op;
    std::shared_ptr<void> owner;
  };

  enum class Outcome : unsigned char { Declined, Succeeded, Unfinished };

  virtual ~ShortCut() = default;

  /// An unfinished one is left for this thread's next call of `take_unfinished` in Python.
  virtual Outcome allreduce(Request request) = 0;
};

}  // namespace regloo::python
