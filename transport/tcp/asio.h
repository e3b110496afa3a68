#pragma once

// Private to this folder's sources: Asio is slow to compile.

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <cstring>

#include "transport/tcp/address.h"

namespace regloo::tcp {

using Tcp = boost::asio::ip::tcp;

/// `size` is at most that of a sockaddr_in6.
inline Tcp::endpoint toEndpoint(const void* socketAddress, size_t size) {
  Tcp::endpoint endpoint;
  std::memcpy(endpoint.data(), socketAddress, size);
  return endpoint;
}

inline Tcp::endpoint toEndpoint(const Attr& chosen) {
  return toEndpoint(&chosen.ai_addr, chosen.ai_addrlen);
}

}  // namespace regloo::tcp
