#pragma once

// Every public name lives in an inline namespace, so that another Gloo can share the process.
#define GLOO_NAMESPACE_BEGIN \
  namespace gloo {           \
  inline namespace regloo_v1 {
#define GLOO_NAMESPACE_END \
  }                        \
  }

// A library that links regloo statically can define this as empty to keep regloo's names hidden.
#ifndef GLOO_API
#define GLOO_API __attribute__((visibility("default")))
#endif
