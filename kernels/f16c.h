#pragma once

#include <immintrin.h>

#include <cstdint>

#include "kernels/operators.h"

namespace regloo {
namespace {

/// The 4-lane float16 conversions that the x86 instruction sets share.
struct F16c {
  static Vector<float, 4> widen(Vector<int16_t, 4> halves) {
    return _mm_cvtph_ps(_mm_cvtsi64_si128(__builtin_bit_cast(int64_t, halves)));
  }

  static Vector<int16_t, 4> narrow(Vector<float, 4> floats) {
    return Vector<int16_t, 4>(_mm_cvtsi128_si64(_mm_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT)));
  }
};

}  // namespace
}  // namespace regloo
