// A link's life: greeting, probing, and ending.

#include "transport/rdma/link.h"

#include <typeinfo>

#include "common/bytes.h"
#include "gloo/common/utils.h"
#include "transport/rdma/greeting.h"
#include "transport/rdma/stream.h"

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

class RdmaLink final : public Link, CompletionPoller::Client, Wire::Owner {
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
        side_.tell(Kind::Farewell, viewOf(stream_->departedPackets()));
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
    return stream_ ? stream_->payloadBytes() - kFrameHeaderRoom : Link::pieceBytes();
  }

  void trust() override {
    trusted_ = true;
    if (!earlyNote_.empty()) {
      attempt([&] { wires_[0]->hear(earlyNote_); });
    }
  }

  bool hasMoves() const override { return open_ && poller().rail(0).hasMoves(); }

  std::unique_ptr<Region> admit(char* data, size_t size) override {
    return poller().rail(0).admit(data, size);
  }

  std::unique_ptr<Move> move(const Move::Order& order) override {
    return open_ ? wires_[0]->move(order) : nullptr;
  }

  bool reaches(GpuMemory& memory) override { return open_ && site_.gpus.reaches(poller(), memory); }

 private:
  struct End {
    std::exception_ptr error;
    bool hungUp;
    Clock::time_point quietSince;
  };

  CompletionPoller& poller() const { return *site_.poller; }
  ByteSpan front() const { return stream_ ? stream_->front() : ByteSpan{}; }

  // Setting up.

  void greet() {
    if (!site_.poller) {
      throw gloo::IoException(site_.refusal);
    }
    Greeting own{
        token_, static_cast<uint32_t>(poller().packetBytes()), poller().rail(0).kind(), {}};
    for (size_t rail = 0; rail < poller().railCount(); rail++) {
      own.wires.push_back(wires_.emplace_back(poller().rail(rail).makeWire(*this))->address());
    }
    side_.tell(Kind::Hello, encode(own));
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
    wires_.resize(std::min(wires_.size(), remote.wires.size()));
    for (size_t rail = 0; rail < wires_.size(); rail++) {
      wires_[rail]->connect(remote.wires[rail]);
    }
    stream_.emplace(poller(), wires_,
                    Stream::Terms{token_, remote.token,
                                  std::min<size_t>(poller().packetBytes(), remote.packetBytes)});
    probed_.resize(wires_.size());
    side_.tell(Kind::Ready);
    nextPing_ = Clock::now() + kPingInterval;
    poller().wake();
  }

  void probe() {
    // Peers that have stopped may hold all large slots for good.
    while (probesSent_ < wires_.size() &&
           (stream_->sendProbe(probesSent_, Pool::kLarge) ||
            (pongs_ > 0 && stream_->sendProbe(probesSent_, Pool::kSmall)))) {
      probesSent_++;
    }
    const size_t silent = std::ranges::find(probed_, false) - probed_.begin();
    if (probesSent_ == wires_.size() && silent == wires_.size()) {
      return open();
    }
    if (pongs_ >= kMostPongs) {
      site_.probeFailed = true;
      const Rail& rail = poller().rail(std::min(silent, probesSent_));
      throw gloo::IoException(MakeString("its peer answers over TCP, but no packet gets through ",
                                         rail.name(), ". ", rail.adviceOnSilence()));
    }
    if (Clock::now() >= nextPing_) {
      nextPing_ = kNever;
      side_.tell(Kind::Ping);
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
    if (!open_ && !end_ && peerReady_) {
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
    if (note.kind == Kind::Failed) {
      end(note.text);
      toldWhy_ = true;
    } else if (note.kind == Kind::Farewell && note.text.size() == sizeof(uint32_t)) {
      promised_ = valueIn<uint32_t>(note.text);
    } else if (end_) {
      return;
    } else if (note.kind == Kind::Hello && !stream_) {
      attempt([&] { onHello(decodeGreeting(note.text)); });
    } else if (!stream_) {
      throw gloo::IoException("it does not speak this protocol");
    } else if (note.kind == Kind::Ready) {
      peerReady_ = true;
    } else if (note.kind == Kind::Ping) {
      side_.tell(Kind::Pong);
    } else if (note.kind == Kind::Pong) {
      pongs_++;
      nextPing_ = Clock::now() + kPingInterval;
    } else if (trusted_) {
      attempt([&] { wires_[0]->hear(note.text); });
    } else {
      earlyNote_ = note.text;  // A stranger gets no way into this process's memory.
    }
  }

  void onSent(size_t rail, Slot slot) override { stream_->onSent(rail, slot); }

  void onPacket(const PacketHeader& header, Payload payload) override {
    if (!stream_) {
      return;
    }
    if (header.kind == PacketHeader::kProbe && header.sequence < probed_.size()) {
      probed_[header.sequence] = true;
    }
    if (end_) {
      end_->quietSince = Clock::now();
    }
    attempt([&] { stream_->onPacket(header, std::move(payload)); });
  }

  void tell(std::string_view note) override { side_.tell(Kind::ForWire, note); }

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
    wake();
  }

  void throwIfOver() {
    if (!end_) {
      return;
    }
    onSideChannel();
    const bool complete =
        !stream_ || (promised_ && static_cast<int32_t>(stream_->readPackets() - *promised_) >= 0);
    if (complete ||
        Clock::now() - end_->quietSince > (promised_ ? kPromisedPacketsTime : kLastPacketsTime)) {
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
  Wires wires_;
  std::optional<Stream> stream_;  // From the peer's greeting on.
  bool armed_ = false;
  bool watched_ = false;

  std::optional<Clock::time_point> greetedAt_;
  bool peerReady_ = false;
  size_t probesSent_ = 0;
  std::vector<bool> probed_;
  Deadline nextPing_ = kNever;
  int pongs_ = 0;
  bool open_ = false;
  bool trusted_ = false;
  std::string earlyNote_;

  std::optional<End> end_;
  bool toldWhy_ = false;
  std::optional<uint32_t> promised_;
};

}  // namespace

std::unique_ptr<Link> makeLink(Site& site, std::unique_ptr<Link> socket, bool dialled) {
  return std::make_unique<RdmaLink>(site, std::move(socket), dialled);
}

}  // namespace regloo::rdma
