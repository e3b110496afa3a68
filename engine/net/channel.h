#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/net/inbox.h"
#include "engine/net/outbox.h"

namespace regloo {

/// Messages in one direction take turns, in the order of their steps.
struct Turns {
  uint32_t planned = 0;
  uint32_t finished = 0;
};

/// A collective's two streams with one other rank. It hands out whole elements, wherever frames
/// and links have cut them, and checks the length of each message. `left` is always what remains
/// of the present one.
class Channel {
 public:
  Channel(int rank, Task& owner, CallBuffers& buffers, NetState& net);

  void open(Member& member, const Key& key, uint64_t fingerprint);
  void close();
  bool isOpen() const { return open_; }
  /// Swaps the inbox that stood in for the stream with the stream's own.
  void adopt(std::unique_ptr<Inbox>& stream);

  /// At least one element, or nothing if none has arrived. An empty message gives an empty span.
  std::optional<ByteSpan> peek(size_t left, size_t elementSize);
  void consume(size_t size);
  /// Moves up to `room` bytes to `destination`, of which it copies at most `most` itself.
  std::optional<size_t> read(char* destination, size_t left, size_t most, size_t room);

  Inbox& inbox() const { return *inbox_; }

  const int rank;
  Outbox outbox;
  Turns receives;
  Turns sends;

 private:
  Task& owner_;
  CallBuffers& buffers_;
  std::unique_ptr<Inbox> inbox_;
  std::vector<char> straddler_;  // An element that arrived in parts.
  bool open_ = false;
};

}  // namespace regloo
