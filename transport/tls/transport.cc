#include "transport/tls/transport.h"

#include <utility>

#include "gloo/common/logging.h"
#include "gloo/common/utils.h"
#include "transport/tls/link.h"

namespace regloo::tls {
namespace {

using gloo::transport::Link;
using gloo::transport::Transport;

class TlsTransport final : public Transport {
 public:
  TlsTransport(std::unique_ptr<Transport> plain, Credentials credentials)
      : plain_(std::move(plain)), credentials_(std::move(credentials)) {}

  std::string name() const override { return "tls"; }
  std::vector<char> address() const override { return plain_->address(); }
  void setScope(Scope scope) override { plain_->setScope(scope); }
  int descriptor() const override { return plain_->descriptor(); }

  std::vector<Route> routes(const std::vector<char>& address, bool sameHost) override {
    return plain_->routes(address, sameHost);
  }

  std::unique_ptr<Link> dial(const std::vector<char>& address) override {
    auto link = plain_->dial(address);
    return link ? makeLink(std::move(link), credentials_, Role::Client, {}) : nullptr;
  }

  // The caller gets an exception, but no call on this side is waiting to be told. One notice is
  // enough, and strangers must not be able to fill the log.
  std::unique_ptr<Link> accept() override {
    const auto warnOnce = [this](const std::string& why) {
      if (!std::exchange(warned_, true)) {
        GLOO_WARN("Dropped a TLS connection to ", gloo::getHostname(), ": ", why);
      }
    };
    auto link = plain_->accept();
    return link ? makeLink(std::move(link), credentials_, Role::Server, warnOnce) : nullptr;
  }

 private:
  std::unique_ptr<Transport> plain_;
  Credentials credentials_;
  bool warned_ = false;
};

}  // namespace

std::unique_ptr<Transport> makeTransport(std::unique_ptr<Transport> plain,
                                         Credentials credentials) {
  return std::make_unique<TlsTransport>(std::move(plain), std::move(credentials));
}

}  // namespace regloo::tls
