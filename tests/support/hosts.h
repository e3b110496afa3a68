#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "tests/support/temp_directory.h"

namespace regloo::test {

/// Test hosts on a private network, with no way out of it. Each is a network namespace whose
/// `kInterface` is joined to one bridge. Nothing has a name outside, so nothing is left behind.
class Hosts {
 public:
  static constexpr const char* kInterface = "eth0";

  /// Whether this process may make namespaces. If so, `ip` from iproute2 must be installed.
  static bool permitted();

  explicit Hosts(int count);

  static std::string name(int host);
  static std::string address(int host);

  /// Runs `ip` commands, one a line, on a host: to add interfaces and addresses, or to cut it off.
  void configure(int host, const std::string& commands) const;
  /// Runs a shell script in a host's network: to change its sysctls, or its firewall.
  void shell(int host, const std::string& script) const;
  /// Drops every packet between a host and the others, until `rejoin`. It needs `nft`.
  void isolate(int host) const;
  /// The same with a firewall that answers both sides with resets, as dead processes' hosts do.
  void isolateWithResets(int host) const;
  /// Resets the connection to or from the host that has carried most, once it carries more.
  void resetBusiestConnection(int host) const;
  /// The host's firewall forgets all its connections. It resets or drops their later packets.
  void forgetConnections(int host, bool resets) const;
  void rejoin(int host) const;
  /// Limits what the host sends, as in "2mbit".
  void slowDown(int host, const std::string& rate) const;
  /// Replaces a host's /etc/hosts, which at first gives every host's name its address.
  void setHostsFile(int host, const std::string& text) const;

  /// Gives a newly forked process the host's network, name and /etc/hosts, and mounts of its own.
  void enter(int host) const;

 private:
  // Not a Descriptor, which a forked child would lose.
  using Namespace = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

  static Namespace makeNamespace();
  /// The host's ports and the remote ones, as in "80 . 4711", with the busiest last.
  std::vector<std::string> connections(int host) const;
  void filter(int host, const std::string& inputRule, const std::string& outputRule) const;
  void run(const Namespace& where, const char* program, const std::string& commands) const;

  TempDirectory files_;
  Namespace bridge_ = makeNamespace();
  std::vector<Namespace> hosts_;
};

#define REGLOO_SKIP_WITHOUT_HOSTS()                                     \
  if (!::regloo::test::Hosts::permitted()) {                            \
    GTEST_SKIP() << "test hosts need the privilege to make namespaces"; \
  }

#define REGLOO_SKIP_WITHOUT_IPV6()                      \
  if (!std::filesystem::exists("/proc/net/if_inet6")) { \
    GTEST_SKIP() << "this kernel has no IPv6";          \
  }

}  // namespace regloo::test
