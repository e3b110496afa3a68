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

std::string neverArrived(const std::vector<int>& ranks) {
  return ranks.empty() ? "" : " Never arrived: " + listRanks(ranks) + ".";
}

std::string whyNotPresent(const Meeting::Asked& call) {
  const std::string obstacle = call.obstacle();
  return gloo::MakeString(" The record of ", call.record.name(),
                          " is an earlier run's, or it cannot be reached (",
                          !obstacle.empty() ? obstacle
                          : call.absent     ? "it is not joining"
                                            : "it does not answer",
                          ").");
}

}  // namespace

std::string Attendee::callRoll() {
  const Deadline end = Clock::now() + 2 * grace_;
  std::deque<int> unasked{0};
  std::vector<int> missing;
  std::vector<std::string> details;
  std::vector<const Meeting::Asked*> allCalls;
  const auto askChildrenOf = [&](int rank) {
    std::ranges::copy(Meeting::childrenOf(rank, own_.size), std::back_inserter(unasked));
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
      missing.push_back(rank);
      askChildrenOf(rank);
      if (!notice.empty()) {
        details.push_back(gloo::MakeString(" The key of rank ", rank,
                                           " holds no regloo record. Does it link Gloo instead?"));
      }
    }
    Engine::Turn turn(engine_);
    turn.wait([&] { return std::ranges::all_of(calls, &Meeting::Asked::settled); },
              Clock::now() + grace_ / 2);
    for (const Meeting::Asked* call : calls) {
      allCalls.push_back(call);
      if (!call->complete) {
        askChildrenOf(call->record.rank);
      }
    }
  }

  // A parent is looked at before its children. If it is missing, their trouble is no news.
  const auto noteTrouble = [&](int rank, const std::string& trouble) {
    if (!trouble.empty() && std::ranges::count(missing, Meeting::parentOf(rank)) == 0) {
      details.push_back(" " + trouble);
    }
  };
  {
    // On a busy machine a rank may be slow to answer, and is not to be blamed for that.
    Engine::Turn turn(engine_);
    turn.wait([&] { return std::ranges::all_of(allCalls, &Meeting::Asked::settled); },
              end - grace_ / 2);
    // If some ranks have the table, all have arrived, and those have rightly taken down their keys.
    const bool othersBegun = group_.roster().anyAcquainted();
    if (othersBegun) {
      missing.clear();
    }
    for (const Meeting::Asked* call : allCalls) {
      if (call->present) {
        noteTrouble(call->record.rank, call->trouble);
      } else if (othersBegun) {
        if (!call->absent) {
          details.push_back(" " + call->record.name() + " arrived, but stopped answering.");
        }
      } else {
        missing.push_back(call->record.rank);
        details.push_back(whyNotPresent(*call));
      }
    }
    noteTrouble(own_.rank, meeting_->trouble());
  }

  std::string text = neverArrived(missing);
  if (!unasked.empty()) {
    text += " There was no time to look for all ranks.";
  }
  details.resize(std::min(details.size(), kMostDetails));
  for (const std::string& detail : details) {
    text += detail;
  }
  return text + closingAdvice();
}

std::string Attendee::recallRoll() {
  std::vector<int> missing;
  std::string details;
  look([&] {
    if (own_.rank != 0 && meeting_->parent() == nullptr) {
      missing.push_back(Meeting::parentOf(own_.rank));
    } else if (const std::string trouble = meeting_->trouble(); !trouble.empty()) {
      details = " " + trouble;
    }
    for (const int child : Meeting::childrenOf(own_.rank, own_.size)) {
      const int last = std::min(child | (child - 1), own_.size - 1);  // Of its subtree.
      if (meeting_->childComplete(child)) {
        continue;
      }
      if (!meeting_->hasChild(child)) {
        missing.push_back(child);
      } else if (last == child + 1) {
        missing.push_back(last);
      } else if (last > child) {
        details += gloo::MakeString(" Not all of ranks ", child + 1, " to ", last, " arrived.");
      }
    }
  });
  return neverArrived(missing) + details +
         " Others may be missing too: only a store that overrides the timed wait can tell." +
         closingAdvice();
}

std::string Attendee::closingAdvice() {
  const Engine::Turn turn(engine_);
  const std::string& refusal = turn.board().connector().latestRefusal();
  return (refusal.empty() ? "" : " A caller was turned away: " + refusal + ".") +
         " Check that every rank has started, with the same store, prefix and run id, or raise the "
         "timeout.";
}

}  // namespace regloo
