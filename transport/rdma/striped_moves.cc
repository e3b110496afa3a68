#include "transport/rdma/striped_moves.h"

#include <algorithm>

#include "common/bytes.h"

namespace regloo::rdma {
namespace {

// A piece of a large message then has a part for each of four NICs.
constexpr size_t kLeastPartBytes = size_t{128} << 10;
// That keeps the key short.
constexpr size_t kMostParts = 4;

struct StripedMove final : Move {
  bool finished() override {
    bool all = true;
    for (const auto& part : parts) {
      all = part->finished() && all;
    }
    return all;
  }

  std::vector<std::unique_ptr<Move>> parts;
};

}  // namespace

std::unique_ptr<Region> StripedRegion::over(std::span<const size_t> rails, char* data, size_t size,
                                            const Admit& admit) {
  const size_t parts =
      std::clamp<size_t>(size / kLeastPartBytes, 1, std::min(rails.size(), kMostParts));
  auto whole = std::make_unique<StripedRegion>();
  for (size_t index = 0; index < parts; index++) {
    const size_t left = size - whole->size_;
    const size_t share = index + 1 == parts ? left : left / (parts - index) / 4096 * 4096;
    auto part = admit(rails[index], data + whole->size_, share);
    if (!part) {
      break;
    }
    whole->size_ += part->size();
    whole->key_.append(viewOf(static_cast<uint8_t>(rails[index])));
    whole->key_.append(viewOf(uint64_t{part->size()}));
    appendText<uint16_t>(whole->key_, part->key());
    whole->parts_.push_back(std::move(part));
  }
  return whole->parts_.empty() ? nullptr : std::move(whole);
}

std::unique_ptr<Move> startStripedMove(
    const Move::Order& order,
    const std::function<std::unique_ptr<Move>(size_t rail, const Move::Order& part)>& start) {
  auto move = std::make_unique<StripedMove>();
  Move::Order left = order;
  for (ByteReader in(order.key); left.size > 0;) {
    const size_t rail = in.value<uint8_t>();
    const auto size = in.value<uint64_t>();
    const std::string_view key = in.text<uint16_t>();
    if (in.overrun()) {
      throw gloo::IoException("the remote key does not cover the range");
    }
    if (left.offset >= size) {
      left.offset -= size;
      continue;
    }
    const size_t here = std::min<size_t>(left.size, size - left.offset);
    if (!move->parts.emplace_back(start(
            rail, {order.writes, left.local, here, std::string(key), left.offset, order.memory}))) {
      return nullptr;
    }
    left.local += here;
    left.size -= here;
    left.offset = 0;
  }
  return move;
}

}  // namespace regloo::rdma
