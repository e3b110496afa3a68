#include "os/logging.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string_view>

#include "common/settings.h"
#include "gloo/log.h"
#include "os/descriptor.h"

namespace regloo {
namespace {

std::optional<gloo::LogLevel> levelFromSetting() {
  constexpr std::array<std::string_view, 4> kLevels{"error", "warn", "info", "debug"};
  const std::string word = readWord(kLogSetting).value_or("");
  const auto* const found = std::ranges::find(kLevels, word == "warning" ? "warn" : word);
  if (found == kLevels.end()) {
    return std::nullopt;
  }
  return static_cast<gloo::LogLevel>(found - kLevels.begin());
}

struct Receiver {
  std::recursive_mutex mutex;
  gloo::LogCallback callback;
};
// It is never destroyed, as threads may log while the process ends.
std::atomic<Receiver*> receiver = nullptr;

// Returns whether a callback has taken the line. One that throws has not.
bool passToCallback(gloo::LogLevel level, std::string_view message) noexcept try {
  Receiver* const present = receiver;
  if (present == nullptr) {
    return false;
  }
  const std::lock_guard guard(present->mutex);
  if (present->callback) {
    present->callback(level, std::string(message));
  }
  return present->callback != nullptr;
} catch (...) {
  return false;
}

}  // namespace

void checkLogSetting() {
  if (readText(kLogSetting) && !levelFromSetting()) {
    rejectSetting(kLogSetting);
  }
}

void logError(const char* what, const char* detail) noexcept {
  std::array<char, 4096> line{};
  std::snprintf(line.data(), line.size(), "[regloo ERROR] %.200s: %.3800s\n", what, detail);
  const std::string_view whole = line.data();
  const size_t start = whole.find("] ") + 2;
  if (!passToCallback(gloo::LogLevel::ERROR, whole.substr(start, whole.size() - start - 1))) {
    writeQuietly(STDERR_FILENO, whole);
  }
}

}  // namespace regloo

GLOO_NAMESPACE_BEGIN

namespace {

const char* labelOf(LogLevel level) {
  switch (level) {
    case LogLevel::DEBUG: return "DEBUG";
    case LogLevel::INFO: return "INFO";
    case LogLevel::WARN: return "WARN";
    default: return "ERROR";
  }
}

LogLevel levelFromEnvironment() {
  if (const auto level = regloo::levelFromSetting()) {
    return *level;
  }
  const char* value = std::getenv("GLOO_LOG_LEVEL");
  if (value == nullptr) {
    return LogLevel::WARN;
  }
  for (const LogLevel level : {LogLevel::DEBUG, LogLevel::INFO, LogLevel::WARN}) {
    if (std::string_view(value) == labelOf(level)) {
      return level;
    }
  }
  return LogLevel::ERROR;
}

}  // namespace

LogLevel logLevel() {
  static const LogLevel level = levelFromEnvironment();
  return level;
}

void detail::writeLog(const std::string& label, const std::string& message) {
  // One write, so that lines from ranks that share a terminal or a pipe do not interleave.
  regloo::writeQuietly(STDERR_FILENO, "[regloo " + label + "] " + message + "\n");
}

void detail::writeLog(LogLevel level, const std::string& message) {
  if (!regloo::passToCallback(level, message)) {
    writeLog(labelOf(level), message);
  }
}

void setLogCallback(LogCallback callback) {
  static auto* const only = new regloo::Receiver;
  const std::lock_guard guard(only->mutex);
  std::swap(only->callback, callback);
  regloo::receiver = only;
}

EnforceNotMet::EnforceNotMet(const char* file, int line, const char* condition,
                             const std::string& msg)
    : EnforceNotMet(MakeString("[enforce fail at ", file, ":", line, "] ", condition, ". ", msg)) {}

EnforceNotMet::EnforceNotMet(const std::string& msg) : text_(msg), stack_{msg} {}

const char* EnforceNotMet::what() const noexcept {
  return text_.c_str();
}

GLOO_NAMESPACE_END
