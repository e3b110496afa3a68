// A link's life: greeting, probing, and ending.

#include "transport/rdma/link.h"

#include <map>
#include <typeinfo>

#include "common/bytes.h"
#include "common/settings.h"
#include "gloo/common/logging.h"
#include "gloo/common/utils.h"
#include "transport/rdma/greeting.h"
#include "transport/rdma/stream.h"
#include "transport/rdma/striped_moves.h"

namespace regloo::rdma {
namespace {

using namespace std::chrono_literals;
using gloo::MakeString;
using Kind = SideChannel::Kind;

// A probe is given up after so many answered pings, and so never because either end was starved.
// They outlast the 4.3 s that a NIC may wait before it resends a lost packet.
constexpr int kMostPongs = 12;
constexpr auto kPingInterval = 400ms;
// The socket may tell of the end before the last packets arrive.
constexpr auto kLastPacketsTime = 100ms;
constexpr auto kPromisedPacketsTime = 2s;
constexpr size_t kFrameHeaderRoom = 64 - sizeof(PacketHeader);

struct Farewell {
  uint32_t departedPackets;
  uint32_t moreUnderWay;
};

class RdmaLink final : public Link, CompletionPoller::Client, WireSet::Owner {
 public:
  RdmaLink(Site& site, std::unique_ptr<Link> socket, bool dialled)
      : site_(site), side_(std::move(socket)), dialled_(dialled) {
    attempt([&] {
      if (site.poller) {
        token_ = poller().join(*this);
        poller().watch(token_, side_.descriptor());
        watched_ = true;
      }
      if (dialled) {
        greet();
      }
    });
  }

  ~RdmaLink() override {
    try {
      if (stream_ && !end_) {
        side_.tell(Kind::Farewell,
                   viewOf(Farewell{stream_->departedPackets(), stream_->inFlight() ? 1U : 0U}));
      }
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the peer sees a hang-up
    }
    finishSetUp();
    unwatch();
    if (token_ != 0) {
      poller().leave(token_);
    }
    if (armed_) {
      poller().forgetArming();
    }
  }

  size_t send(ByteSpan head, ByteSpan body, uint64_t /*bodyId*/) override {
    size_t taken = 0;
    const auto offer = [&] {
      if (open_ && !end_) {
        attempt([&] { taken = stream_->send(head, body); });
      }
      return taken > 0;
    };
    if (!offer() && (progress(), !offer())) {
      throwIfOver();
    }
    return taken;
  }

  ByteSpan peek(size_t /*wanted*/) override {
    if (front().size == 0 && (progress(), front().size == 0)) {
      throwIfOver();
    }
    return front();
  }

  void release(size_t size) override { stream_->release(size); }

  void flush() override {
    if (!open_) {
      progress();
    } else if (!end_) {
      attempt([&] { stream_->returnCredit(); });
      // A provider may move nothing unless it is polled.
      if (stream_->inFlight()) {
        progress();
      }
    }
  }

  size_t unsent() override {
    if (!stream_ || !stream_->inFlight()) {
      return 0;
    }
    progress();
    return stream_->unsent();
  }

  pollfd arm(bool /*sending*/) override {
    armed_ = site_.poller.has_value();
    const pollfd descriptor = armed_ ? poller().arm() : pollfd{side_.descriptor(), POLLIN, 0};
    // Probing and ending go by the clock.
    const bool polled = end_ || side_.telling() || (stream_ && (!open_ || stream_->stalled()));
    return polled ? pollfd{-1, 0, 0} : descriptor;
  }

  void disarm(bool /*signalled*/) override {
    if (std::exchange(armed_, false)) {
      poller().disarm();
    }
  }

  size_t pieceBytes() const override {
    return stream_ ? stream_->batchBytes() - kFrameHeaderRoom : Link::pieceBytes();
  }

  void trust() override {
    trusted_ = true;
    for (const auto& [rail, note] : std::exchange(earlyNotes_, {})) {
      passOn(rail, note);
    }
  }

