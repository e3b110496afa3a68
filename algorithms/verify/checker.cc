#include "algorithms/verify/checker.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <string>
#include <vector>

#include "algorithms/verify/checker_memory.h"
#include "algorithms/verify/checker_order.h"

namespace regloo {

using enum gloo::CollectiveKind;

namespace {

/// Stands for any expression that has every rank once.
constexpr uint32_t kEveryRank = std::numeric_limits<uint32_t>::max();

[[noreturn]] void fail(size_t rank, const std::string& what) {
  throw ScheduleFault("rank " + std::to_string(rank) + " " + what);
}

/// What gloo/call.h promises one rank. It shares no arithmetic with the algorithms.
struct Contract {
  BufferShape shape;
  std::vector<Piece> output;
};

size_t sumOfFirst(const size_t* counts, size_t number) {
  return std::accumulate(counts, counts + number, size_t{0});
}

Contract contractOf(std::span<const gloo::Call> calls, size_t rank) {
  const gloo::Call& call = calls[rank];
  const size_t size = calls.size();
  const size_t count = call.count;
  const auto root = static_cast<uint32_t>(call.root);
  const size_t onRoot = rank == root ? 1 : 0;

  Contract contract;
  BufferShape& shape = contract.shape;
  const auto expect = [&](size_t elements, size_t expression, size_t inputOffset) {
    if (elements != 0) {
      contract.output.push_back({elements, static_cast<uint32_t>(expression), inputOffset});
      shape.outputCount += elements;
    }
  };
  const auto expectAllInputs = [&](const size_t* counts) {
    for (size_t from = 0; from < size; from++) {
      shape.inputStart = from == rank ? shape.outputCount : shape.inputStart;
      expect(counts == nullptr ? count : counts[from], from, 0);
    }
  };

  shape.inputCount = count;
  switch (call.collective) {
    case Allreduce: expect(count, kEveryRank, 0); break;
    case Reduce: expect(onRoot * count, kEveryRank, 0); break;
    case ReduceScatter:
      shape = {.inputCount = size * count, .outputStart = rank * count};
      expect(count, kEveryRank, shape.outputStart);
      break;
    case ReduceScatterv:
      shape = {.inputCount = sumOfFirst(call.counts, size),
               .outputStart = sumOfFirst(call.counts, rank)};
      expect(call.counts[rank], kEveryRank, shape.outputStart);
      break;
    case Broadcast:
      shape.inputCount = onRoot * count;
      expect(count, root, 0);
      break;
    case Allgather: expectAllInputs(nullptr); break;
    case Allgatherv:
      shape.inputCount = call.counts[rank];
      expectAllInputs(call.counts);
      break;
    case Gather:
    case Gatherv:
      if (rank == root) {
        expectAllInputs(call.collective == Gather ? nullptr : call.counts);
      }
      break;
    case Scatter:
      shape = {.inputCount = onRoot * size * count, .outputStart = rank * count};
      expect(count, root, rank * count);
      break;
    case Alltoall:
      shape.inputCount = size * count;
      for (size_t from = 0; from < size; from++) {
        expect(count, from, rank * count);
      }
      break;
    case Alltoallv:
      shape.inputCount = sumOfFirst(call.counts, size);
      for (size_t from = 0; from < size; from++) {
        expect(call.receiveCounts[from], from, sumOfFirst(calls[from].counts, rank));
      }
      break;
    case Barrier: shape.inputCount = 0; break;
  }
  return contract;
}

/// Visits two sequences of the same total length, cut wherever either is.
template <typename Visit>
void zip(std::span<const Piece> lefts, std::span<const Piece> rights, Visit visit) {
  size_t leftUsed = 0;
  size_t rightUsed = 0;
  for (auto left = lefts.begin(), right = rights.begin(); left != lefts.end();) {
    const size_t count = std::min(left->count - leftUsed, right->count - rightUsed);
    visit(Piece{count, left->expression, left->inputOffset + leftUsed},
          Piece{count, right->expression, right->inputOffset + rightUsed});
    leftUsed += count;
    rightUsed += count;
    if (leftUsed == left->count) {
      ++left;
      leftUsed = 0;
    }
    if (rightUsed == right->count) {
      ++right;
      rightUsed = 0;
    }
  }
}

/// Follows the data, either in place or not.
class DataFlow {
 public:
  DataFlow(std::span<const Contract> contracts, PartialSums partialSums, bool inPlace)
      : contracts_(contracts), partialSums_(partialSums), expressions_(contracts.size()) {
    for (const Contract& contract : contracts) {
      memories_.emplace_back(static_cast<int>(memories_.size()), contract.shape, inPlace);
    }
  }

