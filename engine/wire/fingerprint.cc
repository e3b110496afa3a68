#include "engine/wire/fingerprint.h"

#include <bit>

#include "algorithms/segment_view.h"
#include "common/hash.h"
#include "gloo/common/string.h"
#include "kernels/codec.h"
#include "kernels/reduce.h"

namespace regloo {
namespace {

using gloo::AlgorithmKind;
using gloo::Compression;
using gloo::DataType;
using gloo::MakeString;
using gloo::Op;
using enum gloo::CollectiveKind;

struct Field {
  int shift;
  int width;

  constexpr uint64_t most() const { return (uint64_t{1} << width) - 1; }
  template <typename T>
  uint64_t holding(T value) const {
    return (static_cast<uint64_t>(value) & most()) << shift;
  }
  template <typename T = uint64_t>
  T of(uint64_t bits) const {
    return static_cast<T>(bits >> shift & most());
  }
};

constexpr Field kOp{0, 4};
constexpr Field kKind{4, 4};
constexpr Field kAlgorithm{8, 4};
constexpr Field kType{12, 6};  // Past the last DataType: the size of an opaque element.
constexpr Field kSynchronises{18, 1};
constexpr Field kHashed{19, 1};
constexpr Field kLossy{20, 2};  // The compression, or 0 if it is exact.
constexpr Field kRest{22, 42};  // The root and then the count, or a hash.
constexpr auto kLastType = static_cast<uint64_t>(DataType::Float64);

static_assert(!isKnown(static_cast<gloo::CollectiveKind>(kKind.most() + 1)), "widen kKind");
static_assert(static_cast<uint64_t>(AlgorithmKind::Bruck) <= kAlgorithm.most());
static_assert(static_cast<uint64_t>(Op::Custom) <= kOp.most());
static_assert(static_cast<uint64_t>(Compression::Int8) <= kLossy.most());
static_assert(kLastType < kType.most());

Field rootField(int size) {
  return {kRest.shift, static_cast<int>(std::bit_width(static_cast<unsigned>(size - 1)))};
}

Field countField(int size) {
  return {kRest.shift + rootField(size).width, kRest.width - rootField(size).width};
}

std::string nameOfType(uint64_t type) {
  if (type > kLastType) {
    return type == kLastType + 1 ? "bytes" : MakeString("elements of ", type - kLastType, " bytes");
  }
  return type == 0 ? "large elements" : toString(static_cast<DataType>(type));
}

}  // namespace

Fingerprint::Fingerprint(const gloo::Call& call, const Plan& plan, int size, bool usualSegments) {
  const auto kind = call.collective;
  const int root = isRooted(kind) || kind == Barrier ? call.root : 0;
  const size_t unit =
      !call.compareTypes && !reduces(kind) && sharesCount(kind) ? call.elementSize : 1;
  const size_t count = sharesCount(kind) ? call.count * unit : 0;
  const int radix = call.algorithm == AlgorithmKind::Bcube ? call.radix : 0;
  // The library's own choice of bcube, which it makes only for half types, has another radix.
  const bool usualRadix = radix == 0 || (radix == 2 && !roundsToHalf(call));
  const size_t opaqueBytes =
      kind != Barrier && call.type == DataType::Opaque ? call.elementSize / unit : 0;
  const bool typeFits = opaqueBytes <= kType.most() - kLastType;
  const uint64_t type = kind == Barrier || !typeFits ? 0
                        : opaqueBytes > 0            ? kLastType + opaqueBytes
                                                     : static_cast<uint64_t>(call.type);
  bits_ = kOp.holding(reduces(kind) ? call.op : Op::Sum) | kKind.holding(kind) |
          kAlgorithm.holding(plan.algorithm) | kType.holding(type) |
          kLossy.holding(isLossy(call.compression) ? call.compression : Compression::Auto) |
          kSynchronises.holding(kind == Barrier || (count > 0 && !isRooted(kind)));
  if (usualSegments && usualRadix && typeFits && !hasSharedCounts(kind) &&
      count <= countField(size).most()) {
    bits_ |= rootField(size).holding(root) | countField(size).holding(count);
    return;
  }
  Hash hash;
  hash.add(root).add(count).add(radix).add(opaqueBytes).add(plan.segments);
  for (int rank = 0; hasSharedCounts(kind) && rank < size; rank++) {
    hash.add(call.counts[rank]);
  }
  bits_ |= kHashed.holding(true) | kRest.holding(hash.value());
}

bool Fingerprint::agreesWith(Fingerprint other) const {
  const auto standsFor = [](uint64_t one, uint64_t builtIn) {
    return kOp.of<Op>(one) == Op::Custom &&
           findFold(kType.of<DataType>(builtIn), kOp.of<Op>(builtIn)) == nullptr;
  };
  const bool custom = standsFor(bits_, other.bits_) || standsFor(other.bits_, bits_);
  return ((bits_ ^ other.bits_) & ~(custom ? kOp.most() : 0)) == 0;
}

bool Fingerprint::differsInAlgorithm(Fingerprint other) const {
  const uint64_t differences = bits_ ^ other.bits_;
  return kAlgorithm.of(differences) != 0 && (kKind.of(differences) | kType.of(differences) |
                                             kLossy.of(differences) | kRest.of(differences)) == 0;
}

bool Fingerprint::synchronises() const {
  return kSynchronises.of<bool>(bits_);
}

std::string Fingerprint::describe(int size, Fingerprint other) const {
  const auto differs = [&](Field field) { return field.of(bits_) != field.of(other.bits_); };
  const auto kind = kKind.of<gloo::CollectiveKind>(bits_);
  const bool hashed = kHashed.of<bool>(bits_);
  std::string text = toString(kind);
  if (kind != Barrier) {
    text += " of ";
    text += sharesCount(kind) && !hashed ? MakeString(countField(size).of(bits_), " ") : "";
    text += nameOfType(kType.of(bits_));
  }
  if (!differs(kKind) && differs(kOp)) {
    text += MakeString(" (", toString(kOp.of<Op>(bits_)), ")");
  }
  if (hashed) {
    text += MakeString(" whose counts, root and segments hash to ", kRest.of(bits_));
  } else if (isRooted(kind) || (kind == Barrier && !differs(kKind) && differs(kRest))) {
    text += MakeString(" with root rank ", rootField(size).of(bits_));
  }
  if (differs(kLossy)) {
    const auto compression = kLossy.of<Compression>(bits_);
    text += isLossy(compression) ? MakeString(" compressed to ", toString(compression))
                                 : " without lossy compression";
  }
  if (differsInAlgorithm(other)) {
    text += MakeString(" by ", toString(kAlgorithm.of<AlgorithmKind>(bits_)));
  }
  return text;
}

}  // namespace regloo
