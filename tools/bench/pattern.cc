#include "tools/bench/pattern.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>

#include "gloo/types.h"

namespace regloo::tools {

namespace {

using gloo::DataType;
using gloo::Op;

// A prime, so that tiles never line up with an algorithm's blocks.
constexpr size_t kTileElements = 8191;

constexpr size_t kRowElements = 680;  // Twelve to a tile.
constexpr double kDeviation = 0.01;
constexpr double kLargestGradient = 4 * kDeviation;

// The finaliser of SplitMix64.
uint64_t mix(uint64_t value) {
  value += 0x9e3779b97f4a7c15;
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

// Every whole number of this many bits is exact, both in the type and in a double.
int exactBits(DataType type) {
  switch (type) {
    case DataType::Bool: return 1;
    case DataType::BFloat16: return 8;
    case DataType::Float16: return 11;
    case DataType::Float32: return 24;
    default: return std::min(static_cast<int>(gloo::sizeOf(type)) * 8 - 1, 52);
  }
}

template <typename T>
void put(std::byte* element, T value) {
  std::memcpy(element, &value, sizeof value);
}

// An integer is never negative, so signed and unsigned integers have the same bits.
void encode(DataType type, double value, std::byte* element) {
  switch (type) {
    case DataType::Float16: return put(element, gloo::float16(value));
    case DataType::BFloat16: return put(element, gloo::bfloat16(value));
    case DataType::Float32: return put(element, static_cast<float>(value));
    case DataType::Float64: return put(element, value);
    default: break;
  }
  switch (gloo::sizeOf(type)) {
    case 1: return put(element, static_cast<uint8_t>(value));
    case 2: return put(element, static_cast<uint16_t>(value));
    case 4: return put(element, static_cast<uint32_t>(value));
    default: return put(element, static_cast<uint64_t>(value));
  }
}

template <typename T>
T get(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

// Written apart from the library's kernels, which it checks.
uint64_t combine(Op op, uint64_t a, uint64_t b) {
  switch (op) {
    case Op::Product: return a * b;
    case Op::Min: return std::min(a, b);
    case Op::Max: return std::max(a, b);
    case Op::BitAnd: return a & b;
    case Op::BitOr: return a | b;
    case Op::BitXor: return a ^ b;
    default: return a + b;
  }
}

template <typename Write>
Series::Table makeTable(DataType type, Write write) {
  const size_t elementSize = gloo::sizeOf(type);
  auto table = std::make_shared<std::vector<std::byte>>(kTileElements * elementSize);
  for (size_t entry = 0; entry < kTileElements; entry++) {
    write(entry, &(*table)[entry * elementSize]);
  }
  return table;
}

}  // namespace

Series::Series(Table table, size_t rotation)
    : table_(std::move(table)), elementSize_(table_->size() / kTileElements), rotation_(rotation) {}

Series Series::from(size_t count) const {
  Series rest = *this;
  rest.start_ += count;
  return rest;
}

// Calls `visit(offset, source, length)`, in bytes, for each run that is contiguous in the table.
template <typename Visit>
void Series::forEachRun(size_t count, uint64_t round, Visit visit) const {
  for (size_t done = 0; done < count;) {
    const size_t tile = (start_ + done) / kTileElements;
    const size_t inTile = (start_ + done) % kTileElements;
    const size_t entry = (mix(tile) % kTileElements + rotation_ + round + inTile) % kTileElements;
    const size_t length = std::min(count - done, kTileElements - std::max(entry, inTile));
    visit(done * elementSize_, &(*table_)[entry * elementSize_], length * elementSize_);
    done += length;
  }
}

void Series::write(std::byte* data, size_t count, uint64_t round) const {
  forEachRun(count, round, [data](size_t offset, const std::byte* source, size_t length) {
    std::memcpy(data + offset, source, length);
  });
}

void Series::compare(const std::byte* data, size_t count, uint64_t round,
                     const Mismatch& report) const {
  forEachRun(count, round, [&](size_t offset, const std::byte* source, size_t length) {
    if (std::memcmp(data + offset, source, length) == 0) {
      return;
    }
    for (size_t at = 0; at < length; at += elementSize_) {
      if (std::memcmp(data + offset + at, source + at, elementSize_) != 0) {
        report((offset + at) / elementSize_, source + at);
      }
    }
  });
}

Payloads::Payloads(DataType type)
    : table_(makeTable(type, [type](size_t entry, std::byte* element) {
        const uint64_t bits = mix(entry);
        std::memcpy(element, &bits, gloo::sizeOf(type));
        if (type == DataType::Bool) {
          *element &= std::byte{1};
        }
      })) {}

Series Payloads::of(int source) const {
  constexpr size_t kSourceStride = 1237;  // Far from a shift by a few rounds or elements.
  return {table_, source * kSourceStride};
}

Operands::Operands(DataType type, Op op, int contributors)
    : type_(type), op_(op), contributors_(contributors), active_(contributors) {
  const int bits = exactBits(type);
  const uint64_t limit = (uint64_t{1} << bits) - 1;
  if (op == Op::Sum || op == Op::Avg) {
    active_ = static_cast<int>(std::min<uint64_t>(contributors, limit));
    highest_ = limit / active_;
  } else if (op == Op::Product) {
    active_ = std::clamp(bits / 2, 1, contributors);
    lowest_ = bits > 1 ? 1 : 0;
    highest_ = (uint64_t{1} << (bits / active_)) - 1;
    identity_ = 1;
  } else {
    // More operands would drive all but an exclusive or to the same result everywhere.
    active_ = op == Op::BitXor ? contributors : std::min(contributors, 2);
    highest_ = limit;
    identity_ = op == Op::Min || op == Op::BitAnd ? limit : 0;
  }
}

uint64_t Operands::operand(int contributor, size_t entry) const {
  const bool active = (entry + contributor) % contributors_ < static_cast<size_t>(active_);
  return active ? lowest_ + mix(mix(contributor) + entry) % (highest_ - lowest_ + 1) : identity_;
}

Series Operands::of(int contributor) const {
  const auto write = [&](size_t entry, std::byte* element) {
    encode(type_, static_cast<double>(operand(contributor, entry)), element);
  };
  return {makeTable(type_, write), 0};
}

Series Operands::reduced() const {
  const auto write = [this](size_t entry, std::byte* element) {
    uint64_t total = operand(0, entry);
    for (int contributor = 1; contributor < contributors_; contributor++) {
      total = combine(op_, total, operand(contributor, entry));
    }
    encode(type_, static_cast<double>(total) / (op_ == Op::Avg ? contributors_ : 1), element);
  };
  return {makeTable(type_, write), 0};
}

Gradients::Gradients(DataType type, Op op, int contributors, double zeroRows)
    : type_(type),
      contributors_(contributors),
      divisor_(op == Op::Avg ? contributors : 1),
      zeroRows_(zeroRows) {}

double Gradients::operand(int contributor, size_t entry) const {
  const size_t row = entry / kRowElements;
  const auto zeroRowsBefore = [&](size_t end) {
    return std::lround(static_cast<double>(end) * zeroRows_);
  };
  if (zeroRowsBefore(row + 1) > zeroRowsBefore(row)) {
    return 0;
  }
  // The transform of Box and Muller.
  const uint64_t bits = mix(mix(contributor) + entry);
  const double radius = std::sqrt(-2 * std::log(std::ldexp((bits >> 32) + 1, -32)));
  const double angle = 2 * std::numbers::pi * std::ldexp(static_cast<uint32_t>(bits), -32);
  const double value = kDeviation * radius * std::cos(angle);
  std::array<std::byte, sizeof value> element{};
  encode(type_, std::clamp(value, -kLargestGradient, kLargestGradient), element.data());
  return valueOf(element.data());
}

double Gradients::result(size_t entry) const {
  double total = 0;
  for (int contributor = 0; contributor < contributors_; contributor++) {
    total += operand(contributor, entry);
  }
  return total / divisor_;
}

Series Gradients::of(int contributor) const {
  const auto write = [&](size_t entry, std::byte* element) {
    encode(type_, operand(contributor, entry), element);
  };
  return {makeTable(type_, write), 0};
}

Series Gradients::reduced() const {
  const auto write = [&](size_t entry, std::byte* element) {
    encode(type_, result(entry), element);
  };
  return {makeTable(type_, write), 0};
}

double Gradients::meanSquare() const {
  double sum = 0;
  for (size_t entry = 0; entry < kTileElements; entry++) {
    sum += std::pow(result(entry), 2);
  }
  return sum / kTileElements;
}

double Gradients::tolerance(gloo::Compression compression) const {
  const double ofCompression = compression == gloo::Compression::Int8       ? 1.0 / 126
                               : compression == gloo::Compression::BFloat16 ? 1.0 / 256
                                                                            : 0;
  const double ofEachRounding = ofCompression + std::ldexp(1, -exactBits(type_));
  return contributors_ * ofEachRounding * contributors_ * kLargestGradient / divisor_;
}

double Gradients::valueOf(const std::byte* element) const {
  switch (type_) {
    case DataType::Float16: return static_cast<float>(get<gloo::float16>(element));
    case DataType::BFloat16: return static_cast<float>(get<gloo::bfloat16>(element));
    case DataType::Float32: return get<float>(element);
    default: return get<double>(element);
  }
}

}  // namespace regloo::tools
