#include "transport/rdma/side_channel.h"

#include "common/bytes.h"

namespace regloo::rdma {
namespace {

constexpr size_t kMostNoteBytes = 8192;
// A peer that asks without reading the answers gets no more.
constexpr size_t kMostUnsentBytes = 8 * kMostNoteBytes;

}  // namespace

void SideChannel::tell(Kind kind, std::string_view text) {
  text = text.substr(0, kMostNoteBytes);
  if (unsent_.size() < kMostUnsentBytes) {
    unsent_ += viewOf(Head{kind, 0, static_cast<uint16_t>(text.size())});
    unsent_ += text;
  }
  write();
}

void SideChannel::write() try {
  if (!unsent_.empty()) {
    const size_t taken = socket_->send({unsent_.data(), unsent_.size()}, {}, 0);
    socket_->flush();
    unsent_.erase(0, taken);
    spoken_ |= taken > 0;
  }
} catch (const gloo::IoException&) {
  unsent_.clear();
}

bool SideChannel::fill(size_t size) {
  while (unread_.size() < size) {
    const auto arrived = socket_->peek(size - unread_.size());
    const size_t taken = std::min(arrived.size, size - unread_.size());
    if (taken == 0) {
      return false;
    }
    unread_.append(arrived.data, taken);
    socket_->release(taken);
  }
  return true;
}

std::optional<SideChannel::Note> SideChannel::next() {
  write();
  if (!fill(sizeof(Head))) {
    return std::nullopt;
  }
  const auto head = ByteReader(unread_).value<Head>();
  if (head.kind < Kind::Hello || head.kind > Kind::Farewell || head.size > kMostNoteBytes) {
    throw gloo::IoException("it does not speak this protocol");
  }
  if (!fill(sizeof head + head.size)) {
    return std::nullopt;
  }
  Note note{head.kind, unread_.substr(sizeof head)};
  unread_.clear();
  return note;
}

}  // namespace regloo::rdma
