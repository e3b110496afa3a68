#include "os/net/socket_address.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <future>
#include <memory>

#include "common/errors.h"
#include "os/thread.h"

namespace regloo {

SocketAddress SocketAddress::from(const sockaddr* native) {
  SocketAddress address;
  if (native->sa_family == AF_INET) {
    const auto* const v4 = reinterpret_cast<const sockaddr_in*>(native);
    std::memcpy(address.ip.data(), &v4->sin_addr, sizeof v4->sin_addr);
    address.port = ntohs(v4->sin_port);
    return address;
  }
  const auto* const v6 = reinterpret_cast<const sockaddr_in6*>(native);
  address.family = IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr) ? AF_INET : AF_INET6;
  std::copy_n(std::end(v6->sin6_addr.s6_addr) - address.ipBytes(), address.ipBytes(),
              address.ip.begin());
  address.port = ntohs(v6->sin6_port);
  address.scope = v6->sin6_scope_id;
  return address;
}

SocketAddress SocketAddress::ofSocket(const Descriptor& socket) {
  Native native;
  if (::getsockname(socket.get(), native.get(), &native.size) != 0) {
    throwSystemError("getsockname");
  }
  return from(native.get());
}

SocketAddress::Native SocketAddress::native() const {
  Native result;
  const auto store = [&](const auto& value) {
    std::memcpy(&result.storage, &value, sizeof value);
    result.size = sizeof value;
  };
  if (family == AF_INET) {
    sockaddr_in v4{AF_INET, htons(port), {}, {}};
    std::memcpy(&v4.sin_addr, ip.data(), sizeof v4.sin_addr);
    store(v4);
  } else {
    sockaddr_in6 v6{AF_INET6, htons(port), 0, {}, scope};
    std::memcpy(&v6.sin6_addr, ip.data(), sizeof v6.sin6_addr);
    store(v6);
  }
  return result;
}

bool SocketAddress::isLoopback() const {
  return family == AF_INET ? ip[0] == 127 : std::ranges::equal(ip, in6addr_loopback.s6_addr);
}

bool SocketAddress::isLinkLocal() const {
  return family == AF_INET ? ip[0] == 169 && ip[1] == 254 : ip[0] == 0xfe && (ip[1] & 0xc0) == 0x80;
}

bool SocketAddress::isAmong(const SocketAddresses& others) const {
  return std::ranges::any_of(
      others, [&](const SocketAddress& other) { return other.family == family && other.ip == ip; });
}

std::string SocketAddress::host() const {
  std::array<char, INET6_ADDRSTRLEN> letters{};
  ::inet_ntop(family, ip.data(), letters.data(), letters.size());
  return letters.data();
}

std::string SocketAddress::text() const {
  return hostAndPort(host(), port);
}

std::string hostAndPort(const std::string& host, int port) {
  const bool isIPv6 = host.find(':') != std::string::npos;
  return (isIPv6 ? "[" + host + "]" : host) + ":" + std::to_string(port);
}

Resolution resolve(const std::string& name, int flags) {
  addrinfo hints{};  // AI_ADDRCONFIG would hide a family that only the loopback interface has.
  hints.ai_flags = flags;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int error = ::getaddrinfo(name.c_str(), nullptr, &hints, &first); error != 0) {
    return {{}, error == EAI_SYSTEM ? errnoText(errno) : ::gai_strerror(error)};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  Resolution found;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    if (const auto address = SocketAddress::from(entry->ai_addr);
        !address.isAmong(found.addresses)) {
      found.addresses.push_back(address);
    }
  }
  return found;
}

// A look-up cannot be cancelled, so a slow one is left to end on its own thread.
SocketAddresses resolveWithin(const std::string& name, std::chrono::milliseconds patience) {
  const auto lookUp =
      std::make_shared<std::packaged_task<Resolution()>>([name] { return resolve(name); });
  auto answer = lookUp->get_future();
  std::thread thread = startThread("regloo-resolve", [lookUp] { (*lookUp)(); });
  if (answer.wait_for(patience) != std::future_status::ready) {
    thread.detach();
    return {};
  }
  thread.join();
  return answer.get().addresses;
}

}  // namespace regloo
