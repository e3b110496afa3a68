#include "engine/pack/payload.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/floating_point_mode.h"

namespace regloo {
namespace {

using PlainSize = uint32_t;

}  // namespace

Packing packingFor(gloo::DataType type, gloo::Compression compression) {
  if (isLossy(compression) && findCodec(type, compression) == nullptr) {
    compression = gloo::Compression::Auto;
  }
  return findCodec(type, compression) != nullptr ? Packing(type, compression) : Packing();
}

ByteSpan packPayload(Packing packing, ByteSpan plain, AlignedBuffer& room, float* residual) {
  const Codec& codec = *codecOf(packing);
  const size_t blocks = plain.size / codec.blockBytes;
  const auto size = static_cast<PlainSize>(plain.size);
  char* end = room.reserve(sizeof size + plain.size + blocks);
  std::memcpy(end, &size, sizeof size);
  end += sizeof size;
  const DefaultFloatingPointMode mode;
  end += codec.pack(end, plain.data, blocks, residual);
  end = std::copy(plain.data + blocks * codec.blockBytes, plain.data + plain.size, end);
  return {room.data(), static_cast<size_t>(end - room.data())};
}

std::optional<size_t> plainSizeOf(Packing packing, ByteSpan payload) {
  PlainSize size = 0;
  const Codec* const codec = codecOf(packing);
  if (codec == nullptr || payload.size < sizeof size) {
    return std::nullopt;
  }
  std::memcpy(&size, payload.data, sizeof size);
  const bool fits = size > 0 && size <= kMostPackedBytes &&
                    sizeof size + size % codec->blockBytes <= payload.size;
  return fits ? std::optional(size) : std::nullopt;
}

bool unpackPayload(Packing packing, ByteSpan payload, char* plain) {
  const Codec& codec = *codecOf(packing);
  const size_t size = plainSizeOf(packing, payload).value_or(0);
  const size_t rest = size % codec.blockBytes;
  std::copy_n(payload.data + payload.size - rest, rest, plain + size - rest);
  const DefaultFloatingPointMode mode;
  return codec.unpack(plain, size / codec.blockBytes, payload.data + sizeof(PlainSize),
                      payload.size - sizeof(PlainSize) - rest);
}

size_t quantise(Packing packing, char* data, size_t size, float* residual) {
  const Codec& codec = *codecOf(packing);
  size -= size % codec.blockBytes;
  const DefaultFloatingPointMode mode;
  std::array<char, 4096> tile;
  for (size_t done = 0; done < size; done += tile.size()) {
    const size_t blocks = std::min(tile.size(), size - done) / codec.blockBytes;
    const size_t packed = codec.pack(tile.data(), data + done, blocks, residualAt(residual, done));
    codec.unpack(data + done, blocks, tile.data(), packed);
  }
  return size;
}

}  // namespace regloo
