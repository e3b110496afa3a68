#include "tests/chaos/judge.h"

#include <algorithm>
#include <bit>
#include <csignal>
#include <string_view>

namespace regloo::chaos {
namespace {

using gloo::MakeString;
constexpr size_t kNowhere = std::string_view::npos;
constexpr std::array kCircleNames{"the world", "its part", "the shrunk group"};

// Brackets hold hosts and obstacles, which may have full stops and mention ranks.
std::string withoutAsides(const std::string& text) {
  std::string kept;
  int depth = 0;
  for (const char character : text) {
    depth += character == '(' || character == '[' ? 1 : 0;
    kept.append(depth == 0 ? 1 : 0, character);
    depth -= character == ')' || character == ']' ? 1 : 0;
  }
  return kept;
}

/// The ranks that an error gives as its cause, and not those that it mentions in passing.
std::vector<int> accusedBy(const std::string& error) {
  const std::string text = withoutAsides(error);
  std::vector<int> accused;
  const auto collect = [&](size_t from, size_t to) {
    while ((from = text.find("rank ", from)) < to) {
      from += std::string_view("rank ").size();
      if (std::isdigit(text[from]) != 0) {
        accused.push_back(text[from] - '0');
      }
    }
  };
  for (const char* charge : {"cannot be reached", "stopped answering", "closed its context"}) {
    if (const size_t at = text.find(charge); at != kNowhere) {
      collect(text.find_last_of(".:", at) + 1, at);
    }
  }
  for (const char* charge : {"Never arrived:", "cannot connect to", "never came from"}) {
    if (const size_t at = text.find(charge); at != kNowhere) {
      collect(at, text.find_first_of(".:", at + std::string_view(charge).size()));
    }
  }
  return accused;
}

class Judge {
 public:
  Judge(const Scenario& scenario, const Record& record, std::string& objections)
      : scenario_(scenario), record_(record), objections_(objections) {}

  Verdict verdict() {
    verdict_ = {Outcome::Right, scenario_.fault, false, {}};
    for (int rank = 0; rank < scenario_.size; rank++) {
      verdict_.inStartUp |= !scenario_.doomed(rank) && !record_.ranks[rank].connected;
    }
    for (int rank = 0; rank < scenario_.size; rank++) {
      weighEnd(rank);
      if (!scenario_.doomed(rank)) {
        weighError(rank, kWorld);
        weighError(rank, kPart);
        weighShrink(rank);
        measure(rank);
      }
    }
    return verdict_;
  }

 private:
  void note(Outcome outcome) { verdict_.outcome = std::max(verdict_.outcome, outcome); }
  void require(bool holds, int rank, const std::string& objection) {
    if (!holds) {
      objections_ += MakeString("  ! rank ", rank, " ", objection, "\n");
      note(Outcome::Failed);
    }
  }

  void weighEnd(int rank) {
    const Testimony& own = record_.ranks[rank];
    require(own.status == 0 || (scenario_.doomed(rank) && own.status == 128 + SIGKILL), rank,
            own.status == 128 + SIGALRM ? "hung, or waited for one that did" : "crashed");
    require(own.wrongResult.empty(), rank, "found that " + own.wrongResult.get());
    require(scenario_.doomed(rank) || scenario_.harmless() || !scenario_.endsInBarrier ||
                !own.errors[kWorld].text.empty() || !own.errors[kPart].text.empty(),
            rank, "passed a barrier that it should not have");
  }

  // Whether a rank walked out of this group because of what befell it in the other.
  bool withdrew(int rank, Circle circle, Clock::time_point before) const {
    const Error& elsewhere = record_.ranks[rank].errors[circle == kWorld ? kPart : kWorld];
    const bool leaves =
        scenario_.reaction == Reaction::Return || scenario_.reaction == Reaction::Exit;
    const bool neverSplit = circle == kPart && record_.ranks[rank].missedSplit;
    return (leaves || neverSplit) && !elsewhere.text.empty() && elsewhere.thrown < before;
  }

