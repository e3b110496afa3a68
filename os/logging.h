#pragma once

#include "gloo/common/logging.h"

namespace regloo {

/// Throws EnforceNotMet if REGLOO_LOG names no level. `gloo::logLevel` passes over such a value,
/// since destructors log too.
void checkLogSetting();

/// Logs an error where nothing may be thrown, even for lack of memory.
void logError(const char* what, const char* detail) noexcept;

}  // namespace regloo
