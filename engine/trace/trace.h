#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/trace/trace_file.h"

namespace regloo {

/// A timeline of one engine's operations, in Chrome's trace format. Each rank is a process there.
/// The slices of a thread must nest, so each call takes the first *row* of its rank that is free.
class Trace {
  struct Row {
    uint32_t id;
    bool busy;
  };
  struct Track {
    uint32_t id = 0;
    std::vector<Row> rows;
  };

 public:
  /// What tells one collective from another, on all ranks alike.
  struct Sequence {
    uint64_t tag;
    uint32_t number;
  };

  /// One operation. Its start is written at once, so that one that never ends is seen too.
  class Span {
   public:
    Span(Trace& trace, int rank, int size, const std::string& name,
         const std::optional<Sequence>& sequence);
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;
    /// Ends it as abandoned, if `end` was not called.
    ~Span();

    void end(const std::exception_ptr& error);

   private:
    void close(const std::string& arguments);

    Trace& trace_;
    Track& track_;
    size_t row_;
    bool open_ = true;
  };

  /// Null unless REGLOO_TRACE is set. Throws EnforceNotMet if the file cannot be used.
  static std::unique_ptr<Trace> fromSettings();
  explicit Trace(const std::string& path);

 private:
  Track& trackOf(int rank, int size);
  size_t freeRow(Track& track);
  void write(char phase, uint32_t track, uint32_t row, const std::string& name,
             const std::string& arguments);

  TraceFile file_;
  /// The wall clock less the steady one, so that setting the time cannot reverse a slice.
  std::chrono::nanoseconds wallClockLead_;
  std::map<std::pair<int, int>, Track> tracks_;  // By rank and size.
};

}  // namespace regloo
