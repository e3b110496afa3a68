// A packed payload. The first byte is its packing, as a frame's header has it.

#include <bit>
#include <cmath>

#include "common/bytes.h"
#include "engine/pack/payload.h"
#include "tests/fuzz/targets.h"

namespace regloo::fuzz {
namespace {

bool run(std::string_view input) {
  const auto packing = std::bit_cast<Packing>(takeByte(input));
  const std::optional<size_t> size = plainSizeOf(packing, {input.data(), input.size()});
  if (!size) {
    return false;
  }
  std::vector<char> plain(*size);
  if (!unpackPayload(packing, {input.data(), input.size()}, plain.data())) {
    return false;
  }
  // A lossy payload may have a scale that no packer would choose.
  if (packing.isLossy()) {
    quantise(packing, plain.data(), plain.size(), nullptr);
  }
  AlignedBuffer room;
  const ByteSpan again = packPayload(packing, {plain.data(), plain.size()}, room, nullptr);
  std::vector<char> second(plain.size());
  require(unpackPayload(packing, again, second.data()) && second == plain,
          "what has been unpacked survives being packed again");
  return true;
}

Inputs seeds() {
  using gloo::Compression;
  using gloo::DataType;
  // Blocks that are dense, sparse, zero and random, and some bytes that fill none.
  std::vector<float> values(661);
  for (size_t index = 0; index < values.size(); index++) {
    const auto sine = static_cast<float>(std::sin(index));
    const std::array kinds{sine, index % 5 == 0 ? sine : 0, 0.0F, std::exp(80 * sine), sine};
    values[index] = kinds[index / 128 % kinds.size()];
  }
  Inputs inputs;
  AlignedBuffer room;
  for (const auto type :
       {DataType::Float16, DataType::BFloat16, DataType::Float32, DataType::Float64}) {
    for (const auto compression : {Compression::Auto, Compression::BFloat16, Compression::Int8}) {
      const Packing packing = packingFor(type, compression);
      const ByteSpan payload = packPayload(
          packing, {reinterpret_cast<char*>(values.data()), values.size() * sizeof(float)}, room,
          nullptr);
      inputs.push_back(std::string(viewOf(packing)).append(payload.data, payload.size));
    }
  }
  return inputs;
}

}  // namespace

const Target kPacked{"packed", run, seeds};

}  // namespace regloo::fuzz
