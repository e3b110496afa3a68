#include "engine/status/survey.h"

#include <algorithm>
#include <deque>

#include "engine/group/report.h"

namespace regloo {
namespace {

using namespace std::chrono_literals;

constexpr auto kPatience = 1200ms;
// Each rank is asked twice, this far apart, for the rates of its links.
constexpr auto kSampleTime = 250ms;
constexpr auto kStep = 20ms;
constexpr size_t kMostReportBytes = size_t{16} << 20;

uint64_t bytesWith(const gloo::Stats& stats, int rank) {
  const auto peer = std::ranges::find(stats.peers, rank, &gloo::Stats::Peer::rank);
  return peer != stats.peers.end() ? peer->bytesSent + peer->bytesReceived : 0;
}

class Survey final : ControlHandler {
 public:
  Survey(Dispatcher& dispatcher, const std::vector<Record>& table) : dispatcher_(dispatcher) {
    Connector& connector = dispatcher.connector();
    for (const Record& record : table) {
      asked_
          .emplace_back(connector, connector.reach(record.endpoint), FrameKind::Report, Record(),
                        record)
          .send(report::kAsk);
    }
  }

  /// Returns whether all ranks have answered twice, or never will.
  bool step(Clock::time_point now) {
    for (Asked& asked : asked_) {
      if (asked.answers == 1 && now - asked.heard >= kSampleTime &&
          !std::exchange(asked.askedAgain, true)) {
        asked.send(report::kAsk);
      }
    }
    return std::ranges::all_of(asked_, [](const Asked& asked) {
      return asked.answers == 2 || asked.absent || asked.peer.lost();
    });
  }

  std::vector<gloo::RankStatus> results() {
    std::vector<gloo::RankStatus> ranks;
    for (Asked& asked : asked_) {
      gloo::RankStatus& status = ranks.emplace_back(std::move(asked.status));
      status.rank = asked.record.rank;
      status.host = asked.record.endpoint.hostName;
      status.bytesPerSecond.resize(status.stats.peers.size());
      status.silence = asked.answers == 0 ? silenceOf(asked) : "";
    }
    return ranks;
  }

 private:
  struct Asked : ControlExchange {
    using ControlExchange::ControlExchange;
    std::string bytes;
    gloo::RankStatus status;
    Clock::time_point heard;
    int answers = 0;
    bool askedAgain = false;
    bool absent = false;
  };

  std::string silenceOf(const Asked& asked) const {
    if (asked.absent) {
      return "it has destroyed its context";
    }
    if (dispatcher_.connector().liveness().stateOf(asked.record.endpoint) ==
        Liveness::State::Ended) {
      return "it has ended";
    }
    const std::string obstacle = asked.obstacle();
    return obstacle.empty() ? "it does not answer" : obstacle;
  }

  void hear(Peer& peer, const FrameHeader& header, const std::string& payload) override {
    if (header.source >= asked_.size() || !asked_[header.source].sent(peer, header)) {
      return;
    }
    Asked& asked = asked_[header.source];
    asked.absent = header.tag == kAbsent;
    if (header.tag == report::kPart && asked.bytes.size() < kMostReportBytes) {
      asked.bytes += payload;
    } else if (header.tag == report::kEnd) {
      takeAnswer(asked);
    }
  }

  static void takeAnswer(Asked& asked) {
    gloo::RankStatus status;
    report::decode(std::exchange(asked.bytes, {}), status);
    const auto now = Clock::now();
    const std::chrono::duration<double> time = now - std::exchange(asked.heard, now);
    if (asked.answers++ > 0) {
      for (const gloo::Stats::Peer& peer : status.stats.peers) {
        const uint64_t bytes =
            bytesWith(status.stats, peer.rank) - bytesWith(asked.status.stats, peer.rank);
        status.bytesPerSecond.push_back(static_cast<double>(bytes) / time.count());
      }
    }
    asked.status = std::move(status);
  }

  void onPeerLost() override {}

  Dispatcher& dispatcher_;
  std::deque<Asked> asked_;
  Dispatcher::Subscription subscription_{dispatcher_, FrameKind::Report, 0, *this};
};

}  // namespace

std::vector<gloo::RankStatus> survey(Engine& engine, const Notice& notice) {
  const Deadline deadline = Clock::now() + kPatience;
  Engine::Guard guard(engine);
  Connector& connector = guard.dispatcher().connector();
  connector.observeJob(notice.secret);
  Survey survey(guard.dispatcher(), notice.table);
  while (!survey.step(Clock::now()) && Clock::now() < deadline) {
    guard.wait([] { return false; }, Clock::now() + kStep);
  }
  std::vector<gloo::RankStatus> results = survey.results();
  connector.hangUp();  // Nothing that is left to send is worth waiting for.
  return results;
}

}  // namespace regloo
