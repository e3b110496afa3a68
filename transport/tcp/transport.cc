#include "transport/tcp/transport.h"

#include <fcntl.h>

#include "common/descriptor.h"
#include "gloo/common/error.h"
#include "transport/tcp/asio.h"
#include "transport/tcp/link.h"

namespace regloo::tcp {
namespace {

// Asio sets sockets up. The engine waits on them itself, together with those of other transports.
class TcpTransport final : public gloo::transport::Transport {
 public:
  explicit TcpTransport(const Attr& chosen) try {
    boost::asio::io_context io;
    Tcp::acceptor acceptor(io, toEndpoint(chosen), /*reuse_addr=*/false);
    acceptor.native_non_blocking(true);
    endpoint_ = acceptor.local_endpoint();
    listener_ = Descriptor(acceptor.release(), "listen");
    ::fcntl(listener_.get(), F_SETFD, FD_CLOEXEC);
  } catch (const boost::system::system_error& error) {
    throw gloo::IoException("Cannot listen on " + addressText(chosen) + ": " + error.what());
  }

  std::string name() const override { return "tcp"; }

  std::vector<char> address() const override {
    const auto* const bytes = reinterpret_cast<const char*>(endpoint_.data());
    return {bytes, bytes + endpoint_.size()};
  }

  std::unique_ptr<gloo::transport::Link> dial(const std::vector<char>& address) override {
    if (address.size() != sizeof(sockaddr_in) && address.size() != sizeof(sockaddr_in6)) {
      throw gloo::IoException("its address is malformed");
    }
    const Tcp::endpoint remote = toEndpoint(address.data(), address.size());
    Descriptor socket(::socket(remote.protocol().family(), SOCK_STREAM | kFlags, 0), "socket");
    if (::connect(socket.get(), remote.data(), remote.size()) != 0 && errno != EINPROGRESS) {
      throwSystemError(gloo::MakeString("connect to ", remote));
    }
    return makeLink(std::move(socket), gloo::MakeString(remote));
  }

  std::unique_ptr<gloo::transport::Link> accept() override {
    Tcp::endpoint remote;
    socklen_t size = remote.capacity();
    const int fd = ::accept4(listener_.get(), remote.data(), &size, kFlags);
    if (fd < 0 && (wouldBlock() || errno == ECONNABORTED)) {
      return nullptr;
    }
    Descriptor socket(fd, "accept");
    return makeLink(std::move(socket), gloo::MakeString(remote));
  }

  int descriptor() const override { return listener_.get(); }

 private:
  static constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

  Tcp::endpoint endpoint_;
  Descriptor listener_;
};

}  // namespace

std::unique_ptr<gloo::transport::Transport> makeTransport(const Attr& chosen) {
  return std::make_unique<TcpTransport>(chosen);
}

}  // namespace regloo::tcp
