#pragma once

#include <cstddef>

#include "gloo/compression.h"
#include "gloo/data_type.h"
#include "gloo/short_names.h"

namespace regloo {

/// The elements that share a scale in a lossy codec.
constexpr size_t kQuantisedElements = 16;

using gloo::detail::isLossy;

/// Packs whole blocks of one element type, at any alignment. Every CPU gives the same bytes.
///
/// A lossy codec must run in the `DefaultFloatingPointMode`. It shrinks every block to the same
/// size, and gives back unchanged a block that has been through it before.
struct Codec {
  size_t blockBytes = 0;
  /// Returns the packed size, which exceeds the plain one by at most a byte for each block. A lossy
  /// codec adds what it leaves out of each element to `residual`, unless that is null.
  size_t (*pack)(char* packed, const char* plain, size_t blocks, float* residual) = nullptr;
  /// Takes any bytes, and returns whether they are just so many blocks.
  bool (*unpack)(char* plain, size_t blocks, const char* packed, size_t size) = nullptr;
};

/// The fastest that this CPU has, or null if there is none. That of `Auto` is exact.
const Codec* findCodec(gloo::DataType type, gloo::Compression compression);

}  // namespace regloo
