#include "engine/net/connector.h"

#include <algorithm>

#include "engine/net/loopback.h"
#include "gloo/common/logging.h"
#include "gloo/common/utils.h"
#include "os/cpu_quota.h"
#include "os/descriptor.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;
using Scope = gloo::transport::Transport::Scope;

// Generous, since a real caller may be starved of processor time; a silent one costs little.
constexpr auto kHelloTimeout = 2min;
// Handshakes beyond one for each expected rank. A rank that is dropped for a stranger calls again.
constexpr size_t kSpareIncoming = 32;
// How long the last words of a destroyed group wait for their connection.
constexpr auto kUnusedDialTimeout = 5s;
// A refusal says more than this proof does, and has come by now unless a firewall drops it.
constexpr auto kLivenessCheckTime = 200ms;
constexpr auto kLongestAcceptFailure = 1s;

template <typename Ask>
auto firstResult(const Transports& transports, Ask ask) {
  decltype(ask(*transports[0])) result;
  for (size_t index = 0; !result && index < transports.size(); index++) {
    result = ask(*transports[index]);
  }
  return result;
}

}  // namespace

Connector::Connector(Transports transports, NetState& net, Router& router)
    : transports_(std::move(transports)),
      net_(net),
      router_(router),
      endpoint_{randomId(),
                randomNonce(),
                machineId(),
                hostId(),
                usableCores(),
                linkBudget(),
                hasOneGpu() ? uint8_t{Endpoint::kOneGpu} : uint8_t{},
                gloo::getHostname(),
                {}} {
  if (const auto quota = tightestCpuQuota()) {
    endpoint_.quotaGroup = quota->group;
    net_.waiting.rationed = quota->cores < endpoint_.cores.count;
  }
  for (const auto& transport : transports_) {
    endpoint_.addresses.push_back({transport->name(), {}});
    endpoint_.capabilities |= transport->sharesMemory() ? Endpoint::kSharedMemory : 0;
  }
  setScope(secret_.text.empty() ? Scope::ThisUser : Scope::ThisHost);
}

Connector::~Connector() {
  outgoing_.clear();
  lifelineDials_.clear();
  redialler_.clear();
  net_.retired.clear();  // Links go before their transports.
}

void Connector::setScope(Scope scope) {
  for (const auto& transport : transports_) {
    transport->setScope(scope);
  }
  for (size_t index = 0; index < transports_.size(); index++) {
    endpoint_.addresses[index].bytes = transports_[index]->address();
  }
}

Connector::Opening::Opening(Connector& connector) : connector_(&connector) {
  if (connector.openings_ == 0) {
    connector.net_.oom.critical([&] { connector.setScope(Scope::Network); });
  }
  connector.openings_++;
}

Connector::Opening::~Opening() {
  if (connector_ != nullptr && --connector_->openings_ == 0) {
    connector_->net_.oom.cleanUp([&] {
      connector_->setScope(connector_->secret().empty() ? Scope::ThisUser : Scope::ThisHost);
    });
  }
}

void Connector::observeJob(std::string secret) {
  secret_.text = std::move(secret);
  setScope(Scope::ThisHost);  // A narrower one would not hear the answers of other hosts.
}

Nonce Connector::issueStartUpKey() {
  return keys_.emplace_back(randomNonce());
}

void Connector::withdrawStartUpKey(const Nonce& key) noexcept {
  std::erase(keys_, key);
  for (auto call = incoming_.begin(); call != incoming_.end();) {
    if (call->handshake.proven() && call->handshake.key() == key) {
      net_.retire(std::move(call->handshake.link));
      call = incoming_.erase(call);
    } else {
      ++call;
    }
  }
}

void Connector::dropAdmittedBy(const Nonce& key, const std::set<uint64_t>& except) {
  for (auto& [id, peer] : peers_) {
    if (peer.admittedBy == key && peer.connected() && !except.contains(id)) {
      peer.lose("it called during a start-up that it had no part in", Loss::Refused);
    }
  }
}

// Groups that have used a lost peer must go on seeing it lost, as frames of theirs may be missing.
Peer& Connector::peerFor(uint64_t id) {
  if (const auto found = peers_.find(id); found != peers_.end() && found->second.lost()) {
    replacedPeers_.insert(peers_.extract(found));
  }
  return peers_.try_emplace(id, id, net_, router_).first->second;
}

Peer& Connector::reach(const Endpoint& remote) {
  Peer& peer = peerFor(remote.id);
  if (!peer.sharesMemory() && (!peer.endpoint || peer.endpoint->key != remote.key)) {
    peer.endpoint = std::make_unique<Endpoint>(remote);
  }
  if (peer.connected()) {
    return peer;
  }
  if (remote.id == endpoint_.id) {
    peer.connect(net_.track(std::make_unique<Loopback>()), "self", peer.credit().offered(), {});
  } else {
    const Dial::Origin origin{transports_, endpoint_, secret_, net_};
    outgoing_.try_emplace(remote.id, origin, remote, LinkUse::Frames, peer.credit().offered())
        .first->second.fallBackOn(remote);
    net_.moved = true;
  }
  return peer;
}

