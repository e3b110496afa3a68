#pragma once

#include <memory>

#include "gloo/common/abi.h"

GLOO_NAMESPACE_BEGIN

using std::make_unique;  // NOLINT(misc-unused-using-decls): it is for the includer

GLOO_NAMESPACE_END
