#include "rendezvous/store/server_name.h"

#include <netdb.h>

#include <algorithm>
#include <memory>
#include <thread>

#include "gloo/common/utils.h"
#include "os/descriptor.h"
#include "os/net/host_name.h"
#include "os/thread.h"

namespace regloo {
namespace {

Resolution lookUp(const std::string& host, int port, int flags) {
  Resolution found = resolve(host, flags);
  for (SocketAddress& address : found.addresses) {
    address.port = port;
  }
  return found;
}

}  // namespace

ServerName::ServerName(const char* kind, std::string host, int port)
    : host_(std::move(host)),
      port_(port),
      description_(gloo::MakeString("the ", kind, " at ", hostAndPort(host_, port))) {
  if (host_.empty()) {
    throwBadArgument(gloo::MakeString("The host of a ", kind, " must not be empty."));
  }
  if (lacksZone(host_)) {
    throwBadArgument(gloo::MakeString("Cannot use ", description_, " on ", gloo::getHostname(),
                                      ": a link-local address needs an interface of this host as "
                                      "its zone, as in [fe80::1%25eth0] in a URL."));
  }
}

SocketAddresses ServerName::addresses(Deadline deadline) {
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
    const auto task = std::make_shared<std::packaged_task<Resolution()>>(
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

  const Resolution answer =
      answered ? pending.get() : Resolution{{}, "no answer from the name server"};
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
