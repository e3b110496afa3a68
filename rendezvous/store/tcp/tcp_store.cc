#include "gloo/rendezvous/tcp_store.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <mutex>

#include "common/settings.h"
#include "rendezvous/store/remote_store.h"
#include "rendezvous/store/store_connection.h"
#include "rendezvous/store/tcp/hosting.h"
#include "rendezvous/store/tcp/listeners.h"
#include "rendezvous/store/tcp/protocol.h"
#include "rendezvous/store/tcp/service.h"

namespace regloo::tcp_store {
namespace {

using namespace std::chrono_literals;

// A longer wait is made of several, so that a server whose machine has vanished is noticed.
constexpr std::chrono::milliseconds kLongestWait = 10s;
// How long the host of a store gives its outer name to lead anywhere.
constexpr std::chrono::milliseconds kHairpinPatience = 300ms;

/// The client's side of one connection.
class Exchange {
 public:
  Exchange(ServerName& server, const std::optional<std::string>& secret,
           Clock::duration patience = kAttemptTime)
      : server_(server), secret_(secret), connection_(server, patience) {}

  /// The reply lasts as long as this object.
  Reply ask(const Request& request) {
    const Hello ours{kVersion, secret_.has_value(), secret_ ? randomNonce() : Nonce()};
    connection_.send(secret_ ? encode(ours) : encode(ours) + encode(request));
    const Hello theirs = receive(decodeHello);
    if (theirs.version != kVersion) {
      fail(gloo::MakeString("it speaks version ", theirs.version,
                            " of the protocol, and this process version ", kVersion,
                            ". Use the same release of regloo everywhere"));
    }
    if (theirs.hasSecret != ours.hasSecret) {
      failOverSecret(ours.hasSecret ? "this process has a secret, but the store has none"
                                    : "it needs a secret, but this process has none");
    }
    if (secret_) {
      exchangeProofs(*secret_, ours.nonce, theirs.nonce);
      connection_.send(encode(request));
    }
    connection_.extendDeadline(std::chrono::milliseconds(request.patienceMs));
    return receive(decodeReply);
  }

 private:
  void exchangeProofs(const std::string& secret, const Nonce& ours, const Nonce& theirs) {
    connection_.send(viewOf(proofOf(Side::Client, secret, ours, theirs)));
    const Reply reply = receive(decodeReply);
    if (reply.status != Status::Done ||
        !sameProof(decodeProof(reply.value).message, proofOf(Side::Server, secret, ours, theirs))) {
      failOverSecret("its secret is not the one that this process has");
    }
  }

  template <typename Message>
  Message receive(Decoded<Message> (*decode)(std::span<const char>)) {
    input_.erase(0, consumed_);
    for (;;) {
      const Decoded<Message> decoded = decode(input_);
      if (decoded.verdict == Verdict::Malformed) {
        fail("what answers there is not a regloo store. Choose a port that nothing else uses");
      }
      if (decoded.verdict != Verdict::Incomplete) {
        consumed_ = decoded.size;
        return decoded.message;
      }
      std::array<char, 16384> block;
      input_.append(block.data(), connection_.receiveSome(block));
    }
  }

  [[noreturn]] void failOverSecret(const char* cause) const {
    fail(gloo::MakeString(cause, ". Give the store and all ranks the same ", kSecretSetting.name));
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw gloo::IoException("Cannot use " + server_.description() + ": " + cause + ".");
  }

  const ServerName& server_;
  const std::optional<std::string>& secret_;
  StoreConnection connection_;
  std::string input_;
  size_t consumed_ = 0;
};

}  // namespace

using gloo::IoException;
using gloo::MakeString;
using gloo::StoreUnreachable;
using gloo::rendezvous::StoreOptions;

class HostingClient : public RemoteStore {
 public:
  HostingClient(const std::string& host, int port, Hosting hosting, const StoreOptions& options)
      : RemoteStore("TCP store", host, port, options.timeout),
        secret_(options.secret.empty() ? readText(kSecretSetting) : options.secret),
        hosting_(hosting),
        port_(port),
        loopback_("TCP store", "127.0.0.1", port) {
    try {
      startHosting();
    } catch (const StoreUnreachable&) {  // NOLINT(bugprone-empty-catch)
      // The name does not resolve yet. Every call tries again.
    }
  }

  void replace(const std::string& key, const Bytes& data) override {
    ask({Verb::Replace, 0, key, {data.data(), data.size()}});
  }

  void removeIf(const std::string& key, const Bytes& data) override {
    ask({Verb::RemoveIf, 0, key, {data.data(), data.size()}});
  }

 private:
  bool create(const std::string& key, const Bytes& data) override {
    return ask({Verb::Create, 0, key, {data.data(), data.size()}}).has_value();
  }

  std::optional<Bytes> lookUp(const std::string& key, Want want, Deadline until) override {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - Clock::now());
    const uint32_t patienceMs = std::clamp(left, 0ms, kLongestWait).count();
    return ask({want == Want::Value ? Verb::Get : Verb::Await, patienceMs, key});
  }

