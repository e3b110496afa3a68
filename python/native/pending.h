#pragma once

#include <mutex>

#include "python/native/array.h"

namespace regloo::python {

/// A call on arrays, which it keeps until the library has done with them.
struct Transfer {
  /// Makes the result visible in the output, once.
  void finish();

  std::optional<Array> input;  ///< Absent if the output is the input too.
  std::optional<Array> output;
  gloo::Work work;
  std::once_flag finished;
};

/// Python's handle on a transfer. Dropping it does not cancel the call.
class Pending {
 public:
  explicit Pending(std::unique_ptr<Transfer> transfer) : transfer_(std::move(transfer)) {}
  Pending(const Pending&) = delete;
  Pending& operator=(const Pending&) = delete;
  ~Pending();

  /// Whether it finished within that many milliseconds, or with -1 at all. Throws if it failed.
  bool wait(int64_t patience) const;
  /// `callback` runs on another thread.
  void then(py::object callback) const;
  std::pair<int, size_t> received() const;

 private:
  std::shared_ptr<Transfer> transfer_;
};

}  // namespace regloo::python
