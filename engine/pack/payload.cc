#include "engine/pack/payload.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <string_view>

#include "kernels/floating_point_mode.h"
#include "kernels/workers.h"

namespace regloo {
namespace {

using PlainSize = uint32_t;
using PartSize = uint32_t;

constexpr size_t kPartBytes = Workers::kLeastPartBytes;
constexpr size_t kMostParts = kMostPackedBytes / kPartBytes;

/// How the whole blocks of a payload are divided.
struct Parts {
  Parts(const Codec& codec, size_t plainSize)
      : blocks(plainSize / codec.blockBytes),
        blocksInPart(kPartBytes / codec.blockBytes),
        count((blocks + blocksInPart - 1) / blocksInPart) {}

  size_t blocksIn(size_t part) const {
    return std::min(blocksInPart, blocks - part * blocksInPart);
  }

  size_t blocks;
  size_t blocksInPart;
  size_t count;
};

}  // namespace

Packing packingFor(gloo::DataType type, gloo::Compression compression) {
  if (isLossy(compression) && findCodec(type, compression) == nullptr) {
    compression = gloo::Compression::Auto;
  }
  return findCodec(type, compression) != nullptr ? Packing(type, compression) : Packing();
}

ByteSpan packPayload(Packing packing, ByteSpan plain, AlignedBuffer& room, float* residual) {
  const Codec& codec = *codecOf(packing);
  const Parts parts(codec, plain.size);
  const auto size = static_cast<PlainSize>(plain.size);
  const size_t stride = sizeof(PartSize) + kPartBytes + parts.blocksInPart;
  char* const start =
      room.reserve(sizeof size + parts.count * sizeof(PartSize) + plain.size + parts.blocks);
  std::memcpy(start, &size, sizeof size);
  char* end = start + sizeof size;

  std::array<ByteSpan, kMostParts> packed{};
  const auto pack = [&](size_t part, char* place) {
    const DefaultFloatingPointMode mode;
    const PartSize bytes =
        codec.pack(place + sizeof bytes, plain.data + part * kPartBytes, parts.blocksIn(part),
                   residualAt(residual, part * kPartBytes));
    std::memcpy(place, &bytes, sizeof bytes);
    packed[part] = {place, sizeof bytes + bytes};
  };
  const bool shared = Workers::width() > 1;
  if (shared) {
    Workers::forEach(parts.count, [&](size_t part) { pack(part, end + part * stride); });
  }
  for (size_t part = 0; part < parts.count; end += packed[part++].size) {
    if (shared) {
      std::memmove(end, packed[part].data, packed[part].size);
    } else {
      pack(part, end);
    }
  }
  end = std::copy(plain.data + parts.blocks * codec.blockBytes, plain.data + plain.size, end);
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

  const Parts parts(codec, size);
  std::array<std::string_view, kMostParts> packed{};
  std::string_view left(payload.data + sizeof(PlainSize), payload.size - sizeof(PlainSize) - rest);
  for (size_t part = 0; part < parts.count; part++) {
    PartSize bytes = 0;
    if (left.copy(reinterpret_cast<char*>(&bytes), sizeof bytes) < sizeof bytes ||
        bytes > left.size() - sizeof bytes) {
      return false;
    }
    packed[part] = left.substr(sizeof bytes, bytes);
    left.remove_prefix(sizeof bytes + bytes);
  }
  std::atomic<bool> sound = left.empty();
  Workers::forEach(parts.count, [&](size_t part) {
    const DefaultFloatingPointMode mode;
    if (!codec.unpack(plain + part * kPartBytes, parts.blocksIn(part), packed[part].data(),
                      packed[part].size())) {
      sound = false;
    }
  });
  return sound;
}

size_t quantise(Packing packing, char* data, size_t size, float* residual) {
  const Codec& codec = *codecOf(packing);
  size -= size % codec.blockBytes;
  Workers::forEachRun(size / codec.blockBytes, codec.blockBytes, [&](size_t first, size_t count) {
    const DefaultFloatingPointMode mode;
    const size_t end = (first + count) * codec.blockBytes;
    std::array<char, 4096> tile;
    for (size_t done = first * codec.blockBytes; done < end; done += tile.size()) {
      const size_t blocks = std::min(tile.size(), end - done) / codec.blockBytes;
      const size_t packed =
          codec.pack(tile.data(), data + done, blocks, residualAt(residual, done));
      codec.unpack(data + done, blocks, tile.data(), packed);
    }
  });
  return size;
}

}  // namespace regloo