void Connector::release(Peer& peer) noexcept {
  if (peer.users == 0 && !peer.lost() && outgoing_.erase(peer.id()) > 0) {
    peer.lose("nobody needs it", Loss::Unreachable);
  }
}

void Connector::watch(const Endpoint& remote) {
  liveness_.reinstate(remote.id);
  if (endpoint_.id < remote.id && !liveness_.observes(remote) &&
      liveness_.hasRoom(lifelineDials_.size())) {
    lifelineDials_.try_emplace(remote.id, Dial::Origin{transports_, endpoint_, secret_, net_},
                               remote, LinkUse::Lifeline, 0);
  }
}

void Connector::hangUp() noexcept {
  for (auto& [id, peer] : peers_) {
    if (!peer.lost()) {
      peer.lose({}, Loss::Closed);
    }
  }
  liveness_.end();
}

std::string Connector::obstacle(const Peer& peer) const {
  const auto dial = outgoing_.find(peer.id());
  if (peer.connected() && !peer.broken()) {
    return peer.link().trouble();
  }
  return dial != outgoing_.end() && !peer.lost() ? dial->second.report() : peer.lossCause();
}

std::unique_ptr<gloo::transport::Region> Connector::expose(char* data, size_t size) const {
  return firstResult(transports_, [&](auto& transport) { return transport.expose(data, size); });
}

std::unique_ptr<gloo::transport::Move> Connector::moveWithin(
    const gloo::transport::Move::Order& order) const {
  return firstResult(transports_, [&](auto& transport) { return transport.moveWithin(order); });
}

// These return whether the call is over, one way or the other.

bool Connector::advance(Dial& dial, Clock::time_point now) {
  Peer& peer = peerFor(dial.remote().id);
  const Dial::State state = dial.advance(now);
  if (state == Dial::State::Answered) {
    peer.connect(std::move(dial.answer().link), dial.transportName(),
                 dial.answer().remoteTerms().credit, {});
    if (!dial.failures().empty() && !std::exchange(warnedOfFallback_, true)) {
      GLOO_WARN("Using ", peer.transport(), " to reach ", dial.remote().hostName, ", after ",
                dial.failures());
    }
    return true;
  }
  if (state == Dial::State::Ringing && now - dial.began() > kLivenessCheckTime &&
      liveness_.stateOf(dial.remote()) == Liveness::State::Ended) {
    peer.lose(dial.report(), Loss::Closed);
    return true;
  }
  if (state == Dial::State::Ringing &&
      (peer.users > 0 || now - dial.began() < kUnusedDialTimeout)) {
    return false;
  }
  net_.moved = true;
  const auto isItsCall = [&](const Incoming& call) {
    return call.handshake.proven() && call.handshake.remoteId() == peer.id() &&
           call.handshake.remoteTerms().use == LinkUse::Frames;
  };
  if (std::ranges::none_of(incoming_, isItsCall)) {
    peer.lose(dial.report(), dial.loss());
  }
  return true;
}

bool Connector::advanceLifeline(Dial& dial, Clock::time_point now) {
  const Dial::State state = dial.advance(now);
  if (state == Dial::State::Answered) {
    liveness_.maintain(dial.remote());
    keepLifeline(dial.answer());
  }
  return state != Dial::State::Ringing || now - dial.began() > kHelloTimeout;
}

bool Connector::advance(Incoming& call, Clock::time_point now) {
  Handshake& handshake = call.handshake;
  const size_t before = handshake.progress();
  try {
    if ((!handshake.examine(endpoint_.id, keys_) || !admit(call)) && now < call.deadline) {
      net_.moved |= handshake.progress() != before;
      return false;
    }
  } catch (const Refusal& refusal) {
    latestRefusal_ = refusal.what();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    GLOO_DEBUG("Dropped a connection before its handshake: ", error.what());
  }
  net_.retire(std::move(handshake.link));
  return true;
}

bool Connector::admit(Incoming& call) {
  Handshake& handshake = call.handshake;
  if (handshake.remoteTerms().use == LinkUse::Lifeline) {
    return admitLifeline(handshake);
  }
  if (handshake.remoteTerms().use == LinkUse::Resume) {
    const auto known = peers_.find(handshake.remoteId());
    return redialler_.admit(handshake, known != peers_.end() ? &known->second : nullptr);
  }
  Peer& peer = peerFor(handshake.remoteId());
  if (peer.suspended()) {
    peer.giveUp(/*answered=*/true);  // It has done the same, or it would not want a new link.
    return admit(call);
  }
  // Either its call has crossed ours, or it knows already that the link is broken.
  if (peer.connected() && !std::exchange(call.probed, true)) {
    peer.probe();
  }
  if (peer.connected() || (endpoint_.id < peer.id() && outgoing_.contains(peer.id()))) {
    handshake.link->peek(1);  // Throws once the caller has given up.
    return false;
  }
  outgoing_.erase(peer.id());
  const auto answer = handshake.welcome(peer.credit().offered());
  const std::string own = handshake.link->transportName();
  peer.connect(
      std::move(handshake.link), own.empty() ? endpoint_.addresses[call.transport].transport : own,
      handshake.remoteTerms().credit, {reinterpret_cast<const char*>(&answer), sizeof answer});
  if (handshake.key() != endpoint_.key) {
    peer.admittedBy = handshake.key();
  }
  return true;
}

