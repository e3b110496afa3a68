#include "engine/membership/roll_call.h"

#include <algorithm>
#include <deque>

#include "engine/base/wording.h"

namespace regloo {
namespace {

constexpr size_t kMostCallsAtOnce = 16;
constexpr size_t kMostDetails = 4;

std::string neverArrived(const std::vector<int>& ranks) {
  return ranks.empty() ? "" : " Never arrived: " + listRanks(ranks) + ".";
}

std::string whyNotPresent(const BootstrapTree::Asked& call) {
  const std::string obstacle = call.obstacle();
  return gloo::MakeString(" The record of ", call.record.name(),
                          " is an earlier run's, or it cannot be reached (",
                          !obstacle.empty() ? obstacle
                          : call.absent     ? "it is not joining"
                                            : "it does not answer",
                          ").");
}

}  // namespace

std::string RollCall::askAround() {
  const Deadline end = Clock::now() + 2 * grace_;
  std::deque<int> unasked{0};
  std::vector<std::string> details;
  std::vector<const BootstrapTree::Asked*> allCalls;
  const auto askChildrenOf = [&](int rank) {
    std::ranges::copy(BootstrapTree::childrenOf(rank, own_.size), std::back_inserter(unasked));
  };
  while (!unasked.empty() && Clock::now() < end) {
    std::vector<const BootstrapTree::Asked*> calls;
    for (; !unasked.empty() && calls.size() < kMostCallsAtOnce && Clock::now() < end;
         unasked.pop_front()) {
      const int rank = unasked.front();
      if (rank == own_.rank) {
        askChildrenOf(rank);
        continue;
      }
      const std::string notice = store_.read(rank, Clock::now());
      if (!store_.outage().empty()) {
        return " The store cannot be reached: " + store_.outage();
      }
      if (const auto record = tryDecodeRecord(notice, rank)) {
        engine_.locked([&] { calls.push_back(&tree_.ask(*record)); });
        continue;
      }
      missing_.push_back(rank);
      askChildrenOf(rank);
      if (!notice.empty()) {
        details.push_back(gloo::MakeString(" The key of rank ", rank,
                                           " holds no regloo record. Does it link Gloo instead?"));
      }
    }
    Engine::Guard guard(engine_);
    guard.wait([&] { return std::ranges::all_of(calls, &BootstrapTree::Asked::settled); },
               Clock::now() + grace_ / 2);
    for (const BootstrapTree::Asked* call : calls) {
      allCalls.push_back(call);
      if (!call->complete) {
        askChildrenOf(call->record.rank);
      }
    }
  }

  // A parent is looked at before its children. If it is missing, their trouble is no news.
  const auto noteTrouble = [&](int rank, const std::string& trouble) {
    if (!trouble.empty() && std::ranges::count(missing_, BootstrapTree::parentOf(rank)) == 0) {
      details.push_back(" " + trouble);
    }
  };
  {
    // On a busy machine a rank may be slow to answer, and is not to be blamed for that.
    Engine::Guard guard(engine_);
    guard.wait([&] { return std::ranges::all_of(allCalls, &BootstrapTree::Asked::settled); },
               end - grace_ / 2);
    // If some ranks have the table, all have arrived, and those have rightly taken down their keys.
    const bool othersBegun = roster_.anyAcquainted();
    if (othersBegun) {
      missing_.clear();
    }
    for (const BootstrapTree::Asked* call : allCalls) {
      if (call->present) {
        noteTrouble(call->record.rank, call->trouble);
      } else if (othersBegun) {
        if (!call->absent) {
          details.push_back(" " + call->record.name() + " arrived, but stopped answering.");
        }
      } else {
        missing_.push_back(call->record.rank);
        details.push_back(whyNotPresent(*call));
      }
    }
    noteTrouble(own_.rank, tree_.trouble());
  }

  std::string text = neverArrived(missing_);
  if (!unasked.empty()) {
    text += " There was no time to look for all ranks.";
  }
  details.resize(std::min(details.size(), kMostDetails));
  for (const std::string& detail : details) {
    text += detail;
  }
  return text + closingAdvice();
}

std::string RollCall::fromTreeAlone() {
  std::string details;
  engine_.locked([&] {
    if (own_.rank != 0 && tree_.parent() == nullptr) {
      missing_.push_back(BootstrapTree::parentOf(own_.rank));
    } else if (const std::string trouble = tree_.trouble(); !trouble.empty()) {
      details = " " + trouble;
    }
    for (const int child : BootstrapTree::childrenOf(own_.rank, own_.size)) {
      const int last = std::min(child | (child - 1), own_.size - 1);  // Of its subtree.
      if (tree_.childComplete(child)) {
        continue;
      }
      if (!tree_.hasChild(child)) {
        missing_.push_back(child);
      } else if (last == child + 1) {
        missing_.push_back(last);
      } else if (last > child) {
        details += gloo::MakeString(" Not all of ranks ", child + 1, " to ", last, " arrived.");
      }
    }
  });
  return neverArrived(missing_) + details +
         " Others may be missing too: only a store that overrides the timed wait can tell." +
         closingAdvice();
}

std::string RollCall::closingAdvice() {
  const Engine::Guard guard(engine_);
  const std::string& refusal = guard.dispatcher().connector().latestRefusal();
  return (refusal.empty() ? "" : " A caller was turned away: " + refusal + ".") +
         " Check that every rank has started, with the same store, prefix and run id, or raise the "
         "timeout.";
}

}  // namespace regloo