  void weighError(int rank, Circle circle) {
    const Error& error = record_.ranks[rank].errors[circle];
    // With no fault, the first rank out of the last barrier may abort it for the rest.
    const bool drawnIn = scenario_.fault == Fault::None && scenario_.reaction == Reaction::Shrink &&
                         error.text.get().find("has called shrink") != kNowhere;
    if (error.text.empty() || drawnIn) {
      return;
    }
    if (circle == kPart && error.text.get().find("was split from is shrinking") != kNowhere) {
      require(scenario_.reaction == Reaction::Shrink, rank, "heard of a shrink that nobody called");
      return note(Outcome::KnockOn);
    }
    note(Outcome::Named);
    const std::string where = MakeString(" in ", kCircleNames[circle]);
    const std::vector<int> members = scenario_.members(rank, circle);
    const std::vector<int> accused = accusedBy(error.text.get());
    require(!accused.empty(), rank, "named no culprit" + where);
    for (const int member : accused) {
      if (const int other = members.at(member); !scenario_.separates(rank, other)) {
        note(Outcome::KnockOn);
        require(withdrew(other, circle, error.thrown), rank,
                MakeString("blamed the innocent rank ", member, where));
      }
    }
    require(
        !scenario_.ends() || verdict_.inStartUp || error.text.get().find("Timed out") == kNowhere,
        rank, "learnt of a death only by its timeout" + where);
  }

  void weighShrink(int rank) {
    const Testimony& own = record_.ranks[rank];
    if (scenario_.reaction != Reaction::Shrink || !own.connected) {
      return;
    }
    unsigned reachable = 0;
    unsigned silent = 0;
    for (int other = 0; other < scenario_.size; other++) {
      if (!scenario_.separates(rank, other)) {
        reachable |= record_.ranks[other].connected ? 1U << other : 0;
      } else if (!scenario_.ends()) {
        silent |= 1U << other;
      }
    }
    // The larger side goes on, or of equals the one with the lowest rank.
    const bool quorate = std::pair(std::popcount(reachable), -std::countr_zero(reachable)) >
                         std::pair(std::popcount(silent), -std::countr_zero(silent));
    require(own.membership == (quorate ? reachable : 0), rank,
            MakeString("shrank to the set ", own.membership, ", not ", quorate ? reachable : 0));
    require(own.errors[kRest].text.empty(), rank, "failed after the shrink");
    if (!own.shrinkError.empty()) {
      const std::vector<int> accused = accusedBy(own.shrinkError.get());
      const auto guilty = [&](int other) { return scenario_.separates(rank, other); };
      require(!accused.empty() && std::ranges::all_of(accused, guilty), rank,
              "did not name the culprits when it could not shrink");
    }
    note(quorate ? Outcome::Shrank : Outcome::Named);
  }

  void measure(int rank) {
    const auto& errors = record_.ranks[rank].errors;
    const Error& first = *std::ranges::min_element(
        errors, {}, [](const Error& error) { return error.text.empty() ? kNever : error.thrown; });
    if (!first.text.empty() && scenario_.fault != Fault::None) {
      const bool prompt = isPrompt(scenario_.fault, verdict_.inStartUp);
      verdict_.delays[rank] =
          first.thrown - (prompt ? record_.struck.load() : first.called + kTimeout);
    }
  }

  const Scenario& scenario_;
  const Record& record_;
  std::string& objections_;
  Verdict verdict_;
};

}  // namespace

const char* toString(Outcome outcome) {
  return std::array{
      "skipped", "right", "named", "shrank", "knock-on", "FAILED"}[static_cast<size_t>(outcome)];
}

Verdict judge(const Scenario& scenario, const Record& record, std::string& objections) {
  return Judge(scenario, record, objections).verdict();
}

std::string transcript(const Scenario& scenario, const Record& record) {
  std::string text;
  for (int rank = 0; rank < scenario.size; rank++) {
    const Testimony& own = record.ranks[rank];
    text += MakeString("  rank ", rank, ": status ", own.status, " at step ", own.step, "\n");
    for (const Circle circle : {kWorld, kPart, kRest}) {
      if (const Error& error = own.errors[circle]; !error.text.empty()) {
        text += MakeString("    in ", kCircleNames[circle], ", ",
                           (error.thrown - std::min(error.thrown, record.struck.load())) /
                               std::chrono::milliseconds(1),
                           " ms after the fault: ", error.text.get(), "\n");
      }
    }
    text += own.shrinkError.empty() ? "" : "    " + own.shrinkError.get() + "\n";
  }
  return text;
}

}  // namespace regloo::chaos
