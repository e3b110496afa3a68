#pragma once

#include <memory>

#include "gloo/common/abi.h"

GLOO_NAMESPACE_BEGIN

using std::make_unique;

GLOO_NAMESPACE_END
