#pragma once

#include <exception>
#include <string>
#include <utility>
#include <vector>

#include "doctor/machine.h"
#include "gloo/common/string.h"

namespace regloo::doctor {

using gloo::MakeString;

/// Collects the findings of one area.
struct Area {
  void add(std::string subject, Status status, std::string value, std::string remedy = {},
           std::string detail = {}) {
    findings.push_back(
        {name, std::move(subject), status, std::move(value), std::move(remedy), std::move(detail)});
  }

  /// Runs `check`, and reports what it throws: the library's errors hold their own remedy.
  template <typename Check>
  void attempt(const std::string& subject, Status ifFailed, const char* value, Check check) {
    try {
      check();
    } catch (const std::exception& error) {
      add(subject, ifFailed, value, error.what());
    }
  }

  std::string name;
  std::vector<gloo::Finding> findings{};
};

// Each of these has a file of its own.
void checkNics(const Machine& machine, Area& area);
void checkCuda(const Machine& machine, Area& area);
void checkIbverbs(const Machine& machine, Area& area);
void checkLibfabric(const Machine& machine, Area& area);
void checkLimits(const Machine& machine, Area& area);
void checkNetwork(const Machine& machine, Area& area);
void checkSettings(const Machine& machine, Area& area);
void checkSharedMemory(const Machine& machine, Area& area);

}  // namespace regloo::doctor
