#pragma once

#include <c10/core/Event.h>

#include <list>
#include <mutex>

#include "python/core/operation.h"

namespace regloo::pytorch {

/// A group's messages in the graph that is being captured. Each is a branch of its own, so the
/// order that the scheduler keeps among live calls has to be given to the graph as edges.
class CapturedMessages {
 public:
  /// Comes before a call opens a branch, which may be on a stream that an earlier graph had.
  void forgetEndedCaptures();
  /// Makes the stream follow the messages that the operation must not overtake.
  void order(const Operation& operation, c10::Stream stream);
  void add(const Operation& message, c10::Stream stream, std::shared_ptr<c10::Event> end);

 private:
  struct Entry {
    Operation::Route route;
    std::vector<Access> accesses;
    c10::Stream stream;
    std::shared_ptr<c10::Event> end;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;
};

}  // namespace regloo::pytorch
