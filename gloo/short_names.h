#pragma once

// Makes `gloo::Op`, `gloo::Work` and the like known. None of Gloo's own headers includes this.

#include "gloo/common/abi.h"

GLOO_NAMESPACE_BEGIN
using namespace regloo_api;
GLOO_NAMESPACE_END