  bool hasMoves() const override { return open_ && poller().rail(0).hasMoves(); }

  std::unique_ptr<Region> admit(char* data, size_t size) override {
    return StripedRegion::over(wires_->rails(), data, size,
                               [&](size_t rail, char* part, size_t partSize) {
                                 return poller().rail(rail).admit(part, partSize);
                               });
  }

  Lending lending() const override { return open_ ? poller().rail(0).lending() : Lending::None; }

  std::unique_ptr<Region> lend(Pinnable& memory, char* data, size_t size) override {
    return StripedRegion::over(wires_->rails(), data, size,
                               [&](size_t rail, char* part, size_t partSize) {
                                 return poller().rail(rail).lend(memory, part, partSize);
                               });
  }

  std::unique_ptr<Move> move(const Move::Order& order) override {
    if (!open_) {
      return nullptr;
    }
    return startStripedMove(order, [&](size_t rail, const Move::Order& part) {
      Wire* const wire = wires_->find(rail);
      if (wire == nullptr) {
        throw gloo::IoException(
            MakeString("the key is for a NIC that does not reach this rank. Leave that out of ",
                       kNicsSetting.name));
      }
      return wire->move(part);
    });
  }

  bool reaches(GpuMemory& memory) override { return open_ && site_.gpus.reaches(memory); }

 private:
  struct End {
    std::exception_ptr error;
    bool hungUp;
    Clock::time_point quietSince;
  };

  struct Probe {
    bool sent = false;
    bool heard = false;
  };

  CompletionPoller& poller() const { return *site_.poller; }
  ByteSpan front() const { return stream_ ? stream_->front() : ByteSpan{}; }

  // Setting up.

  void greet() {
    if (!site_.poller) {
      throw gloo::IoException(site_.refusal);
    }
    wires_.emplace(poller(), static_cast<WireSet::Owner&>(*this));
    side_.tell(Kind::Hello, encode({token_, static_cast<uint32_t>(poller().packetBytes()),
                                    poller().rail(0).kind(), wires_->addresses()}));
  }

  void onHello(const Greeting& remote) {
    if (!dialled_) {
      greet();
      greetedAt_ = site_.settingUp.emplace_back(Clock::now());
    }
    if (const std::string kind = poller().rail(0).kind(); kind != remote.kind) {
      throw gloo::IoException(MakeString("this rank uses ", kind, " and its peer ", remote.kind,
                                         ". Choose the same kind of NIC on all ranks"));
    }
    wires_->pairWith(remote.wires);
    stream_.emplace(poller(), *wires_,
                    Stream::Terms{token_, remote.token,
                                  std::min<size_t>(poller().packetBytes(), remote.packetBytes)});
    probes_.resize(wires_->size());
    connect();
    poller().wake();
  }

  void connect() {
    if (wires_->connect() && !end_) {
      ready_ = true;
      side_.tell(Kind::Ready);
      nextPing_ = Clock::now() + kPingInterval;
    }
  }

  void probe() {
    std::vector<size_t> silent;
    for (const size_t rail : wires_->rails()) {
      Probe& probe = probes_[rail];
      // Peers that have stopped may hold all large slots for good.
      probe.sent = probe.sent || stream_->sendProbe(rail, Pool::kLarge) ||
                   (pongs_ > 0 && stream_->sendProbe(rail, Pool::kSmall));
      if (!probe.sent || !probe.heard) {
        silent.push_back(rail);
      }
    }
    if (silent.empty()) {
      return open();
    }
    const auto wasSilentBefore = [&](size_t rail) { return site_.silentRails.contains(rail); };
    const bool expected =
        silent.size() < wires_->rails().size() && std::ranges::all_of(silent, wasSilentBefore);
    if (pongs_ >= (expected ? 1 : kMostPongs)) {
      giveUpOn(silent);
    } else if (Clock::now() >= nextPing_) {
      nextPing_ = kNever;
      side_.tell(Kind::Ping);
    }
  }

