#include <arm_neon.h>

#include "kernels/table.h"

namespace regloo {
namespace {

struct Neon {
  static constexpr size_t kRegisterBytes = 16;

  static Vector<float, 4> widen(Vector<int16_t, 4> halves) {
    return Vector<float, 4>(vcvt_f32_f16(float16x4_t(halves)));
  }

  static Vector<int16_t, 4> narrow(Vector<float, 4> floats) {
    return Vector<int16_t, 4>(vcvt_f16_f32(float32x4_t(floats)));
  }

  static Vector<uint32_t, 4> zeroExtend(Vector<uint16_t, 4> lanes) {
    return Vector<uint32_t, 4>(vmovl_u16(uint16x4_t(lanes)));
  }
};

}  // namespace

constinit const KernelTable kNeonKernels = TableBuilder<Neon>::build();

}  // namespace regloo
