#include "tests/kernels/reference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace regloo::reference {
namespace {

using gloo::DataType;
using gloo::Op;

struct Layout {
  explicit Layout(DataType type)
      : signBit(uint64_t{1} << (8 * sizeOf(type) - 1)),
        fractionBits(type == DataType::Float16    ? 10
                     : type == DataType::BFloat16 ? 7
                     : type == DataType::Float32  ? 23
                     : type == DataType::Float64  ? 52
                                                  : 0) {}

  bool isFloat() const { return fractionBits != 0; }
  uint64_t allBits() const { return 2 * signBit - 1; }
  uint64_t leastNormal() const { return uint64_t{1} << fractionBits; }
  uint64_t infinity() const { return signBit - leastNormal(); }
  int bias() const { return static_cast<int>(infinity() >> fractionBits) / 2; }

  uint64_t signBit;
  int fractionBits;
};

bool isSignedInteger(DataType type) {
  return type == DataType::Int8 || type == DataType::Int16 || type == DataType::Int32 ||
         type == DataType::Int64;
}

int64_t signExtend(DataType type, uint64_t bits) {
  const uint64_t signBit = Layout(type).signBit;
  return static_cast<int64_t>((bits ^ signBit) - signBit);
}

bool less(DataType type, uint64_t a, uint64_t b) {
  if (Layout(type).isFloat()) {
    return decode(type, a) < decode(type, b);
  }
  return isSignedInteger(type) ? signExtend(type, a) < signExtend(type, b) : a < b;
}

}  // namespace

bool supports(DataType type, Op op) {
  if (type == DataType::Opaque || op == Op::Custom) {
    return false;
  }
  if (op == Op::BitAnd || op == Op::BitOr || op == Op::BitXor) {
    return !Layout(type).isFloat();
  }
  return op != Op::Avg || type != DataType::Bool;
}

uint64_t reduce(DataType type, Op op, uint64_t a, uint64_t b) {
  // A double has over twice the precision of the smaller types, so its own rounding is harmless.
  const Layout layout(type);
  if (layout.isFloat() && (std::isnan(decode(type, a)) || std::isnan(decode(type, b)))) {
    return encode(type, NAN);
  }
  switch (op) {
    case Op::Sum:
      if (type == DataType::Bool) {
        return a + b != 0 ? 1 : 0;
      }
      return layout.isFloat() ? encode(type, decode(type, a) + decode(type, b))
                              : (a + b) & layout.allBits();
    case Op::Product:
      return layout.isFloat() ? encode(type, decode(type, a) * decode(type, b))
                              : (a * b) & layout.allBits();
    case Op::Min: return less(type, b, a) ? b : a;
    case Op::Max: return less(type, a, b) ? b : a;
    case Op::BitAnd: return a & b;
    case Op::BitOr: return a | b;
    case Op::BitXor: return a ^ b;
    case Op::Avg:
    case Op::Custom: break;
  }
  throw std::invalid_argument("the reference has no such operator on two elements");
}

uint64_t average(DataType type, std::span<const uint64_t> elements) {
  const Layout layout(type);
  if (layout.isFloat()) {
    long double sum = -0.0;  // It has a larger range than any of the types.
    for (const uint64_t element : elements) {
      sum += decode(type, element);
    }
    const auto viaDouble = static_cast<double>(sum) / static_cast<double>(elements.size());
    return encode(
        type, std::isfinite(viaDouble) ? viaDouble : static_cast<double>(sum / elements.size()));
  }
  __extension__ __int128 sum = 0;
  for (const uint64_t element : elements) {
    sum += isSignedInteger(type) ? decltype(sum){signExtend(type, element)} : element;
  }
  return static_cast<uint64_t>(sum / std::ssize(elements)) & layout.allBits();
}

double decode(DataType type, uint64_t bits) {
  const Layout layout(type);
  const uint64_t magnitude = bits % layout.signBit;
  if (magnitude > layout.infinity()) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  const auto exponent = static_cast<int>(magnitude / layout.leastNormal());
  const uint64_t significand =
      magnitude % layout.leastNormal() + (exponent > 0 ? layout.leastNormal() : 0);
  const double value =
      magnitude == layout.infinity()
          ? std::numeric_limits<double>::infinity()
          : std::ldexp(static_cast<double>(significand),
                       std::max(exponent, 1) - layout.bias() - layout.fractionBits);
  return bits >= layout.signBit ? -value : value;
}

uint64_t encode(DataType type, double value) {
  const Layout layout(type);
  if (std::isnan(value)) {
    return layout.infinity() + layout.leastNormal() / 2;
  }
  const uint64_t sign = std::signbit(value) ? layout.signBit : 0;
  const int exponent = std::max(std::ilogb(value), 1 - layout.bias());
  if (exponent > layout.bias()) {
    return sign + layout.infinity();
  }
  const double steps = std::nearbyint(std::ldexp(std::fabs(value), layout.fractionBits - exponent));
  const auto binades = static_cast<uint64_t>(exponent + layout.bias() - 1);
  return sign + binades * layout.leastNormal() + static_cast<uint64_t>(steps);
}

uint64_t randomElement(DataType type, std::mt19937_64& random) {
  if (type == DataType::Bool) {
    return random() % 2;
  }
  const Layout layout(type);
  const uint64_t any = random() % layout.signBit;
  const uint64_t fraction = any % layout.leastNormal();
  const uint64_t one = static_cast<uint64_t>(layout.bias()) * layout.leastNormal();
  const std::array<uint64_t, 12> magnitudes = {0,
                                               1,
                                               fraction,
                                               one,
                                               one + fraction,
                                               one + fraction,
                                               layout.infinity() - 1,
                                               layout.infinity(),
                                               layout.infinity() + fraction,
                                               any,
                                               any,
                                               any};
  const uint64_t magnitude = magnitudes[random() % magnitudes.size()];
  return random() % 2 * layout.signBit + magnitude;
}

}  // namespace regloo::reference
