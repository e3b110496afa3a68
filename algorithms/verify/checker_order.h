#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "algorithms/schedule.h"

namespace regloo {

/// One step of one rank, with the other ends of its messages.
struct Event {
  int rank;
  size_t round;
  const Step* step;
  std::span<const Operand> sources;
  std::span<const Operand> destinations;
  /// The event that sends each of its peer sources, in their order.
  std::span<size_t> senders;

  /// Throws a `ScheduleFault` that names this step.
  [[noreturn]] void fail(const std::string& what) const;
};

/// The steps of all ranks for one segment, matched and put in an order in which they can run.
/// Throws `ScheduleFault` if a step is malformed, a message unmatched, or there is no such order.
class Execution {
 public:
  /// The schedules must outlive this.
  explicit Execution(std::span<const Schedule> schedules);
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;

  /// By rank, round and step.
  const std::vector<Event>& events() const { return events_; }
  /// Indices of events.
  const std::vector<size_t>& order() const { return order_; }

 private:
  std::vector<Event> events_;
  std::vector<size_t> senders_;
  std::vector<size_t> order_;
};

}  // namespace regloo
