#include "transport/tcp/link.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "common/aligned_buffer.h"
#include "common/errors.h"
#include "gloo/common/error.h"
#include "os/net/socket.h"
#include "os/net/socket_owner.h"
#include "os/net/tcp_health.h"

namespace regloo::tcp {
namespace {

using gloo::transport::ByteSpan;

constexpr size_t kPieceBytes = size_t{256} << 10;
// One read brings a small message together with its header.
constexpr size_t kReadAheadBytes = size_t{16} << 10;
// Up to here, joining head and body costs less than a gathering write.
constexpr size_t kJoinBytes = 2048;
// With its headers, such a segment fits the least MTU that IPv6 allows.
constexpr size_t kAlwaysPassingBytes = 1200;

class TcpLink final : public gloo::transport::Link {
 public:
  TcpLink(Descriptor socket, std::string remote, bool dialled, std::shared_ptr<const Scope> scope)
      : socket_(std::move(socket)),
        remote_(std::move(remote)),
        scope_(std::move(scope)),
        dialled_(dialled) {
    const int on = 1;
    ::setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    keepAlive(socket_.get());
  }

  // Closing with bytes unread would reset the connection, and lose what has yet to be delivered.
  ~TcpLink() override {
    // MSG_TRUNC copies nothing, but sanitizers take the buffer to be written.
    std::array<char, kJoinBytes> sink;
    size_t unread = unreadBytes(socket_.get());
    while (unread > 0 && ::recv(socket_.get(), sink.data(), sink.size(), MSG_TRUNC) > 0) {
      unread -= std::min(unread, sink.size());
    }
  }

  size_t send(ByteSpan head, ByteSpan body, uint64_t /*bodyId*/) override {
    const size_t total = head.size + body.size;
    ssize_t sent = 0;
    if (total <= kJoinBytes) {
      std::array<char, kJoinBytes> joined;
      std::copy_n(body.data, body.size, std::copy_n(head.data, head.size, joined.data()));
      sent = ::send(socket_.get(), joined.data(), total, MSG_NOSIGNAL);
    } else {
      std::array parts{iovec{const_cast<char*>(head.data), head.size},
                       iovec{const_cast<char*>(body.data), body.size}};
      msghdr message{};
      message.msg_iov = parts.data();
      message.msg_iovlen = parts.size();
      sent = ::sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    }
    const size_t taken = bytesMoved(sent);
    full_ = taken < total;
    connected_ |= taken > 0;
    return taken;
  }

  ByteSpan peek(size_t wanted) override {
    if (begin_ == end_) {
      const size_t size = std::clamp(wanted, kReadAheadBytes, kPieceBytes);
      end_ = read(buffer_.reserve(size > kReadAheadBytes ? kPieceBytes : size), size);
      begin_ = 0;
    }
    return {buffer_.data() + begin_, end_ - begin_};
  }

  void release(size_t size) override { begin_ += size; }

  size_t receive(char* destination, size_t size) override {
    const bool direct = begin_ == end_ && size >= kReadAheadBytes;
    return direct ? read(destination, size) : Link::receive(destination, size);
  }

  size_t unsent() override { return unsentBytes(socket_.get()); }
  size_t unacknowledged() override { return unacknowledgedBytes(socket_.get()); }

  std::string trouble() override {
    const std::optional<size_t> segment = resentSegmentBytes(socket_.get());
    if (!heard_ || !segment || *segment <= kAlwaysPassingBytes) {
      return {};
    }
    return gloo::MakeString("packets with ", *segment, " bytes to ", remote_,
                            " get lost every time. If small calls work, the path drops large"
                            " packets: lower the interface's MTU to that of the path");
  }

  pollfd arm(bool sending) override {
    // With room to spare the wait is for `unsent`, so let "writable" mean that all has left.
    awaitingDeparture_ = sending && !full_;
    if (awaitingDeparture_) {
      setWritableOnlyWhenSent(socket_.get(), true);
    }
    return {socket_.get(), static_cast<short>(sending ? POLLIN | POLLOUT : POLLIN), 0};
  }

  void disarm(bool /*signalled*/) override {
    if (awaitingDeparture_) {
      setWritableOnlyWhenSent(socket_.get(), false);
    }
  }

  size_t pieceBytes() const override { return kPieceBytes; }

 private:
  size_t read(char* destination, size_t size) {
    requireScope();
    const ssize_t got = ::recv(socket_.get(), destination, size, 0);
    if (got == 0) {
      throwBroken();
    }
    if (got > 0 && !std::exchange(heard_, true)) {
      // One that has hung up already has no owner, and cannot finish a handshake.
      stranger_ = ownerOfOtherEnd(socket_) != ::geteuid() && !hasHungUp(socket_.get());
      requireScope();
    }
    return bytesMoved(got);
  }

  void requireScope() const {
    if (stranger_ && *scope_ == Scope::ThisUser) {
      throw gloo::transport::Refusal(
          remote_ +
          " is not known to be a process of this user, and a job on one host admits no others. Run"
          " all ranks as one user, or give them a REGLOO_SECRET");
    }
  }

  size_t bytesMoved(ssize_t result) {
    if (result < 0 && !wouldBlock()) {
      error_ = error_ != 0 ? error_ : errno;
      throwBroken();
    }
    return std::max<ssize_t>(result, 0);
  }

  [[noreturn]] void throwBroken() const {
    if (error_ == 0) {
      throw gloo::IoException(remote_ + " hung up");
    }
    // A full listener lets the call seem connected, and then resets or ignores it.
    if (dialled_ && !heard_ && (error_ == ECONNRESET || (error_ == ETIMEDOUT && connected_))) {
      throw gloo::transport::Congested(
          remote_ + ": " + errnoText(error_) +
          " before it answered (its queue of calls is probably full; raise net.core.somaxconn)");
    }
    throwSocketError(error_, remote_);
  }

  Descriptor socket_;
  std::string remote_;
  std::shared_ptr<const Scope> scope_;
  bool dialled_;
  bool heard_ = false;
  bool stranger_ = false;  // Of another user or another host.
  bool connected_ = false;
  int error_ = 0;  // The kernel reports the cause only once, to a read or to a write.
  AlignedBuffer buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;
  bool full_ = false;
  bool awaitingDeparture_ = false;
};

}  // namespace

std::unique_ptr<gloo::transport::Link> makeLink(Descriptor socket, std::string remote, bool dialled,
                                                std::shared_ptr<const Scope> scope) {
  return std::make_unique<TcpLink>(std::move(socket), std::move(remote), dialled, std::move(scope));
}

void throwSocketError(int error, const std::string& remote) {
  const std::string message = remote + ": " + errnoText(error);
  switch (error) {
    case EACCES:
    case EPERM:
    case ETIMEDOUT:
      throw gloo::transport::Unreachable(
          message +
          " (if a firewall is in the way, open some ports and name them in REGLOO_PORTS)");
    case EADDRNOTAVAIL:
    case EAFNOSUPPORT:
    case EHOSTDOWN:
    case EHOSTUNREACH:
    case EINVAL:  // A black-hole route, or a link-local address with no interface to go by.
    case ENETDOWN:
    case ENETUNREACH:
    case ENONET: throw gloo::transport::Unreachable(message);
    default: throw gloo::transport::Reset(message);
  }
}

}  // namespace regloo::tcp
