#pragma once

#include <cstddef>
#include <optional>

#include "os/descriptor.h"
#include "os/mapped_memory.h"

namespace regloo {

/// Makes memory with no name, which vanishes with its last user and takes no room in /dev/shm.
/// Its pages are reserved now, so that a shortage is an error here and not a SIGBUS later.
Descriptor createSegment(size_t size);

/// A segment that takes no memory until parts of it are reserved.
Descriptor createSparseSegment(size_t size);
void reservePages(const Descriptor& segment, size_t offset, size_t size);
/// Gives them back to the system, whoever has them mapped. They read as zeros again.
void discardPages(const Descriptor& segment, size_t offset, size_t size) noexcept;
/// Throws unless the segment can never shrink.
size_t sealedSizeOf(const Descriptor& segment);

/// A segment in this process's address space.
class Mapping {
 public:
  Mapping() = default;
  /// Throws unless the segment has this size and can never shrink.
  Mapping(const Descriptor& segment, size_t size);

  char* data() const { return data_.get(); }

 private:
  MappedMemory data_;
};

/// Passes a segment over a Unix socket that has room for it, beside one byte.
void sendSegment(const Descriptor& socket, int segment, char mark = 0);

/// The next segment from a Unix socket; an empty Descriptor if it has not come yet.
Descriptor receiveSegment(const Descriptor& socket);

/// What came with some bytes of a Unix socket.
struct Delivery {
  bool ended = false;  ///< The other end has gone.
  bool any = false;
  std::optional<char> mark;  ///< That of a segment.
  Descriptor segment;        ///< Empty if the process had no descriptor left for it.
};
/// Reads some bytes, and drops them.
Delivery skipBytes(const Descriptor& socket);

}  // namespace regloo
