#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "common/deadline.h"
#include "engine/net/dialling/handshake.h"
#include "engine/net/peer.h"
#include "engine/net/wait_set.h"
#include "engine/wire/record.h"
#include "transport/transports.h"

namespace regloo {

/// The search for a link to one endpoint. It tries the transports in order and each one's routes
/// side by side, and calls again while the endpoint seems only to be overwhelmed.
class Dial {
 public:
  struct Origin {
    const Transports& transports;
    const Endpoint& endpoint;
    const Secret& secret;
    NetState& net;
  };
  enum class State : uint8_t { Ringing, Answered, Failed };

  /// For any use but frames, it takes only the last transport, which is the plainest.
  Dial(const Origin& origin, Endpoint remote, LinkUse use, size_t credit, const Tally& tally = {});
  Dial(const Dial&) = delete;
  Dial& operator=(const Dial&) = delete;
  ~Dial();

  /// Another record of the same endpoint, to try if this one turns out to be stale.
  void fallBackOn(const Endpoint& remote);
  State advance(Clock::time_point now);
  /// Whether the other end has been given what it needs to take the call.
  bool committed() const { return chosen_ != nullptr; }
  /// The finished handshake, whose link the caller may take.
  Handshake& answer() { return chosen_->handshake; }
  const std::string& transportName() const;
  void arm(WaitSet& waitSet) const;
  /// When `advance` has something to do although nothing has arrived.
  Deadline nextStep() const;

  const Endpoint& remote() const { return remote_; }
  Clock::time_point began() const { return began_; }
  /// The addresses tried, and how each has fared.
  std::string report() const;
  /// How the transports before the present one failed.
  const std::string& failures() const { return failures_; }
  Loss loss() const { return loss_.value_or(Loss::Refused); }

 private:
  struct Attempt {
    Handshake handshake;
    std::string label;
  };

  void findRoutes();
  void launchRoute(Clock::time_point now);
  bool advance(Attempt& attempt);
  bool answered() const { return chosen_ != nullptr && chosen_->handshake.proven(); }
  bool moveOn();
  void noteFailure(const std::string& label, const std::exception& error, bool cutOff);
  bool scheduleRetry(Clock::time_point now);

  Origin origin_;
  Endpoint remote_;
  std::vector<Endpoint> fallbacks_;
  LinkUse use_;
  size_t credit_;
  Tally tally_;
  Clock::time_point began_ = Clock::now();
  size_t transport_ = 0;
  std::string failures_;
  std::optional<Loss> loss_;

  // One round over the present transport.
  std::vector<gloo::transport::Transport::Route> routes_;
  size_t nextRoute_ = 0;
  Deadline nextLaunch_{};
  std::list<Attempt> attempts_;
  Attempt* chosen_ = nullptr;
  std::string roundFailures_;
  bool congested_ = false;
  bool cutOff_ = false;
  int retries_ = 0;
};

}  // namespace regloo