bool Connector::admitLifeline(Handshake& handshake) {
  if (handshake.key() != endpoint_.key || liveness_.isRevoked(handshake.remoteId()) ||
      !liveness_.hasRoom(lifelineDials_.size())) {
    return true;
  }
  if (!handshake.sayWelcome()) {
    return false;
  }
  keepLifeline(handshake);
  return true;
}

void Connector::keepLifeline(Handshake& handshake) {
  liveness_.keep(handshake.remoteId(), std::move(handshake.link));
  if (liveness_.isRevoked(handshake.remoteId())) {  // While the call was under way.
    liveness_.revoke(handshake.remoteId());
  }
  net_.moved = true;
}

void Connector::dropLeastPromisingCall() {
  const auto call = std::ranges::min_element(
      incoming_, {}, [](const Incoming& next) { return next.handshake.progress(); });
  net_.retire(std::move(call->handshake.link));
  incoming_.erase(call);
}

void Connector::acceptCalls(Clock::time_point now) {
  bool failing = false;
  for (size_t index = 0; index < transports_.size(); index++) {
    try {
      // Dropped links close only after the pass, so a flood is taken a few at a time.
      for (size_t count = 0; count < kSpareIncoming / 4; count++) {
        auto link = net_.track(transports_[index]->accept());
        if (!link) {
          break;
        }
        if (incoming_.size() == kSpareIncoming + expectedCallers_) {
          dropLeastPromisingCall();
        }
        incoming_.push_back({Handshake(std::move(link), secret_), index, now + kHelloTimeout});
        net_.moved = true;
      }
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      failing = true;
      if (!acceptFailingSince_) {
        acceptFailingSince_ = now;
        GLOO_WARN("Cannot accept a connection on ", endpoint_.hostName, ": ", error.what());
      }
      if (now - *acceptFailingSince_ > kLongestAcceptFailure && net_.acceptFailure.empty()) {
        net_.acceptFailure = error.what();
        net_.peerLost = net_.moved = true;
      }
    }
  }
  if (!failing) {
    acceptFailingSince_.reset();
    net_.acceptFailure.clear();
  }
}

Deadline Connector::progress() {
  const auto now = Clock::now();
  acceptCalls(now);
  // Calls to us come first: a peer that has answered ours by its own may since have exited.
  incoming_.remove_if([&](Incoming& call) { return advance(call, now); });
  for (const Endpoint& remote : liveness_.takeBroken(now)) {
    watch(remote);
  }
  Deadline next = redialler_.progress(now);
  for (auto* const dials : {&outgoing_, &lifelineDials_}) {
    for (auto dial = dials->begin(); dial != dials->end();) {
      if (dials == &outgoing_ ? advance(dial->second, now) : advanceLifeline(dial->second, now)) {
        dial = dials->erase(dial);
      } else {
        next = std::min(next, dial++->second.nextStep());
      }
    }
  }
  return next;
}

bool Connector::flushed() {
  return std::ranges::all_of(peers_,
                             [](auto& entry) { return entry.second.writer().allDeparted(); });
}

bool Connector::delivering() {
  const auto now = Clock::now();
  return std::ranges::any_of(peers_,
                             [&](auto& entry) { return entry.second.writer().delivering(now); });
}

void Connector::watchAll() {
  const auto forgotten = [](const auto& entry) {
    return entry.second.lost() && entry.second.users == 0;
  };
  std::erase_if(peers_, forgotten);
  std::erase_if(replacedPeers_, forgotten);
  net_.rmaMemory.forgetFreed();
  for (auto& [id, peer] : peers_) {
    if (peer.connected()) {
      peer.watch();
    } else if (net_.retired.empty()) {
      peer.leases().dropRevoked();
    }
  }
}

void Connector::arm(WaitSet& waitSet) {
  for (const auto& transport : transports_) {
    // A listener that cannot accept stays readable, so it is retried by the clock instead.
    waitSet.addListener(acceptFailingSince_ ? -1 : transport->descriptor());
  }
  for (auto& [id, peer] : peers_) {
    if (peer.connected() && !peer.suspended() && id != endpoint_.id) {
      waitSet.add(peer.link(), peer.sending());
    }
  }
  for (const auto* const dials : {&outgoing_, &lifelineDials_}) {
    for (const auto& [id, dial] : *dials) {
      dial.arm(waitSet);
    }
  }
  redialler_.arm(waitSet);
  for (const Incoming& call : incoming_) {
    waitSet.add(*call.handshake.link, call.handshake.sending());
  }
}

}  // namespace regloo
