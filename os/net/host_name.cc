#include "os/net/host_name.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <sstream>

#include "common/text.h"
#include "os/net/socket_address.h"

namespace regloo {
namespace {

constexpr size_t kLongestName = 254;  // With a final dot.
constexpr size_t kLongestLabel = 63;
constexpr size_t kNowhere = std::string::npos;

// Multicast and broadcast addresses are no host's.
bool isAddress(int family, const std::string& text) {
  in6_addr address{};
  if (::inet_pton(family, text.c_str(), &address) != 1) {
    return false;
  }
  const uint8_t first = address.s6_addr[0];
  return family == AF_INET6 ? first != 0xff : first >> 4 != 0xe && text != "255.255.255.255";
}

// DNS has no underscores, but the names of containers do.
bool isLabel(const std::string& label) {
  return !label.empty() && label.size() <= kLongestLabel && label.front() != '-' &&
         lowerCase(label).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == kNowhere;
}

}  // namespace

bool isHostName(const std::string& text) {
  if (text.empty() || text.size() > kLongestName || text.find('\0') != kNowhere) {
    return false;
  }
  if (text.find(':') != kNowhere) {
    return isAddress(AF_INET6, text.substr(0, text.find('%'))) && !text.ends_with('%');
  }
  // The resolver would read "10.0.1" as 10.0.0.1, "010.0.0.1" as 8.0.0.1, and a port as an address.
  if (text.find_first_not_of("0123456789.") == kNowhere) {
    in_addr ignored{};
    return text.find('.') != kNowhere ? isAddress(AF_INET, text)
                                      : text == "0" || ::inet_aton(text.c_str(), &ignored) == 0;
  }
  std::istringstream labels(text);
  for (std::string label; std::getline(labels, label, '.');) {
    if (!isLabel(label)) {
      return false;
    }
  }
  return true;
}

bool lacksZone(const std::string& host) {
  if (!isAddress(AF_INET6, host.substr(0, host.find('%')))) {
    return false;
  }
  const SocketAddresses found = resolve(host, AI_NUMERICHOST).addresses;
  return found.empty() ||
         (found[0].family == AF_INET6 && found[0].isLinkLocal() && found[0].scope == 0);
}

bool namesLoopback(const std::string& host) {
  const std::string label = lowerCase(host.substr(0, host.find('.')));
  return label == "localhost" || label == "ip6-localhost" || label == "ip6-loopback" ||
         std::ranges::any_of(resolve(host, AI_NUMERICHOST).addresses, &SocketAddress::isLoopback);
}

}  // namespace regloo