  /// Gives the reply's value if the request was done.
  std::optional<Bytes> ask(const Request& request) {
    if (request.key.size() > kMaxKeyBytes || request.value.size() > kMaxValueBytes) {
      throwBadArgument(MakeString("A key of ", request.key.size(), " bytes with a value of ",
                                  request.value.size(), " is too large for a TCP store, ",
                                  "which takes at most 4 KiB and 1 GiB."));
    }
    // Tried for every request: the name may resolve by now, or another job's store may have gone.
    const bool hosting = startHosting();
    // The name comes first, in case a store runs there already. But what forwards it to this host
    // may not do so for calls from this host.
    if (hosting && hosting_ == Hosting::Everywhere && !viaLoopback_) {
      try {
        return interpret(request, Exchange(server_, secret_, kHairpinPatience).ask(request));
      } catch (const StoreUnreachable&) {
        viaLoopback_ = true;
      }
    }
    try {
      return interpret(request, Exchange(viaLoopback_ ? loopback_ : server_, secret_).ask(request));
    } catch (const StoreUnreachable& error) {
      throw StoreUnreachable(MakeString(error.what(), hosting ? "" : whoHosts()));
    }
  }

  const char* whoHosts() const {
    if (hosting_ == Hosting::Everywhere) {
      return " This rank could not host it, as the port is taken.";
    }
    return hosting_ == Hosting::AtName
               ? " Rank 0 could not host it: the address is not its machine's, or the port is"
                 " taken."
               : " If rank 0 is to host it, then rank 0 never arrived, has given up or is on"
                 " another machine: see its output.";
  }

  std::optional<Bytes> interpret(const Request& request, const Reply& reply) const {
    switch (reply.status) {
      case Status::Done: return Bytes(reply.value.begin(), reply.value.end());
      case Status::TooLarge:
        throwBadArgument(
            MakeString("The value of key \"", request.key, "\" has ", request.value.size(),
                       " bytes, but ", server_.description(), " takes at most ", reply.value,
                       ". Store less, or use `regloo store` with a higher --max-value."));
      case Status::Full:
        throw IoException(
            MakeString("There is no room for key \"", request.key, "\" in ", server_.description(),
                       ", which holds at most ", reply.value,
                       " bytes. Restart it, or use `regloo store` with a higher --max-total."));
      default: return std::nullopt;
    }
  }

  /// Returns whether this object is the host.
  bool startHosting() {
    if (hosting_ == Hosting::None || generation_ != forkGeneration()) {
      return false;
    }
    const std::lock_guard lock(mutex_);
    if (service_) {
      return true;
    }
    auto [sockets, error] =
        hosting_ == Hosting::Everywhere ? listenEverywhere(port_) : listenAt(server_);
    if (error == 0) {
      service_.emplace(std::move(sockets), gloo::rendezvous::TcpStoreLimits(), secret_);
    } else if (error != EADDRINUSE && error != EADDRNOTAVAIL && !isServed()) {
      throwCannotListen(server_, error);
    }
    return service_.has_value();
  }

  /// A port that this process may not bind can still have a store on it.
  bool isServed() {
    try {
      const StoreConnection probe(server_);
      return true;
    } catch (const StoreUnreachable&) {
      return false;
    }
  }

  const std::optional<std::string> secret_;
  const Hosting hosting_;
  const int port_;
  ServerName loopback_;
  std::atomic<bool> viaLoopback_ = false;
  const uint32_t generation_ = forkGeneration();
  std::mutex mutex_;
  std::optional<Service> service_;
};

std::shared_ptr<gloo::rendezvous::Store> open(const std::string& host, int port, Hosting hosting,
                                              const StoreOptions& options) {
  return std::make_shared<ClientStore>(
      std::make_unique<HostingClient>(host, port, hosting, options));
}

}  // namespace regloo::tcp_store

GLOO_NAMESPACE_BEGIN
namespace rendezvous {

using regloo::tcp_store::Hosting;

class TcpStore::Client final : public regloo::tcp_store::HostingClient {
  using HostingClient::HostingClient;
};

TcpStore::TcpStore(const std::string& host, int port, const StoreOptions& options)
    : client_(std::make_shared<Client>(
          host, port, options.isRankZero ? Hosting::AtName : Hosting::None, options)) {}

void TcpStore::set(const std::string& key, const std::vector<char>& data) {
  client_->set(key, data);
}

std::vector<char> TcpStore::get(const std::string& key) {
  return client_->get(key);
}

void TcpStore::wait(const std::vector<std::string>& keys) {
  client_->wait(keys);
}

void TcpStore::wait(const std::vector<std::string>& keys,
                    const std::chrono::milliseconds& timeout) {
  client_->wait(keys, timeout);
}

ReusableKeys* TcpStore::reusableKeys() {
  return client_.get();
}

}  // namespace rendezvous
GLOO_NAMESPACE_END