  void run(const Execution& execution) {
    const std::vector<Event>& events = execution.events();
    for (auto first = events.begin(); first != events.end();) {
      const auto end = std::find_if(first, events.end(), [&](const Event& event) {
        return event.rank != first->rank || event.round != first->round;
      });
      memories_[first->rank].checkRound({first, end});
      first = end;
    }
    sent_.clear();
    messages_.resize(events.size());
    for (const size_t index : execution.order()) {
      if (events[index].step->count != 0) {
        runStep(events[index], index);
      }
    }
    for (Memory& memory : memories_) {
      memory.forgetScratch();
    }
  }

  void checkOutputs(bool allAlike) {
    std::vector<Piece> first;
    for (size_t rank = 0; rank < memories_.size(); rank++) {
      value_.clear();
      if (!memories_[rank].read(output(0), contracts_[rank].shape.outputCount, value_)) {
        fail(rank, "leaves some of its output unwritten");
      }
      zip(value_, contracts_[rank].output, [&](const Piece& actual, const Piece& expected) {
        if (actual.inputOffset != expected.inputOffset) {
          fail(rank, "ends with elements in the wrong position");
        }
        if (expected.expression == kEveryRank ? !expressions_.hasEveryRankOnce(actual.expression)
                                              : actual.expression != expected.expression) {
          fail(rank, "ends without each contribution exactly once");
        }
      });
      if (rank == 0) {
        first = value_;
      } else if (allAlike && value_ != first) {
        fail(rank, "ends with another expression than rank 0");
      }
    }
  }

  size_t roundings() const { return roundings_; }

 private:
  struct Extent {
    size_t first;
    size_t count;
  };

  void runStep(const Event& event, size_t index) {
    Memory& memory = memories_[event.rank];
    auto sender = event.senders.begin();
    value_.clear();
    for (const Operand source : event.sources) {
      operand_.clear();
      if (source.isPeer()) {
        const Extent message = messages_[*sender++];
        const auto pieces = std::span(sent_).subspan(message.first, message.count);
        operand_.assign(pieces.begin(), pieces.end());
      } else if (!memory.read(source, event.step->count, operand_)) {
        event.fail("reads what was never written");
      }
      checkPartial(event, source, operand_);
      addOperand(event);
    }
    if (event.sources.size() > 1 && event.destinations[0].kind != Operand::Wide) {
      for (const Piece& piece : value_) {
        expressions_.round(piece.expression);
        roundings_ = std::max(roundings_, expressions_.roundingsIn(piece.expression));
      }
    }
    messages_[index] = {sent_.size(), value_.size()};
    if (std::ranges::any_of(event.destinations, &Operand::isPeer)) {
      sent_.insert(sent_.end(), value_.begin(), value_.end());
    }
    for (const Operand destination : event.destinations) {
      if (!destination.isPeer()) {
        checkPartial(event, destination, value_);
        memory.write(destination, value_);
      }
    }
  }

  void checkPartial(const Event& event, Operand operand, std::span<const Piece> pieces) const {
    for (const Piece& piece : pieces) {
      const size_t ranks = expressions_.ranksIn(piece.expression);
      const bool counted =
          partialSums_ != PartialSums::Plain && ranks > 1 && ranks < memories_.size();
      if (static_cast<size_t>(operand.partial) != (counted ? ranks : 0)) {
        event.fail("miscounts the ranks in a sum of " + std::to_string(ranks));
      }
    }
    const bool wide = partialSums_ == PartialSums::Wide && operand.partial != 0;
    if (!operand.isPeer() && wide != (operand.kind == Operand::Wide)) {
      event.fail("keeps a sum in memory of another width");
    }
  }

  void addOperand(const Event& event) {
    if (value_.empty()) {
      value_.swap(operand_);
      return;
    }
    sum_.clear();
    zip(value_, operand_, [&](const Piece& left, const Piece& right) {
      if (left.inputOffset != right.inputOffset) {
        event.fail("combines elements of different positions");
      }
      sum_.push_back(
          {left.count, expressions_.combine(left.expression, right.expression), left.inputOffset});
    });
    value_.swap(sum_);
  }

