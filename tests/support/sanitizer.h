#pragma once

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define REGLOO_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define REGLOO_SANITIZED
#endif
#endif

#ifdef REGLOO_SANITIZED
constexpr bool kSanitized = true;
#define REGLOO_SKIP_IF_SANITIZED(reason) GTEST_SKIP() << (reason)
#else
constexpr bool kSanitized = false;
#define REGLOO_SKIP_IF_SANITIZED(reason) static_cast<void>(reason)
#endif
