// Finding out who is missing from a meeting. A rank vouches for its subtree if that is complete,
// so a few missing ranks among thousands cost a few dozen calls.

#include <algorithm>
#include <deque>

#include "engine/attendee.h"
#include "engine/wording.h"

namespace regloo {
namespace {

constexpr size_t kMostCallsAtOnce = 16;
constexpr size_t kMostDetails = 4;

}  // namespace

std::string Attendee::callRoll() {
  const Deadline end = Clock::now() + 2 * grace_;
  std::deque<int> unasked{0};
  std::vector<int> missing;
  std::vector<std::string> details;
  const auto askChildrenOf = [&](int rank) {
    std::ranges::copy(Meeting::childrenOf(rank, own_.size), std::back_inserter(unasked));
  };
  const auto miss = [&](int rank) {
    missing.push_back(rank);
    askChildrenOf(rank);
  };
  // A parent is looked at before its children. If it is missing, their trouble is no news.
  const auto noteTrouble = [&](int rank, const std::string& trouble) {
    if (!trouble.empty() && std::ranges::count(missing, Meeting::parentOf(rank)) == 0) {
      details.push_back(" " + trouble);
    }
  };
  while (!unasked.empty() && Clock::now() < end) {
    std::vector<const Meeting::Asked*> calls;
    for (; !unasked.empty() && calls.size() < kMostCallsAtOnce && Clock::now() < end;
         unasked.pop_front()) {
      const int rank = unasked.front();
      if (rank == own_.rank) {
        askChildrenOf(rank);
        continue;
      }
      const std::string notice = board_.read(rank, Clock::now());
      if (!board_.outage().empty()) {
        return " The store cannot be reached: " + board_.outage();
      }
      if (const auto record = tryDecodeRecord(notice, rank)) {
        look([&] { calls.push_back(&meeting_->ask(*record)); });
        continue;
      }
      miss(rank);
      if (!notice.empty()) {
        details.push_back(gloo::MakeString(" The key of rank ", rank, " holds no regloo record."));
      }
    }
    Engine::Turn turn(engine_);
    turn.wait([&] { return std::ranges::all_of(calls, &Meeting::Asked::settled); },
              Clock::now() + grace_ / 2);
    for (const Meeting::Asked* call : calls) {
      if (!call->present) {
        miss(call->record.rank);
        const std::string obstacle = call->obstacle();
        details.push_back(gloo::MakeString(" The record of ", call->record.name(),
                                           " is an earlier run's, or it cannot be reached (",
                                           !obstacle.empty() ? obstacle
                                           : call->absent    ? "it is not joining"
                                                             : "it does not answer",
                                           ")."));
        continue;
      }
      if (!call->complete) {
        askChildrenOf(call->record.rank);
      }
      noteTrouble(call->record.rank, call->trouble);
    }
  }

  noteTrouble(own_.rank, look([&] { return meeting_->trouble(); }));

  std::string text = missing.empty() ? "" : " Never arrived: " + listRanks(missing) + ".";
  if (!unasked.empty()) {
    text += " There was no time to look for all ranks.";
  }
  details.resize(std::min(details.size(), kMostDetails));
  for (const std::string& detail : details) {
    text += detail;
  }
  const Engine::Turn turn(engine_);
  if (const std::string& refusal = turn.board().connector().latestRefusal(); !refusal.empty()) {
    text += " A caller was turned away: " + refusal + ".";
  }
  return text +
         " Check that every rank has started, with the same store, prefix and run id, or raise the "
         "timeout.";
}

}  // namespace regloo
