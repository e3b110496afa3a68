#include "os/net/socket_owner.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <sstream>

#include "os/net/socket_address.h"

namespace regloo {
namespace {

std::optional<inet_diag_msg> askSockDiag(const SocketAddress& local, const SocketAddress& remote) {
  const int fd = ::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  if (fd < 0) {
    return std::nullopt;
  }
  const Descriptor kernel(fd, "socket");
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0}, {}};
  request.body.sdiag_family = local.family;
  request.body.sdiag_protocol = IPPROTO_TCP;
  inet_diag_sockid& id = request.body.id;
  id.idiag_sport = htons(local.port);
  id.idiag_dport = htons(remote.port);
  id.idiag_if = local.scope;
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  std::memcpy(id.idiag_src, local.ip.data(), local.ipBytes());
  std::memcpy(id.idiag_dst, remote.ip.data(), remote.ipBytes());
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply{};
  const bool found = ::send(kernel.get(), &request, sizeof request, 0) > 0 &&
                     ::recv(kernel.get(), &reply, sizeof reply, MSG_DONTWAIT) == sizeof reply &&
                     reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
  return found ? std::optional(reply.body) : std::nullopt;
}

// How /proc/net/tcp ends an address. In tcp6, one of IPv4 has further digits before these.
std::string procSuffixOf(const SocketAddress& address) {
  std::string text;
  std::array<char, 9> digits{};
  for (size_t at = 0; at < address.ipBytes(); at += sizeof(uint32_t)) {
    uint32_t word = 0;
    std::memcpy(&word, &address.ip[at], sizeof word);
    text.append(digits.data(), std::snprintf(digits.data(), digits.size(), "%08X", word));
  }
  return text.append(digits.data(),
                     std::snprintf(digits.data(), digits.size(), ":%04X", address.port));
}

std::optional<uid_t> searchProc(const SocketAddress& theirs, const SocketAddress& ours) {
  const std::string source = procSuffixOf(theirs);
  const std::string destination = procSuffixOf(ours);
  for (const char* path : {"/proc/thread-self/net/tcp", "/proc/thread-self/net/tcp6"}) {
    std::ifstream table(path);
    for (std::string line; std::getline(table, line);) {
      std::array<std::string, 7> field;  // Number, addresses, state, queues, timer and retries.
      std::istringstream row(line);
      for (std::string& next : field) {
        row >> next;
      }
      if (uid_t owner = 0; row >> owner && field[1].ends_with(source) &&
                           field[2].ends_with(destination) && field[3] == "01") {
        return owner;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<uid_t> ownerOfOtherEnd(const Descriptor& socket) {
  SocketAddress::Native native;
  if (::getpeername(socket.get(), native.get(), &native.size) != 0) {
    return std::nullopt;
  }
  const SocketAddress theirs = SocketAddress::from(native.get());
  const SocketAddress ours = SocketAddress::ofSocket(socket);
  if (!theirs.isLoopback() && theirs.ip != ours.ip) {
    return std::nullopt;
  }
  // A socket that has been closed no longer has an owner, and a lookup may fall back on a listener.
  if (const auto other = askSockDiag(theirs, ours)) {
    return other->idiag_state == TCP_ESTABLISHED ? std::optional(other->idiag_uid) : std::nullopt;
  }
  // The table takes as long to read as there are sockets, but sandboxes have nothing else.
  const bool kernelAnswers = askSockDiag(/*local=*/ours, /*remote=*/theirs).has_value();
  return kernelAnswers ? std::nullopt : searchProc(theirs, ours);
}

}  // namespace regloo
