#pragma once

#include <functional>

#include "common/list.h"

namespace regloo {

/// Runs an action if the process that made this object calls `exit` while it lives.
class ExitHook {
 public:
  explicit ExitHook(std::function<void()> action);
  ExitHook(const ExitHook&) = delete;
  ExitHook& operator=(const ExitHook&) = delete;
  /// Waits for the action, if it is running.
  ~ExitHook();

 private:
  struct Registry;

  std::function<void()> action_;
  Registry& registry_;
  Hook<ExitHook> hook_{this};
};

}  // namespace regloo
