#pragma once

#include <poll.h>

#include <deque>
#include <string>
#include <vector>

#include "tools/run/system.h"

namespace regloo::tools {

/// Copies the ranks' output to the launcher's in whole, labelled lines. It never blocks: while
/// the launcher's reader is slow it stops reading, which holds up the ranks and not the launcher.
class Output {
 public:
  /// Returns the file that a rank should write to.
  File addSource(std::string label, int destination);

  /// Queues a line of the launcher's own, behind what the ranks have already written.
  void say(const std::string& message);

  /// What to poll for before `advance`.
  std::vector<pollfd> interests() const;

  /// Moves what can be moved without waiting.
  void advance();

  /// Takes the last of the ranks' output, unfinished lines included, and closes the sources.
  void closeSources();

  bool flushed() const { return queue_.empty(); }

  /// The `errno` of the first write that failed, or 0.
  int error() const { return error_; }

 private:
  struct Source {
    File file;
    std::string label;
    int destination;
    std::string unfinished;
  };
  struct Text {
    int destination;
    std::string bytes;
    size_t written = 0;
  };

  void read(Source& source);
  void queueLines(Source& source, bool atEnd);
  void write();

  std::vector<Source> sources_;
  // One queue for both destinations: they are often the same file, where lines must not mix.
  std::deque<Text> queue_;
  int error_ = 0;
};

}  // namespace regloo::tools
