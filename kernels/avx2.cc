#include "kernels/f16c.h"
#include "kernels/table.h"

namespace regloo {
namespace {

struct Avx2 : F16c {
  static constexpr size_t kRegisterBytes = 32;

  using F16c::narrow;
  using F16c::widen;

  static Vector<float, 8> widen(Vector<int16_t, 8> halves) {
    return _mm256_cvtph_ps(__m128i(halves));
  }

  static Vector<int16_t, 8> narrow(Vector<float, 8> floats) {
    return Vector<int16_t, 8>(_mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT));
  }

  static Vector<uint32_t, 8> zeroExtend(Vector<uint16_t, 8> lanes) {
    return Vector<uint32_t, 8>(_mm256_cvtepu16_epi32(__m128i(lanes)));
  }
};

}  // namespace

constinit const KernelTable kAvx2Kernels = TableBuilder<Avx2>::build();

}  // namespace regloo
