#include "engine/wire/cause.h"

#include <algorithm>

#include "common/bytes.h"

namespace regloo {
namespace {

// So that the text keeps most of a control frame.
constexpr size_t kMostCulprits = 256;

}  // namespace

Cause::Cause(ErrorCode code, std::vector<int> ranks, std::string text)
    : code(code), ranks(std::move(ranks)), text(std::move(text)) {
  std::vector<int>& all = this->ranks;
  std::ranges::sort(all);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  all.resize(std::min(all.size(), kMostCulprits));
}

std::string Cause::encode() const {
  std::string payload;
  if (!empty()) {
    payload.append(viewOf(code)).append(viewOf(static_cast<uint16_t>(ranks.size())));
    for (const int rank : ranks) {
      payload += viewOf(rank);
    }
  }
  return payload + text;
}

Cause Cause::decode(std::string_view payload) {
  ByteReader in(payload);
  const auto code = in.value<ErrorCode>();
  std::vector<int> ranks(std::min<size_t>(in.value<uint16_t>(), kMostCulprits));
  for (int& rank : ranks) {
    rank = in.value<int>();
  }
  if (in.overrun() || code > ErrorCode::LinkBroken) {
    return {ErrorCode::Other, {}, std::string(payload)};
  }
  return {code, std::move(ranks), std::string(in.rest())};
}

}  // namespace regloo
