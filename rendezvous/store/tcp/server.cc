#include "common/settings.h"
#include "gloo/common/utils.h"
#include "gloo/rendezvous/tcp_store.h"
#include "os/net/socket_address.h"
#include "rendezvous/store/tcp/listeners.h"
#include "rendezvous/store/tcp/protocol.h"
#include "rendezvous/store/tcp/service.h"

GLOO_NAMESPACE_BEGIN
namespace rendezvous {

namespace tcp_store = regloo::tcp_store;

struct TcpStoreServer::State {
  std::string host;
  int port;
  std::optional<tcp_store::Service> service;
};

TcpStoreServer::TcpStoreServer(const std::string& host, int port, const TcpStoreLimits& limits) {
  regloo::checkPort(port, 0);
  if (limits.maxClients == 0 || limits.maxValueBytes > tcp_store::kMaxValueBytes) {
    regloo::throwBadArgument(
        "A TCP store must allow at least one client, and values of no more than 1 GiB.");
  }
  regloo::ServerName name("TCP store", host, port);
  auto [sockets, error] = tcp_store::listenAt(name);
  if (error != 0) {
    tcp_store::throwCannotListen(name, error);
  }
  const auto bound = regloo::SocketAddress::ofSocket(sockets.front());
  state_ = std::make_unique<State>();
  state_->host = host == bound.host() && bound.isWildcard() ? getHostname() : host;
  state_->port = bound.port;
  state_->service.emplace(std::move(sockets), limits, regloo::readText(regloo::kSecretSetting));
}

TcpStoreServer::~TcpStoreServer() = default;

int TcpStoreServer::port() const {
  return state_->port;
}

std::string TcpStoreServer::url() const {
  std::string url = "tcp://" + regloo::hostAndPort(state_->host, state_->port);
  if (const size_t zone = url.find('%'); zone != std::string::npos) {
    url.replace(zone, 1, "%25");
  }
  return url;
}

}  // namespace rendezvous
GLOO_NAMESPACE_END
