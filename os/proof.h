#pragma once

#include <array>
#include <initializer_list>
#include <string_view>

#include "common/bytes.h"

// The parts of a challenge and response.
namespace regloo {

using Nonce = std::array<char, 16>;
using Proof = std::array<char, 32>;

Nonce randomNonce();

/// HMAC-SHA-256 of the parts, one after another.
Proof prove(std::string_view key, std::initializer_list<std::string_view> parts);

/// Takes the same time wherever they differ.
bool sameProof(const Proof& first, const Proof& second);

}  // namespace regloo
