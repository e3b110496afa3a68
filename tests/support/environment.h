#pragma once

#include <unistd.h>

#include <cstdlib>
#include <map>
#include <string>

namespace regloo::test {

using Environment = std::map<std::string, std::string>;

/// The variables of both; `changes` wins.
inline Environment operator+(const Environment& base, Environment changes) {
  changes.insert(base.begin(), base.end());
  return changes;
}

/// Replaces the whole environment while it lives.
class ScopedEnvironment {
 public:
  explicit ScopedEnvironment(const Environment& environment) {
    for (char** entry = environ; entry != nullptr && *entry != nullptr; entry++) {
      const std::string text = *entry;
      const size_t equals = text.find('=');
      saved_.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
    install(environment);
  }
  ScopedEnvironment(const ScopedEnvironment&) = delete;
  ScopedEnvironment& operator=(const ScopedEnvironment&) = delete;
  ~ScopedEnvironment() { install(saved_); }

 private:
  static void install(const Environment& environment) {
    ::clearenv();
    for (const auto& [name, value] : environment) {
      ::setenv(name.c_str(), value.c_str(), /*replace=*/1);
    }
  }

  Environment saved_;
};

}  // namespace regloo::test
