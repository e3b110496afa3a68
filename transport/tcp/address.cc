#include "transport/tcp/address.h"

#include <ifaddrs.h>

#include <algorithm>
#include <memory>
#include <set>
#include <vector>

#include "common/descriptor.h"
#include "common/errors.h"
#include "gloo/common/string.h"
#include "gloo/common/utils.h"
#include "transport/tcp/asio.h"

namespace regloo::tcp {
namespace {

struct InterfaceAddress {
  std::string interface;
  Tcp::endpoint endpoint;
};

std::vector<InterfaceAddress> interfaceAddresses() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) {
    throwSystemError("getifaddrs");
  }
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  std::vector<InterfaceAddress> found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if (family == AF_INET || family == AF_INET6) {
      const size_t size = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
      found.push_back({entry->ifa_name, toEndpoint(entry->ifa_addr, size)});
    }
  }
  return found;
}

std::vector<Tcp::endpoint> addressesOfInterface(const std::string& name) {
  std::vector<Tcp::endpoint> found;
  std::set<std::string> names;
  for (const auto& [interface, endpoint] : interfaceAddresses()) {
    names.insert(interface);
    if (interface == name) {
      found.push_back(endpoint);
    }
  }
  if (found.empty()) {
    throwBadArgument(
        gloo::MakeString("Network interface \"", name, "\" does not exist on ", gloo::getHostname(),
                         ", or has no address. Choose one of: ",
                         gloo::MakeString(std::vector(names.begin(), names.end()), ", "), "."));
  }
  // The scope of a link-local address means nothing on another host.
  std::stable_partition(found.begin(), found.end(), [](const Tcp::endpoint& endpoint) {
    return endpoint.address().is_v4() || !endpoint.address().to_v6().is_link_local();
  });
  return found;
}

std::vector<Tcp::endpoint> addressesOfHost(boost::asio::io_context& io, const std::string& name) {
  boost::system::error_code error;
  // The default flags would hide a family that only the loopback interface has.
  const auto results = Tcp::resolver(io).resolve(name, "0", Tcp::resolver::numeric_service, error);
  if (error) {
    throwBadArgument(gloo::MakeString("Host name \"", name, "\" cannot be resolved on ",
                                      gloo::getHostname(), ": ", error.message(),
                                      ". Give an address or a network interface instead."));
  }
  return {results.begin(), results.end()};
}

}  // namespace

Attr chooseAddress(const Attr& wanted) {
  if (wanted.ai_family != AF_UNSPEC && wanted.ai_family != AF_INET &&
      wanted.ai_family != AF_INET6) {
    throwBadArgument(gloo::MakeString("ai_family is ", wanted.ai_family,
                                      ", but must be AF_UNSPEC, AF_INET or AF_INET6."));
  }
  boost::asio::io_context io;
  const bool byInterface = !wanted.iface.empty();
  const std::string host = wanted.hostname.empty() ? gloo::getHostname() : wanted.hostname;
  std::string tried;
  for (const Tcp::endpoint& endpoint :
       byInterface ? addressesOfInterface(wanted.iface) : addressesOfHost(io, host)) {
    boost::system::error_code error;
    Tcp::acceptor probe(io);
    if (wanted.ai_family != AF_UNSPEC && wanted.ai_family != endpoint.protocol().family()) {
      tried += " " + endpoint.address().to_string() + ": not of the family in ai_family.";
    } else if (probe.open(endpoint.protocol(), error) || probe.bind(endpoint, error)) {
      tried += " " + endpoint.address().to_string() + ": " + error.message() + ".";
    } else {
      Attr chosen = wanted;
      chosen.ai_family = endpoint.protocol().family();
      chosen.ai_socktype = endpoint.protocol().type();
      chosen.ai_protocol = endpoint.protocol().protocol();
      chosen.ai_addrlen = static_cast<int>(endpoint.size());
      std::memcpy(&chosen.ai_addr, endpoint.data(), endpoint.size());
      return chosen;
    }
  }
  throwBadArgument(gloo::MakeString("No address of \"", byInterface ? wanted.iface : host,
                                    "\" can be listened on by ", gloo::getHostname(), ".", tried,
                                    " Name an address or interface of this host."));
}

std::string interfaceOf(const Attr& chosen) {
  for (const auto& [interface, endpoint] : interfaceAddresses()) {
    if (endpoint.address() == toEndpoint(chosen).address()) {
      return interface;
    }
  }
  return "";
}

std::string addressText(const Attr& chosen) {
  return toEndpoint(chosen).address().to_string();
}

}  // namespace regloo::tcp