  void giveUpOn(const std::vector<size_t>& silent) {
    for (const size_t index : silent) {
      const Rail& rail = poller().rail(index);
      const std::string cause = MakeString("its peer answers over TCP, but no packet gets through ",
                                           rail.name(), ". ", rail.adviceOnSilence());
      if (silent.size() == wires_->rails().size() && index == silent.front()) {
        site_.probeFailed = true;
        throw gloo::IoException(cause);
      }
      site_.silentRails.insert(index);
      onRailFailure(index, cause);
    }
  }

  void onRailFailure(size_t rail, const std::string& cause) override {
    if (wires_->find(rail) == nullptr) {
      return;
    }
    if (open_ || !stream_ || wires_->rails().size() == 1) {
      return fail(cause);
    }
    wires_->drop(rail);
    stream_->forget(rail);
    side_.tell(Kind::Dropped, static_cast<char>(rail) + cause);
    if (!std::exchange(site_.warnedOfDrop, true)) {
      GLOO_WARN("A link of ", gloo::getHostname(), " does without one of its NICs: ", cause);
    }
  }

  void open() {
    finishSetUp();
    open_ = true;
    poller().wake();
  }

  void finishSetUp() {
    if (greetedAt_) {
      site_.settingUp.erase(std::ranges::find(site_.settingUp, *std::exchange(greetedAt_, {})));
    }
  }

  // Listening.

  void progress() override {
    if (!open_ || side_.telling()) {
      onSideChannel();
    }
    if (site_.poller) {
      poller().progress();
    }
    if (stream_ && !ready_ && !end_) {
      connect();
    }
    if (!open_ && !end_ && ready_ && peerReady_) {
      attempt([&] { probe(); });
    }
  }

  void onSideChannel() override {
    try {
      for (std::optional<SideChannel::Note> note;
           !(end_ && end_->hungUp) && (note = side_.next());) {
        onNote(*note);
      }
    } catch (const gloo::IoException& error) {
      // A listener that has too many callers drops some, also while they wait for a slot.
      const bool dropped = dialled_ && !(stream_ && stream_->hasCarriedData()) && side_.spoken() &&
                           (typeid(error) == typeid(gloo::IoException) ||
                            typeid(error) == typeid(gloo::transport::Reset));
      onHangUp(dropped ? std::make_exception_ptr(gloo::transport::Congested(error.what()))
                       : std::current_exception());
    }
  }

  void onNote(const SideChannel::Note& note) {
    const bool namesRail = note.kind == Kind::ForWire || note.kind == Kind::Dropped;
    if (note.kind == Kind::Failed) {
      end(note.text);
      toldWhy_ = true;
    } else if (note.kind == Kind::Farewell && note.text.size() == sizeof(Farewell)) {
      farewell_ = valueIn<Farewell>(note.text);
    } else if (end_) {
      return;
    } else if (note.kind == Kind::Hello && !stream_) {
      attempt([&] { onHello(decodeGreeting(note.text)); });
    } else if (!stream_ || (namesRail && note.text.empty())) {
      throw gloo::IoException("it does not speak this protocol");
    } else if (note.kind == Kind::Ready) {
      peerReady_ = true;
    } else if (note.kind == Kind::Ping) {
      side_.tell(Kind::Pong);
    } else if (note.kind == Kind::Pong) {
      pongs_++;
      nextPing_ = Clock::now() + kPingInterval;
    } else if (note.kind == Kind::Dropped) {
      onRailFailure(static_cast<uint8_t>(note.text[0]), note.text.substr(1));
    } else if (note.kind == Kind::ForWire) {
      passOn(static_cast<uint8_t>(note.text[0]), note.text.substr(1));
    }
  }

