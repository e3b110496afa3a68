#include "engine/group/report.h"

#include <unistd.h>

#include <algorithm>

#include "common/bytes.h"

namespace regloo::report {
namespace {

constexpr size_t kMostCalls = 8;
constexpr size_t kMostAwaited = 256;

std::vector<int> inRanksOf(const Roster& subject, const Roster& other, std::vector<int> ranks) {
  ranks.resize(std::min(ranks.size(), kMostAwaited));
  if (&subject == &other) {
    return ranks;
  }
  std::set<uint64_t> endpoints;
  for (const int rank : ranks) {
    endpoints.insert(other.knows(rank) ? other.recordOf(rank).endpoint.id : 0);
  }
  ranks.clear();
  for (int rank = 0; rank < subject.size(); rank++) {
    if (subject.knows(rank) && endpoints.contains(subject.recordOf(rank).endpoint.id)) {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

// Has `code` write or read each field, and `codeList` the length of each list.
template <typename Status, typename Code, typename CodeList>
void codeFields(Status& status, Code code, CodeList codeList) {
  code(status.pid);
  code(status.failure);
  for (auto& call : codeList(status.calls)) {
    code(call.text);
    code(call.waited);
    std::ranges::for_each(codeList(call.awaited), code);
  }
  for (auto& calls : codeList(status.stats.calls)) {
    code(calls.name);
    code(calls.calls);
    code(calls.bytes);
    code(calls.waited);
  }
  for (auto& peer : codeList(status.stats.peers)) {
    code(peer.rank);
    code(peer.transport);
    code(peer.transfers);
    code(peer.bytesSent);
    code(peer.bytesReceived);
    code(peer.waited);
  }
}

}  // namespace

gloo::Stats statsOf(Group& group) {
  const auto now = Clock::now();
  for (const auto& operation : group.operations().active()) {
    if (operation->timeoutState.began) {
      group.operations().countWait(*operation, now);
    }
  }
  gloo::Stats stats;
  const auto add = [&](const char* name, const CallCounts::Kind& kind) {
    if (kind.calls > 0 || kind.waited.count() > 0) {
      stats.calls.push_back({name, kind.calls, kind.bytes, kind.waited});
    }
  };
  const CallCounts& counts = group.operations().counts();
  for (int kind = 0; kind < kCollectiveKinds; kind++) {
    add(toString(static_cast<gloo::CollectiveKind>(kind)), counts.collectives[kind]);
  }
  add("send", counts.sends);
  add("recv", counts.receives);
  for (const auto& [rank, member] : group.roster().inUse()) {
    if (const Member::Traffic& traffic = member.traffic;
        traffic.transfers > 0 || traffic.waited.count() > 0) {
      stats.peers.push_back({rank, member.peer != nullptr ? member.peer->transport() : "",
                             traffic.transfers, traffic.sent, traffic.received, traffic.waited});
    }
  }
  return stats;
}

gloo::RankStatus of(Group& subject, std::span<Group* const> all) {
  const auto now = Clock::now();
  std::vector<std::tuple<Clock::time_point, const Operation*, const Roster*>> oldest;
  for (Group* const group : all) {
    const Operations& active = group->operations().active();
    auto operation = active.begin();
    for (size_t left = std::min(active.size(), kMostCalls); left > 0; left--, ++operation) {
      oldest.emplace_back((*operation)->timeoutState.began.value_or(now), operation->get(),
                          &group->roster());
    }
  }
  std::ranges::stable_sort(oldest, {}, [](const auto& entry) { return std::get<0>(entry); });
  oldest.resize(std::min(oldest.size(), kMostCalls));

  gloo::RankStatus status;
  status.pid = ::getpid();
  status.failure = subject.failure().firstCause().text;
  status.stats = statsOf(subject);
  for (Group* const group : all) {
    if (const auto& change = group->change) {
      status.calls.push_back(
          {change->name, std::chrono::duration_cast<std::chrono::milliseconds>(now - change->began),
           inRanksOf(subject.roster(), group->roster(), change->awaited)});
    }
  }
  for (const auto& [began, operation, roster] : oldest) {
    const Key* const key = operation->callKey();
    status.calls.push_back(
        {operation->describe() + (key != nullptr ? ", " + key->describe() : "") +
             (roster != &subject.roster()
                  ? gloo::MakeString(", in a group of ", roster->size(), " ranks")
                  : ""),
         std::chrono::duration_cast<std::chrono::milliseconds>(now - began),
         inRanksOf(subject.roster(), *roster, operation->awaited())});
  }
  return status;
}

std::string encode(const gloo::RankStatus& status) {
  std::string bytes;
  const auto write = [&]<typename T>(const T& field) {
    if constexpr (std::is_same_v<T, std::string>) {
      appendText<uint32_t>(bytes, field);
    } else {
      bytes += viewOf(field);
    }
  };
  codeFields(status, write, [&](const auto& list) {
    write(static_cast<uint32_t>(list.size()));
    return std::span(list);
  });
  return bytes;
}

void decode(std::string_view bytes, gloo::RankStatus& status) {
  ByteReader in(bytes);
  const auto read = [&]<typename T>(T& field) {
    if constexpr (std::is_same_v<T, std::string>) {
      field = in.text<uint32_t>();
    } else {
      field = in.value<T>();
    }
  };
  codeFields(status, read, [&](auto& list) {
    const size_t length = in.value<uint32_t>();
    list.resize(std::min(length, in.rest().size()));
    return std::span(list);
  });
  if (in.overrun()) {
    throw gloo::IoException("it sent a malformed report");
  }
}

}  // namespace regloo::report
