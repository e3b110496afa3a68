#pragma once

#include <string>

#include "os/descriptor.h"

namespace regloo {

/// A JSON array to which any number of processes append. It is never closed with a bracket, which
/// the trace format allows, and nothing is buffered or locked. So the file is whole at any moment,
/// and a rank that is killed or stopped holds up no other.
class TraceFile {
 public:
  /// Throws EnforceNotMet if it cannot be written, or holds something other than a trace.
  explicit TraceFile(const std::string& path);

  /// After a failure, it warns and writes no more.
  void append(const std::string& event);

 private:
  std::string path_;
  Descriptor file_;
};

}  // namespace regloo
