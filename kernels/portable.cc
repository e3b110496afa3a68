#include "gloo/half.h"
#include "kernels/table.h"

namespace regloo {
namespace {

struct Portable {
  static constexpr size_t kRegisterBytes = 16;

  static Vector<float, 4> widen(Vector<int16_t, 4> halves) {
    Vector<float, 4> floats{};
    for (int i = 0; i < 4; ++i) {
      gloo::float16 half;
      half.x = static_cast<uint16_t>(halves[i]);
      floats[i] = static_cast<float>(half);
    }
    return floats;
  }

  static Vector<int16_t, 4> narrow(Vector<float, 4> floats) {
    Vector<int16_t, 4> halves{};
    for (int i = 0; i < 4; ++i) {
      halves[i] = static_cast<int16_t>(gloo::float16(floats[i]).x);
    }
    return halves;
  }

  static Vector<uint32_t, 4> zeroExtend(Vector<uint16_t, 4> lanes) {
    return __builtin_convertvector(lanes, Vector<uint32_t, 4>);
  }
};

}  // namespace

constinit const KernelTable kPortableKernels = TableBuilder<Portable>::build();

}  // namespace regloo
