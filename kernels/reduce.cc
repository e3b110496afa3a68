#include "kernels/reduce.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>

#include "gloo/math.h"
#include "kernels/floating_point_mode.h"
#include "kernels/instruction_set.h"

namespace regloo {
namespace {

#if defined(__x86_64__)
// Clang 14 does not know this feature in __builtin_cpu_supports.
bool hasF16c() {
  unsigned unused = 0;
  unsigned features = 0;
  return __get_cpuid(1, &unused, &unused, &features, &unused) != 0 && (features & bit_F16C) != 0;
}
#endif

[[gnu::cold]] const KernelTable& findFastestKernels() {
  const auto sets = instructionSets();
  return *std::ranges::find_if(sets, [](const auto& set) {
            return set.kernels != nullptr;
          })->kernels;
}

const TypeKernels& kernelsOf(gloo::DataType type) {
  static const KernelTable& table = findFastestKernels();
  return table[static_cast<size_t>(type)];
}

bool areKnown(gloo::DataType type, gloo::Op op) {
  return static_cast<size_t>(type) < kDataTypeCount && static_cast<size_t>(op) < kOpCount;
}

}  // namespace

std::array<InstructionSet, 4> instructionSets() {
  InstructionSet avx512{"avx512", nullptr};
  InstructionSet avx2{"avx2", nullptr};
  InstructionSet neon{"neon", nullptr};
#if defined(__x86_64__)
  __builtin_cpu_init();  // The caller may be a static initialiser.
  // These builtins also check that the operating system saves the wide registers.
  if (__builtin_cpu_supports("avx2") && hasF16c()) {
    avx2.kernels = &kAvx2Kernels;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      avx512.kernels = &kAvx512Kernels;
    }
  }
#elif defined(__aarch64__)
  neon.kernels = &kNeonKernels;  // Part of the base architecture.
#endif
  return {avx512, avx2, neon, {"portable", &kPortableKernels}};
}

ReduceKernel findKernel(gloo::DataType type, gloo::Op op) {
  return areKnown(type, op) ? kernelsOf(type).reduce[static_cast<size_t>(op)] : nullptr;
}

FoldKernel findFold(gloo::DataType type, gloo::Op op) {
  return areKnown(type, op) ? kernelsOf(type).fold[static_cast<size_t>(op)] : nullptr;
}

ReduceKernel findStreamingKernel(gloo::DataType type, gloo::Op op) {
  return op == gloo::Op::Sum && findKernel(type, op) != nullptr ? kernelsOf(type).streamingSum
                                                                : nullptr;
}

const Codec* findCodec(gloo::DataType type, gloo::Compression compression) {
  const auto index = static_cast<size_t>(compression);
  if (static_cast<size_t>(type) >= kDataTypeCount || index >= kCompressionCount) {
    return nullptr;
  }
  const Codec& codec = kernelsOf(type).codecs[index];
  return codec.pack != nullptr ? &codec : nullptr;
}

void copyPastCache(void* out, const void* in, size_t bytes) {
  kernelsOf(gloo::DataType::Bool).streamingSum(out, in, in, bytes);  // A byte or itself.
}

}  // namespace regloo

void gloo::detail::runKernel(DataType type, Op op, void* c, const void* a, const void* b,
                             size_t n) {
  const regloo::DefaultFloatingPointMode mode;
  regloo::kernelsOf(type).reduce[static_cast<size_t>(op)](c, a, b, n);
}
