#pragma once

#include "gloo/config.h"

// Every public name lives in an inline namespace, so that another Gloo can share the process. A
// build can do without, for programs that forward-declare Gloo's classes.
#if GLOO_PLAIN_NAMESPACE
#define GLOO_NAMESPACE_BEGIN namespace gloo {
#define GLOO_NAMESPACE_END }
#else
#define GLOO_NAMESPACE_BEGIN \
  namespace gloo {           \
  inline namespace regloo_v1 {
#define GLOO_NAMESPACE_END \
  }                        \
  }
#endif

// A library that links regloo statically can define this as empty to keep regloo's names hidden.
#ifndef GLOO_API
#define GLOO_API __attribute__((visibility("default")))
#endif

GLOO_NAMESPACE_BEGIN

/// The short names that regloo adds, such as `Op` and `Work`. A program written for Gloo may have
/// its own, so only gloo/short_names.h makes them names of `gloo`.
namespace regloo_api {}

namespace detail {
using namespace regloo_api;
}

GLOO_NAMESPACE_END
