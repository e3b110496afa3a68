#pragma once

#include <memory>
#include <stdexcept>
#include <vector>

#include "gloo/transport/link.h"

// Drives links from one thread, as the library does. Whatever goes wrong in the test's own terms,
// such as a wrong byte, throws a std::logic_error.
namespace regloo::test {

using gloo::transport::ByteSpan;
using gloo::transport::Link;
using gloo::transport::Transport;

/// One direction of a link. Every byte depends on its position, and is checked on arrival.
class Flow {
 public:
  /// Either end may be null. Flows of different seeds have different bytes.
  Flow(Link* writer, Link* reader, size_t seed = 0);

  /// Offers the next bytes once, then overwrites its copy of them. Returns how many were taken.
  size_t offer(size_t headSize, size_t bodySize, uint64_t bodyId = 0);
  /// Offers bodies until the link keeps refusing them.
  void fill();
  /// Each takes at most `most` bytes, once.
  size_t peekAndRelease(size_t most);
  size_t receive(size_t most);
  /// Reads all that was sent.
  void drain();
  /// Moves this many more bytes, and all before them, from end to end.
  void transfer(size_t size);
  /// Reads until the link throws.
  void readToTheEnd();

  size_t sent = 0;
  size_t received = 0;

 private:
  const char* bytesAt(size_t position) const;
  void check(ByteSpan arrived);

  Link* writer_;
  Link* reader_;
  size_t seed_;
  std::vector<char> buffer_;
};

/// Arms a link, polls it without waiting, and disarms it. Returns whether it signalled.
bool doze(Link& link);

std::unique_ptr<Link> acceptOne(Transport& transport);

/// Both ends of a link that has carried a byte each way.
struct Connection {
  Connection(Transport& from, Transport& to);

  std::unique_ptr<Link> dialled;
  std::unique_ptr<Link> accepted;
};

}  // namespace regloo::test