  std::span<const Contract> contracts_;
  PartialSums partialSums_;
  Expressions expressions_;
  std::vector<Memory> memories_;
  std::vector<Piece> sent_;
  std::vector<Extent> messages_;  ///< What each event sent, in `sent_`.
  std::vector<Piece> value_;
  std::vector<Piece> operand_;
  std::vector<Piece> sum_;
  size_t roundings_ = 0;
};

/// Follows what each rank must have waited for, even with unlimited buffering.
class Causality {
 public:
  Causality(size_t size, bool tracksRanks) : pasts_(size), sentTo_(size) {
    for (size_t rank = 0; tracksRanks && rank < size; rank++) {
      pasts_[rank].joined.resize(size / kWordBits + 1);
      pasts_[rank].joined[rank / kWordBits] = uint64_t{1} << (rank % kWordBits);
    }
  }

  void run(const Execution& execution) {
    std::vector<Past> atRoundStart = pasts_;
    std::vector<size_t> rounds(pasts_.size());
    std::vector<Past> ofEvent(execution.events().size());
    for (const size_t index : execution.order()) {
      const Event& event = execution.events()[index];
      if (rounds[event.rank] != event.round) {
        rounds[event.rank] = event.round;
        atRoundStart[event.rank] = pasts_[event.rank];
      }
      Past& past = ofEvent[index];
      past = atRoundStart[event.rank];
      for (const size_t sender : event.senders) {
        past.include(ofEvent[sender], 1);
        sentTo_[execution.events()[sender].rank].push_back(event.rank);
      }
      pasts_[event.rank].include(past, 0);
    }
  }

  void checkWaitsForAll() const {
    for (size_t rank = 0; rank < pasts_.size(); rank++) {
      for (size_t other = 0; other < pasts_.size(); other++) {
        checkWaits(rank, other);
      }
    }
  }

  void checkWaitsForReceivers() const {
    for (size_t rank = 0; rank < pasts_.size(); rank++) {
      for (const size_t receiver : sentTo_[rank]) {
        checkWaits(rank, receiver);
      }
    }
  }

  size_t latency() const { return std::ranges::max_element(pasts_, {}, &Past::hops)->hops; }

 private:
  static constexpr size_t kWordBits = 64;

  struct Past {
    size_t hops = 0;
    std::vector<uint64_t> joined;  ///< A bit for each rank.

    void include(const Past& other, size_t extraHops) {
      hops = std::max(hops, other.hops + extraHops);
      for (size_t word = 0; word < joined.size(); word++) {
        joined[word] |= other.joined[word];
      }
    }
  };

  void checkWaits(size_t rank, size_t other) const {
    if ((pasts_[rank].joined[other / kWordBits] >> (other % kWordBits) & 1) == 0) {
      fail(rank, "can finish before rank " + std::to_string(other) + " has joined");
    }
  }

  std::vector<Past> pasts_;
  std::vector<std::vector<size_t>> sentTo_;
};

}  // namespace

Findings checkSchedules(std::span<const gloo::Call> calls, size_t segments,
                        const ScheduleSource& source, PartialSums partialSums) {
  const gloo::CollectiveKind collective = calls[0].collective;
  std::vector<Contract> contracts;
  contracts.reserve(calls.size());
  for (size_t rank = 0; rank < calls.size(); rank++) {
    contracts.push_back(contractOf(calls, rank));
  }
  std::vector<DataFlow> flows;
  flows.emplace_back(contracts, partialSums, /*inPlace=*/false);
  if (collective != Alltoall && collective != Alltoallv) {
    flows.emplace_back(contracts, partialSums, /*inPlace=*/true);
  }
  const bool glooSemantics = calls[0].semantics != gloo::Semantics::Native;
  Causality causality(calls.size(), collective == Barrier || glooSemantics);

  std::vector<Schedule> schedules(calls.size());
  for (size_t segment = 0; segment < segments; segment++) {
    for (size_t rank = 0; rank < calls.size(); rank++) {
      schedules[rank].clear();
      source(static_cast<int>(rank), segment, schedules[rank]);
    }
    const Execution execution(schedules);
    for (DataFlow& flow : flows) {
      flow.run(execution);
    }
    causality.run(execution);
  }

  for (DataFlow& flow : flows) {
    flow.checkOutputs(/*allAlike=*/collective == Allreduce);
  }
  if (collective == Barrier) {
    causality.checkWaitsForAll();
  } else if (glooSemantics) {
    causality.checkWaitsForReceivers();
  }
  return {causality.latency(), flows[0].roundings()};
}

}  // namespace regloo
