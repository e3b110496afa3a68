#include "transport/shm/transport.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "gloo/common/error.h"
#include "os/host.h"
#include "os/net/abstract_socket.h"
#include "os/net/socket.h"
#include "transport/shm/link.h"

namespace regloo::shm {
namespace {

struct Address {
  uint64_t host;
  uint64_t id;
};

/// Binds or connects a new socket. Its name is abstract, and so leaves nothing behind.
template <typename Attach>
Descriptor openSocket(uint64_t id, Attach attach, const char* call) {
  const AbstractName name("regloo", id);
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket");
  if (attach(socket.get(), name.get(), name.size()) != 0) {
    if (errno == EAGAIN) {
      throw gloo::transport::Congested("its queue of calls is full; raise net.core.somaxconn");
    }
    throwSystemError(call);
  }
  return socket;
}

bool isSameUser(const Descriptor& socket) {
  return userOfUnixPeer(socket.get()) == ::geteuid();
}

class ShmTransport final : public gloo::transport::Transport {
 public:
  ShmTransport() {
    if (::listen(listener_.get(), UINT16_MAX) != 0) {
      throwSystemError("listen");
    }
  }

  std::string name() const override { return kName; }
  bool sharesMemory() const override { return true; }

  std::vector<char> address() const override {
    const auto* const bytes = reinterpret_cast<const char*>(&address_);
    return {bytes, bytes + sizeof address_};
  }

  std::unique_ptr<gloo::transport::Link> dial(const std::vector<char>& address) override {
    Address remote{};
    if (address.size() != sizeof remote) {
      throw gloo::IoException("its address is malformed");
    }
    std::memcpy(&remote, address.data(), sizeof remote);
    if (remote.host != address_.host) {
      return nullptr;
    }
    Descriptor socket = openSocket(remote.id, ::connect, "connect");
    if (!isSameUser(socket)) {
      throw gloo::IoException("it runs as another user");
    }
    return makeLink(std::move(socket), Side::Dialler, pool_);
  }

  std::unique_ptr<gloo::transport::Link> accept() override {
    const int fd = acceptSocket(listener_.get());
    if (fd < 0 && wouldBlock()) {
      return nullptr;
    }
    Descriptor socket(fd, "accept");
    return isSameUser(socket) ? makeLink(std::move(socket), Side::Acceptor, pool_) : nullptr;
  }

  int descriptor() const override { return listener_.get(); }

 private:
  Address address_{hostId(), randomId()};
  Descriptor listener_ = openSocket(address_.id, ::bind, "bind");
  Pool pool_;
};

}  // namespace

std::unique_ptr<gloo::transport::Transport> makeTransport() {
  return std::make_unique<ShmTransport>();
}

}  // namespace regloo::shm