  void passOn(size_t rail, const std::string& note) {
    Wire* const wire = wires_->find(rail);
    if (wire != nullptr && trusted_) {
      attempt([&] { wire->hear(note); });
    } else if (wire != nullptr) {
      earlyNotes_[rail] = note;  // A stranger gets no way into this process's memory.
    }
  }

  void onSent(size_t rail, Slot slot) override {
    if (wires_->find(rail) != nullptr) {
      stream_->onSent(rail, slot);
    }
  }

  void onPacket(const PacketHeader& header, Payload payload) override {
    if (!stream_) {
      return;
    }
    if (header.kind == PacketHeader::kProbe && header.sequence < probes_.size()) {
      probes_[header.sequence].heard = true;
    }
    if (end_) {
      end_->quietSince = Clock::now();
    }
    attempt([&] { stream_->onPacket(header, std::move(payload)); });
  }

  void tell(size_t rail, std::string_view note) override {
    side_.tell(Kind::ForWire, static_cast<char>(rail) + std::string(note));
  }

  // Ending.

  template <typename Action>
  void attempt(Action action) {
    try {
      action();
    } catch (const gloo::IoException& error) {
      fail(error.what());
    }
  }

  void fail(const std::string& cause) override {
    if (!end_) {
      const std::string text = MakeString("on ", gloo::getHostname(), ": ", cause);
      side_.tell(Kind::Failed, text);
      end(text);
    }
  }

  void end(const std::string& cause) {
    using gloo::transport::Refusal;
    using gloo::transport::Unreachable;
    if (!end_) {
      end_ = {open_ ? std::make_exception_ptr(Unreachable(cause))
                    : std::make_exception_ptr(Refusal(cause)),
              false, Clock::now()};
      wake();
    }
  }

  // A send to a process that has ended may fail just before its socket says so, which is then the
  // better explanation. A peer that is alive waits for longer than that before it hangs up.
  void onHangUp(const std::exception_ptr& error) {
    const bool explained = end_ && (toldWhy_ || !stream_ || site_.probeFailed ||
                                    Clock::now() - end_->quietSince > kLastPacketsTime / 2);
    end_ = {explained ? end_->error : error, true, Clock::now()};
    unwatch();
    if (ready_ && (!farewell_ || farewell_->moreUnderWay != 0)) {
      poller().onPeerLost();
    }
    wake();
  }

  void throwIfOver() {
    if (!end_) {
      return;
    }
    onSideChannel();
    const bool complete =
        !stream_ || (farewell_ && static_cast<int32_t>(stream_->readPackets() -
                                                       farewell_->departedPackets) >= 0);
    if (complete ||
        Clock::now() - end_->quietSince > (farewell_ ? kPromisedPacketsTime : kLastPacketsTime)) {
      std::rethrow_exception(end_->error);
    }
  }

  void unwatch() {
    if (std::exchange(watched_, false)) {
      poller().ignore(side_.descriptor());
    }
  }

  void wake() const {
    if (site_.poller) {
      poller().wake();
    }
  }

  Site& site_;
  SideChannel side_;
  bool dialled_;
  uint64_t token_ = 0;
  std::optional<WireSet> wires_;  // From our greeting on.
  std::optional<Stream> stream_;  // From the peer's greeting on.
  bool armed_ = false;
  bool watched_ = false;

  std::optional<Clock::time_point> greetedAt_;
  bool ready_ = false;
  bool peerReady_ = false;
  std::vector<Probe> probes_;  // By rail.
  Deadline nextPing_ = kNever;
  int pongs_ = 0;
  bool open_ = false;
  bool trusted_ = false;
  std::map<size_t, std::string> earlyNotes_;

  std::optional<End> end_;
  bool toldWhy_ = false;
  std::optional<Farewell> farewell_;
};

}  // namespace

std::unique_ptr<Link> makeLink(Site& site, std::unique_ptr<Link> socket, bool dialled) {
  return std::make_unique<RdmaLink>(site, std::move(socket), dialled);
}

}  // namespace regloo::rdma
