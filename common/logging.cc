#include "gloo/common/logging.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string_view>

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
  const std::string line = "[regloo " + label + "] " + message + "\n";
  while (::write(STDERR_FILENO, line.data(), line.size()) < 0 && errno == EINTR) {
  }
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
