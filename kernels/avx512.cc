#include "kernels/f16c.h"
#include "kernels/table.h"

namespace regloo {
namespace {

struct Avx512 : F16c {
  static constexpr size_t kRegisterBytes = 64;
  // The conversions without a mask draw a false warning from GCC 12.
  static constexpr __mmask16 kAllLanes = 0xffff;

  using F16c::narrow;
  using F16c::widen;

  static Vector<float, 16> widen(Vector<int16_t, 16> halves) {
    return _mm512_maskz_cvtph_ps(kAllLanes, __m256i(halves));
  }

  static Vector<int16_t, 16> narrow(Vector<float, 16> floats) {
    return Vector<int16_t, 16>(_mm512_maskz_cvtps_ph(kAllLanes, floats, _MM_FROUND_TO_NEAREST_INT));
  }

  static Vector<uint32_t, 16> zeroExtend(Vector<uint16_t, 16> lanes) {
    return Vector<uint32_t, 16>(_mm512_maskz_cvtepu16_epi32(kAllLanes, __m256i(lanes)));
  }
};

}  // namespace

constinit const KernelTable kAvx512Kernels = TableBuilder<Avx512>::build();

}  // namespace regloo
