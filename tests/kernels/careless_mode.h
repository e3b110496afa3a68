#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include <cfenv>
#include <cstdint>
#include <limits>

namespace regloo::test {

/// While it lives, this thread rounds upward and flushes subnormal operands and results to zero.
class CarelessMode {
 public:
  CarelessMode() {
    std::fegetenv(&saved_);
    std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | 0x8040);
#elif defined(__aarch64__)
    uint64_t fpcr = 0;
    asm volatile("mrs %0, fpcr" : "=r"(fpcr));
    asm volatile("msr fpcr, %0" : : "r"(fpcr | 1 << 24));
#endif
  }
  CarelessMode(const CarelessMode&) = delete;
  CarelessMode& operator=(const CarelessMode&) = delete;
  ~CarelessMode() {
    std::fesetenv(&saved_);
  }

  static bool isInForce() {
    const volatile float least = std::numeric_limits<float>::min();
    const volatile float half = least / 2;
    return half == 0 && std::fegetround() == FE_UPWARD;
  }

 private:
  std::fenv_t saved_{};
};

}  // namespace regloo::test
