#include "rendezvous/store_address.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <thread>

#include "common/descriptor.h"
#include "common/thread.h"
#include "rendezvous/store_url.h"

namespace regloo {

SocketAddress::SocketAddress(const sockaddr* address, socklen_t size) {
  std::memcpy(&address_, address, std::min<size_t>(size, sizeof address_));
}

SocketAddress SocketAddress::wildcard(int family, int port) {
  SocketAddress address;
  address.address_.any.sa_family = family;
  address.setPort(port);
  return address;
}

SocketAddress SocketAddress::ofSocket(int fd) {
  SocketAddress address;
  socklen_t size = sizeof address.address_;
  if (::getsockname(fd, &address.address_.any, &size) != 0) {
    throwSystemError("getsockname");
  }
  return address;
}

void SocketAddress::setPort(int port) {
  (family() == AF_INET ? address_.v4.sin_port : address_.v6.sin6_port) = htons(port);
}

std::string SocketAddress::host() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const void* const bits = family() == AF_INET ? static_cast<const void*>(&address_.v4.sin_addr)
                                               : &address_.v6.sin6_addr;
  ::inet_ntop(family(), bits, text.data(), text.size());
  return text.data();
}

std::string SocketAddress::text() const {
  return hostAndPort(host(), port());
}

bool SocketAddress::isLoopback() const {
  return host().starts_with("127.") || host() == "::1";
}

bool SocketAddress::isWildcard() const {
  return *this == wildcard(family(), port());
}

ServerName::ServerName(const char* kind, std::string host, int port)
    : host_(std::move(host)),
      port_(port),
      description_(gloo::MakeString("the ", kind, " at ", hostAndPort(host_, port))) {
  if (host_.empty()) {
    throwBadArgument(gloo::MakeString("The host of a ", kind, " must not be empty."));
  }
}

ServerName::Answer ServerName::lookUp(const std::string& host, int port, int flags) {
  addrinfo hints{};
  hints.ai_flags = flags | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first);
  if (error != 0) {
    return {{}, error == EAI_SYSTEM ? errnoText(errno) : ::gai_strerror(error)};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  Answer answer;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    const SocketAddress address(entry->ai_addr, entry->ai_addrlen);
    if (std::ranges::count(answer.addresses, address) == 0) {
      answer.addresses.push_back(address);
    }
  }
  return answer;
}

std::vector<SocketAddress> ServerName::addresses(Deadline deadline) {
  std::unique_lock lock(mutex_);
  if (known_.empty()) {
    known_ = lookUp(host_, port_, AI_NUMERICHOST).addresses;
  }
  if (!known_.empty()) {
    return known_;
  }

  // getaddrinfo has no timeout, so it runs on a thread that can be left behind.
  std::thread worker;
  if (!pending_.valid() || pendingGeneration_ != forkGeneration()) {
    const auto task = std::make_shared<std::packaged_task<Answer()>>(
        [host = host_, port = port_] { return lookUp(host, port, 0); });
    auto future = task->get_future();
    worker = startThread("regloo-resolve", [task] { (*task)(); });
    pending_ = std::move(future);
    pendingGeneration_ = forkGeneration();
  }
  const auto pending = pending_;
  lock.unlock();
  const bool answered = pending.wait_until(deadline) == std::future_status::ready;
  if (worker.joinable()) {
    answered ? worker.join() : worker.detach();
  }

  const Answer answer = answered ? pending.get() : Answer{{}, "no answer from the name server"};
  if (answered) {
    lock.lock();
    pending_ = {};
    known_ = answer.addresses;
  }
  if (answer.addresses.empty()) {
    throw gloo::StoreUnreachable(gloo::MakeString("Cannot resolve the name of ", description_, ": ",
                                                  answer.failure,
                                                  ". Check its spelling, or give an address."));
  }
  return answer.addresses;
}

void ServerName::prefer(const SocketAddress& address) {
  const std::lock_guard lock(mutex_);
  if (known_.size() > 1) {
    std::stable_partition(known_.begin(), known_.end(),
                          [&](const auto& known) { return known == address; });
  }
}

void ServerName::forget() {
  const std::lock_guard lock(mutex_);
  known_.clear();
}

void checkPort(int port, int least) {
  if (port < least || port > UINT16_MAX) {
    throwBadArgument(gloo::MakeString("The port of a store is ", port, ", but must be from ", least,
                                      " to ", UINT16_MAX, "."));
  }
}

}  // namespace regloo
