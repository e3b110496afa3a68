#pragma once

#include <string>

#include "gloo/common/abi.h"

GLOO_NAMESPACE_BEGIN

GLOO_API std::string getHostname();

/// Names the calling thread. Linux keeps the first 15 characters.
GLOO_API void setThreadName(const std::string& name);

/// Whether GLOO_ENABLE_RANK_AS_SEQUENCE_NUMBER is `1` or `True`.
GLOO_API bool useRankAsSeqNumber();

/// Whether GLOO_ENABLE_STORE_V2_API is `1` or `True`.
GLOO_API bool isStoreExtendedApiEnabled();

/// Whether GLOO_DISABLE_CONNECTION_RETRIES is `1` or `True`.
GLOO_API bool disableConnectionRetries();

GLOO_NAMESPACE_END
