#include "tools/status/show.h"

#include <iomanip>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tools/status/summary.h"

namespace regloo::tools::status {
namespace {

using Json = nlohmann::ordered_json;

double secondsIn(std::chrono::nanoseconds time) {
  return std::chrono::duration<double>(time).count();
}

std::string listOf(const std::vector<int>& ranks) {
  std::string text;
  for (const int rank : ranks) {
    text += (text.empty() ? (ranks.size() == 1 ? "rank " : "ranks ") : ", ") + std::to_string(rank);
  }
  return text;
}

void showRank(const gloo::RankStatus& rank, std::ostream& out) {
  out << "  rank " << rank.rank << " (" << rank.host;
  if (!rank.silence.empty()) {
    out << ") is silent: " << rank.silence << "\n";
    return;
  }
  out << ", process " << rank.pid << ")" << (rank.calls.empty() ? " is in no call\n" : "\n");
  for (const auto& call : rank.calls) {
    out << "    " << call.text << ": " << secondsIn(call.waited) << " s"
        << (call.awaited.empty() ? "" : ", waiting for " + listOf(call.awaited)) << "\n";
  }
  if (!rank.failure.empty()) {
    out << "    failed: " << rank.failure << "\n";
  }
  for (size_t index = 0; index < rank.stats.peers.size(); index++) {
    const auto& peer = rank.stats.peers[index];
    out << (index == 0 ? "    links: " : "; ") << peer.transport << " to " << peer.rank << ", "
        << rank.bytesPerSecond[index] / 1e6 << " MB/s";
  }
  out << (rank.stats.peers.empty() ? "" : "\n");
}

Json toJson(const gloo::RankStatus& rank) {
  Json json{{"rank", rank.rank}, {"host", rank.host}, {"silent", !rank.silence.empty()}};
  if (!rank.silence.empty()) {
    json["reason"] = rank.silence;
    return json;
  }
  json["pid"] = rank.pid;
  json["failure"] = rank.failure.empty() ? Json() : Json(rank.failure);
  json["calls"] = json["links"] = Json::array();
  json["totals"] = Json::object();
  for (const auto& call : rank.calls) {
    json["calls"].push_back(
        {{"call", call.text}, {"seconds", secondsIn(call.waited)}, {"waiting_for", call.awaited}});
  }
  for (size_t index = 0; index < rank.stats.peers.size(); index++) {
    const auto& peer = rank.stats.peers[index];
    json["links"].push_back({{"rank", peer.rank},
                             {"transport", peer.transport},
                             {"bytes_per_second", rank.bytesPerSecond[index]},
                             {"bytes_sent", peer.bytesSent},
                             {"bytes_received", peer.bytesReceived},
                             {"seconds_waited", secondsIn(peer.waited)}});
  }
  for (const auto& calls : rank.stats.calls) {
    json["totals"][calls.name] = {{"calls", calls.calls},
                                  {"bytes", calls.bytes},
                                  {"seconds_waited", secondsIn(calls.waited)}};
  }
  return json;
}

}  // namespace

void showText(const std::vector<gloo::JobStatus>& jobs, std::ostream& out) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(1);
  if (jobs.empty()) {
    text << "No job of this user has a connected rank on this host.\n";
  }
  for (const gloo::JobStatus& job : jobs) {
    const Summary summary(job);
    text << (&job == jobs.data() ? "" : "\n") << "Job of " << job.ranks.size()
         << " ranks, with process " << job.pid << ": " << job.command << "\n";
    if (!summary.awaited.empty()) {
      text << "  Waiting for: " << listOf(summary.awaited) << "\n";
    }
    if (!summary.silent.empty()) {
      text << "  Silent: " << listOf(summary.silent) << "\n";
    }
    if (summary.usuallyLast) {
      text << "  Usually last to arrive: rank " << *summary.usuallyLast << "\n";
    }
    for (const gloo::RankStatus& rank : job.ranks) {
      showRank(rank, text);
    }
  }
  out << text.str();
}

void showJson(const std::vector<gloo::JobStatus>& jobs, std::ostream& out) {
  Json list = Json::array();
  for (const gloo::JobStatus& job : jobs) {
    const Summary summary(job);
    Json ranks = Json::array();
    for (const gloo::RankStatus& rank : job.ranks) {
      ranks.push_back(toJson(rank));
    }
    list.push_back({{"pid", job.pid},
                    {"command", job.command},
                    {"size", job.ranks.size()},
                    {"waiting_for", summary.awaited},
                    {"silent", summary.silent},
                    {"usually_last", summary.usuallyLast ? Json(*summary.usuallyLast) : Json()},
                    {"ranks", ranks}});
  }
  out << Json{{"jobs", list}}.dump(-1, ' ', false, Json::error_handler_t::replace) << "\n";
}

}  // namespace regloo::tools::status
