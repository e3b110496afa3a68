#include "tests/support/hosts.h"

#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <fstream>
#include <future>

#include "gloo/common/string.h"

namespace regloo::test {
namespace {

using gloo::MakeString;

constexpr const char* kPorts = "tcp dport . tcp sport";
constexpr const char* kReject = "tcp flags & rst == 0 reject with tcp reset";

void check(int result, const char* call) {
  if (result != 0) {
    throw std::system_error(errno, std::generic_category(), call);
  }
}

// A namespace belongs to a thread, so a passing one leaves the caller where it is.
template <typename Action>
auto onAnotherThread(Action action) {
  return std::async(std::launch::async, action).get();
}

int makeMountsPrivate() {
  return ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr);
}

void cover(const char* target, const std::filesystem::path& file) {
  if (std::filesystem::exists(target)) {
    check(::mount(file.c_str(), target, nullptr, MS_BIND, nullptr), target);
  }
}

}  // namespace

bool Hosts::permitted() {
  return onAnotherThread([] {
    return ::unshare(CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWNS) == 0 && makeMountsPrivate() == 0;
  });
}

Hosts::Hosts(int count) {
  std::string wiring = "link add bridge0 up type bridge\n";
  std::string names = "127.0.0.1 localhost\n";
  for (int host = 0; host < count; host++) {
    hosts_.push_back(makeNamespace());
    wiring +=
        MakeString("link add port", host, " up master bridge0 type veth peer name ", kInterface,
                   " netns /proc/", ::getpid(), "/fd/", ::fileno(hosts_.back().get()), "\n");
    names += address(host) + " " + name(host) + "\n";
  }
  run(bridge_, "ip -batch", wiring);
  for (int host = 0; host < count; host++) {
    configure(host, MakeString("link set lo up\naddress add ", address(host), "/16 dev ",
                               kInterface, "\nlink set ", kInterface, " up\n"));
    setHostsFile(host, names);
  }
  std::ofstream(files_.path() / "resolv.conf") << "nameserver 127.0.0.1\n";
}

std::string Hosts::name(int host) {
  return MakeString("host", host);
}

std::string Hosts::address(int host) {
  return MakeString("10.77.", host / 250, ".", host % 250 + 1);
}

void Hosts::configure(int host, const std::string& commands) const {
  run(hosts_.at(host), "ip -batch", commands);
}

void Hosts::shell(int host, const std::string& script) const {
  run(hosts_.at(host), "sh -e", script);
}

void Hosts::filter(int host, const std::string& inputRule, const std::string& outputRule) const {
  const auto chain = [](const char* hook, const char* side, const std::string& rule) {
    return MakeString("chain ", hook, " { type filter hook ", hook, " priority 0; ", side, " ",
                      kInterface, " ", rule, "; }\n");
  };
  run(hosts_.at(host), "nft -f",
      "table inet isolation {\n" + chain("input", "iifname", inputRule) +
          chain("output", "oifname", outputRule) + "}\n");
}

void Hosts::isolate(int host) const {
  filter(host, "drop", "drop");
}

void Hosts::isolateWithResets(int host) const {
  filter(host, kReject, kReject);
}

std::vector<std::string> Hosts::connections(int host) const {
  const std::filesystem::path found = files_.path() / "ports";
  shell(host, R"(ss -HtinO state established '( not dst 127.0.0.0/8 )' |
      sed -nE 's/^[0-9 ]+ [^ ]+:([0-9]+) +[^ ]+:([0-9]+) .* segs_out:([0-9]+).*/\3 \1 . \2/p' |
      sort -n | cut -d ' ' -f 2- >)" +
                  found.string());
  std::vector<std::string> all;
  std::ifstream lines(found);
  for (std::string line; std::getline(lines, line);) {
    all.push_back(line);
  }
  return all;
}

void Hosts::resetBusiestConnection(int host) const {
  if (const auto all = connections(host); !all.empty()) {
    filter(host, MakeString(kPorts, " { ", all.back(), " } ", kReject), "accept");
  }
}

void Hosts::forgetConnections(int host, bool resets) const {
  filter(host,
         MakeString(kPorts, " { ", MakeString(connections(host), ", "), " } ",
                    resets ? kReject : "drop"),
         "accept");
}

void Hosts::slowDown(int host, const std::string& rate) const {
  shell(host, MakeString("tc qdisc add dev ", kInterface, " root tbf rate ", rate,
                         " burst 16k latency 50ms"));
}

void Hosts::rejoin(int host) const {
  run(hosts_.at(host), "nft -f", "delete table inet isolation\n");
}

void Hosts::setHostsFile(int host, const std::string& text) const {
  std::ofstream(files_.path() / name(host)) << text;
}

void Hosts::enter(int host) const {
  check(::setns(::fileno(hosts_.at(host).get()), CLONE_NEWNET), "setns");
  check(::unshare(CLONE_NEWUTS | CLONE_NEWNS), "unshare");
  check(::sethostname(name(host).data(), name(host).size()), "sethostname");
  check(makeMountsPrivate(), "mount");
  cover("/etc/hosts", files_.path() / name(host));
  cover("/etc/resolv.conf", files_.path() / "resolv.conf");
}

Hosts::Namespace Hosts::makeNamespace() {
  return onAnotherThread([] {
    check(::unshare(CLONE_NEWNET), "unshare");
    Namespace made(std::fopen("/proc/thread-self/ns/net", "re"), std::fclose);
    check(made ? 0 : -1, "/proc/thread-self/ns/net");
    return made;
  });
}

void Hosts::run(const Namespace& where, const char* program, const std::string& commands) const {
  const std::filesystem::path script = files_.path() / "commands";
  std::ofstream(script) << commands;
  const int status = onAnotherThread([&] {
    check(::setns(::fileno(where.get()), CLONE_NEWNET), "setns");
    return std::system(MakeString(program, " ", script).c_str());
  });
  if (status != 0) {
    throw std::runtime_error(MakeString("`", program, "` failed on:\n", commands));
  }
}

}  // namespace regloo::test
