#include "os/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "gloo/transport/link.h"

namespace regloo {
namespace {

constexpr const char* kOtherLayout =
    "its shared memory has another layout; run one version on all ranks";

/// A few bytes, with room for one descriptor beside them.
struct Envelope {
  static constexpr size_t kMostBytes = 64;

  explicit Envelope(size_t size = 1) : part{bytes.data(), size} {
    message.msg_iov = &part;
    message.msg_iovlen = 1;
    message.msg_control = control.data();
    message.msg_controllen = control.size();
  }
  Envelope(const Envelope&) = delete;

  ssize_t receive(const Descriptor& socket) {
    message.msg_controllen = CMSG_LEN(sizeof(int));  // The padding would admit a second.
    return ::recvmsg(socket.get(), &message, MSG_CMSG_CLOEXEC);
  }

  /// The one that has been received, if any.
  Descriptor takeSegment() const {
    const cmsghdr* const header = CMSG_FIRSTHDR(&message);
    if (header == nullptr || header->cmsg_type != SCM_RIGHTS) {
      return {};
    }
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(header), sizeof fd);
    return {fd, "recvmsg"};
  }

  std::array<char, kMostBytes> bytes{};
  iovec part;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{};
};

[[noreturn]] void throwNoRoomForSegment() {
  errno = EMFILE;
  throwSystemError("receiving shared memory");
}

// A device that has too many callers closes some unread. One that refuses an offer reads it first.
void throwIfDroppedUnread() {
  if (errno == ECONNRESET || errno == EPIPE) {
    throw gloo::transport::Congested("it dropped the call unread, as if it had too many callers");
  }
}

}  // namespace

Descriptor createSegment(size_t size) {
  Descriptor segment = createSparseSegment(size);
  reservePages(segment, 0, size);
  return segment;
}

Descriptor createSparseSegment(size_t size) {
  // Past this limit the kernel would not just refuse, but end the process with SIGXFSZ.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) {
    throw gloo::IoException(gloo::MakeString(size, " bytes of shared memory exceed the limit of ",
                                             limit.rlim_cur,
                                             " on files; raise it with `ulimit -f`"));
  }
  Descriptor segment(::memfd_create("regloo", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create");
  if (::ftruncate(segment.get(), static_cast<off_t>(size)) != 0 ||
      ::fcntl(segment.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    throwSystemError("sealing shared memory");
  }
  return segment;
}

void reservePages(const Descriptor& segment, size_t offset, size_t size) {
  // A signal undoes a whole call, so a large one might never finish under a profiler.
  constexpr size_t kMostAtOnce = size_t{4} << 20;
  for (size_t done = 0; done < size;) {
    const size_t part = std::min(size - done, kMostAtOnce);
    if (::fallocate(segment.get(), 0, static_cast<off_t>(offset + done),
                    static_cast<off_t>(part)) == 0) {
      done += part;
    } else if (errno != EINTR) {
      throwSystemError(gloo::MakeString("reserving ", size, " bytes of shared memory"));
    }
  }
}

void discardPages(const Descriptor& segment, size_t offset, size_t size) noexcept {
  ::fallocate(segment.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
              static_cast<off_t>(size));
}

size_t sealedSizeOf(const Descriptor& segment) {
  struct stat status {};
  const int seals = ::fcntl(segment.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(segment.get(), &status) != 0) {
    throw gloo::IoException(kOtherLayout);
  }
  return status.st_size;
}

Mapping::Mapping(const Descriptor& segment, size_t size) {
  if (sealedSizeOf(segment) != size) {
    throw gloo::IoException(kOtherLayout);
  }
  data_ = mapSharedMemory(segment, size);
}

void sendSegment(const Descriptor& socket, int segment, char mark) {
  Envelope envelope;
  envelope.bytes[0] = mark;
  cmsghdr* const header = CMSG_FIRSTHDR(&envelope.message);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  header->cmsg_len = CMSG_LEN(sizeof(int));
  std::memcpy(CMSG_DATA(header), &segment, sizeof segment);
  if (::sendmsg(socket.get(), &envelope.message, MSG_NOSIGNAL) != 1) {
    throwIfDroppedUnread();
    throwSystemError("passing shared memory");
  }
}

Descriptor receiveSegment(const Descriptor& socket) {
  Envelope envelope;
  const ssize_t got = envelope.receive(socket);
  if (got < 0) {
    if (wouldBlock()) {
      return {};
    }
    throwIfDroppedUnread();
  }
  Descriptor segment = got > 0 ? envelope.takeSegment() : Descriptor();
  if (segment.get() < 0) {
    if ((envelope.message.msg_flags & MSG_CTRUNC) != 0) {
      throwNoRoomForSegment();
    }
    throw gloo::IoException("it hung up without offering shared memory");
  }
  return segment;
}

// A read ends with the byte that a descriptor came with.
Delivery skipBytes(const Descriptor& socket) {
  Envelope envelope(Envelope::kMostBytes);
  const ssize_t got = envelope.receive(socket);
  Delivery delivery;
  delivery.ended = got == 0 || (got < 0 && !wouldBlock());
  delivery.any = got > 0;
  if (delivery.any) {
    delivery.segment = envelope.takeSegment();
    if (delivery.segment.get() >= 0 || (envelope.message.msg_flags & MSG_CTRUNC) != 0) {
      delivery.mark = envelope.bytes[got - 1];
    }
  }
  return delivery;
}

}  // namespace regloo
