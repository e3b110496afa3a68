#pragma once

#include <optional>

#include "common/aligned_buffer.h"
#include "engine/wire/frame.h"
#include "kernels/codec.h"

// A packed payload is its plain size in 4 bytes, parts, and the bytes that fill no block as they
// are. A part is its packed size in 4 bytes and then the blocks of 64 KiB, so that several threads
// can pack and unpack one payload.
namespace regloo {

/// No packed frame is larger, before or after unpacking.
constexpr size_t kMostPackedBytes = size_t{256} << 10;

inline const Codec* codecOf(Packing packing) {
  return findCodec(packing.type(), packing.compression());
}

/// The part of a residual that belongs to the element so many bytes on. Null stays null.
inline float* residualAt(float* residual, size_t bytes) {
  const size_t index = bytes / sizeof(float);
  return residual != nullptr ? residual + index : nullptr;
}

/// What a call's elements may be sent as. A type that has no such lossy codec is packed exactly.
Packing packingFor(gloo::DataType type, gloo::Compression compression);

/// The result lies in `room`. For `residual`, see `Codec`.
ByteSpan packPayload(Packing packing, ByteSpan plain, AlignedBuffer& room, float* residual);

/// Nothing if the payload cannot be one of that packing.
std::optional<size_t> plainSizeOf(Packing packing, ByteSpan payload);
/// For a payload that has a plain size. Returns false if it is malformed.
bool unpackPayload(Packing packing, ByteSpan payload, char* plain);

/// Gives the whole blocks at `data` the values that a receiver would get, and returns their size.
size_t quantise(Packing packing, char* data, size_t size, float* residual);

}  // namespace regloo
