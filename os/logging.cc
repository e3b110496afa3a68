#include "os/logging.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "common/settings.h"
#include "os/descriptor.h"

namespace regloo {
namespace {

std::optional<gloo::LogLevel> levelFromSetting() {
  constexpr std::array<std::string_view, 4> kLevels{"error", "warn", "info", "debug"};
  const auto* const found = std::ranges::find(kLevels, readWord(kLogSetting).value_or(""));
  if (found == kLevels.end()) {
    return std::nullopt;
  }
  return static_cast<gloo::LogLevel>(found - kLevels.begin());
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
  writeQuietly(STDERR_FILENO, line.data());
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
  writeLog(labelOf(level), message);
}

EnforceNotMet::EnforceNotMet(const char* file, int line, const char* condition,
                             const std::string& msg)
    : EnforceNotMet(MakeString("[enforce fail at ", file, ":", line, "] ", condition, ". ", msg)) {}

EnforceNotMet::EnforceNotMet(const std::string& msg) : text_(msg), stack_{msg} {}

const char* EnforceNotMet::what() const noexcept {
  return text_.c_str();
}

GLOO_NAMESPACE_END
