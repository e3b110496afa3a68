#pragma once

#include <functional>
#include <string>

#include "gloo/common/logging.h"

GLOO_NAMESPACE_BEGIN

using LogCallback = std::function<void(LogLevel level, const std::string& message)>;

/// Gives the lines that the log level lets through to `callback` instead of stderr. An empty one
/// undoes that. It is called on any thread, one line at a time, and must not call the library or
/// block for long. Once this returns, the former callback is no longer running.
GLOO_API void setLogCallback(LogCallback callback);

GLOO_NAMESPACE_END
