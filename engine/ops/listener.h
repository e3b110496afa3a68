#pragma once

#include <cstddef>
#include <exception>

#include "common/list.h"

namespace regloo {

class Operation;

/// How an operation ended.
struct Outcome {
  std::exception_ptr error;
  int rank = -1;     ///< The other end of a send or a receive.
  size_t bytes = 0;  ///< The size of its message.
};

/// Hears, under the engine's lock, that an operation has ended and has let go of its buffers.
class Listener {
 public:
  virtual void finished(const Outcome& outcome) = 0;

  List<Operation> operations;  ///< Those that it has yet to hear of, in the order of their start.

 protected:
  ~Listener() = default;
};

}  // namespace regloo
