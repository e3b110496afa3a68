#include "os/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "gloo/transport/link.h"

namespace regloo {
namespace {

/// One byte, with room for one descriptor beside it.
struct Envelope {
  Envelope() {
    message.msg_iov = &part;
    message.msg_iovlen = 1;
    message.msg_control = control.data();
    message.msg_controllen = control.size();
  }
  Envelope(const Envelope&) = delete;

  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{};
};

// A device that has too many callers closes some unread. One that refuses an offer reads it first.
void throwIfDroppedUnread() {
  if (errno == ECONNRESET || errno == EPIPE) {
    throw gloo::transport::Congested("it dropped the call unread, as if it had too many callers");
  }
}

}  // namespace

Descriptor createSegment(size_t size) {
  // Past this limit the kernel would not just refuse, but end the process with SIGXFSZ.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) {
    throw gloo::IoException(gloo::MakeString(size, " bytes of shared memory exceed the limit of ",
                                             limit.rlim_cur,
                                             " on files; raise it with `ulimit -f`"));
  }
  Descriptor segment(::memfd_create("regloo", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create");
  while (::fallocate(segment.get(), 0, 0, static_cast<off_t>(size)) != 0) {
    if (errno != EINTR) {
      throwSystemError(gloo::MakeString("reserving ", size, " bytes of shared memory"));
    }
  }
  if (::fcntl(segment.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    throwSystemError("sealing shared memory");
  }
  return segment;
}

Mapping::Mapping(const Descriptor& segment, size_t size) {
  struct stat status {};
  const int seals = ::fcntl(segment.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(segment.get(), &status) != 0 ||
      static_cast<size_t>(status.st_size) != size) {
    throw gloo::IoException("its shared memory has another layout; run one version on all ranks");
  }
  data_ = mapSharedMemory(segment, size);
}

void sendSegment(const Descriptor& socket, const Descriptor& segment) {
  Envelope envelope;
  cmsghdr* const header = CMSG_FIRSTHDR(&envelope.message);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  header->cmsg_len = CMSG_LEN(sizeof(int));
  const int fd = segment.get();
  std::memcpy(CMSG_DATA(header), &fd, sizeof fd);
  if (::sendmsg(socket.get(), &envelope.message, MSG_NOSIGNAL) != 1) {
    throwIfDroppedUnread();
    throwSystemError("passing shared memory");
  }
}

Descriptor receiveSegment(const Descriptor& socket) {
  Envelope envelope;
  envelope.message.msg_controllen = CMSG_LEN(sizeof(int));  // The padding would admit a second.
  const ssize_t got = ::recvmsg(socket.get(), &envelope.message, MSG_CMSG_CLOEXEC);
  if (got < 0) {
    if (wouldBlock()) {
      return {};
    }
    throwIfDroppedUnread();
  }
  const cmsghdr* const header = got > 0 ? CMSG_FIRSTHDR(&envelope.message) : nullptr;
  if (header == nullptr || header->cmsg_type != SCM_RIGHTS) {
    if ((envelope.message.msg_flags & MSG_CTRUNC) != 0) {
      errno = EMFILE;
      throwSystemError("receiving shared memory");
    }
    throw gloo::IoException("it hung up without offering shared memory");
  }
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(header), sizeof fd);
  return {fd, "recvmsg"};
}

}  // namespace regloo
