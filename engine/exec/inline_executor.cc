#include "engine/exec/inline_executor.h"

#include <algorithm>
#include <cstring>

namespace regloo {
namespace {

bool hasRepeats(std::vector<Member*>& members) {
  std::sort(members.begin(), members.end());
  return std::adjacent_find(members.begin(), members.end()) != members.end();
}

}  // namespace

void InlineExecutor::compile(const Schedule& schedule, size_t elementSize, const FrameHeader& frame,
                             Roster& roster) {
  steps_.clear();
  places_.clear();
  places_.reserve(schedule.operandCount());  // The steps point into it.
  receivers_.clear();
  longestMessage_ = 0;
  std::vector<Member*> senders;
  const auto place = [&](std::span<const Operand> operands, size_t bytes, bool outgoing) {
    for (const Operand& operand : operands) {
      Place added{nullptr, frame, operand.kind == Operand::Output, operand.index * elementSize,
                  operand.partial};
      if (operand.isPeer()) {
        added.member = &roster.reach(static_cast<int>(operand.index));
        added.frame.length = bytes;
        longestMessage_ = std::max(longestMessage_, bytes);
        added.frame.group = outgoing ? added.member->group : roster.group();
        added.frame.source = outgoing ? roster.rank() : added.member->rank;
        (outgoing ? receivers_ : senders).push_back(added.member);
      }
      places_.push_back(added);
    }
    return std::span(places_).last(operands.size());
  };
  for (size_t round = 0; round < schedule.roundCount(); round++) {
    for (const regloo::Step& step : schedule.round(round)) {
      const size_t bytes = step.count * elementSize;
      if (schedule.scratchCount() > 0 || schedule.wideCount() > 0 || bytes > kMostInlineBytes) {
        return clear();
      }
      steps_.push_back({step.count, bytes, place(schedule.sources(step), bytes, false),
                        place(schedule.destinations(step), bytes, true)});
      pieces_.resize(std::max<size_t>(pieces_.size(), step.sourceCount));
    }
  }
  if (hasRepeats(senders) || hasRepeats(receivers_)) {
    clear();
  }
}

bool InlineExecutor::run(const Key& key, const char* input, char* output, HostCombiner& combiner,
                         SpinWait& spin) {
  input_ = input;
  output_ = output;
  stepsDone_ = 0;
  departed_ = true;
  for (Place& place : places_) {
    place.frame.ordinal = key.ordinal;
    place.frame.tag = key.tag;
  }
  for (const Step& step : steps_) {
    const char* result = nullptr;
    if (!canSend(step) || !form(step, combiner, spin, result)) {
      return false;
    }
    for (const Place& source : step.sources) {
      if (source.member != nullptr) {
        source.member->peer->reader().takeWhole();
        source.member->traffic.receive(step.bytes);
      }
    }
    deliver(step, result);
    stepsDone_++;
  }
  flush();
  return departed_;
}

// Ranks may share a peer, so each must have credit for them all. Nothing is packed here.
bool InlineExecutor::canSend(const Step& step) const {
  const size_t cost = (step.bytes + kFrameCost) * step.destinations.size();
  for (const Place& destination : step.destinations) {
    if (const Member* const member = destination.member;
        member != nullptr && (member->gone() || member->peer->credit().available() < cost ||
                              member->peer->packing().mayPay(step.bytes))) {
      return false;
    }
  }
  return true;
}

bool InlineExecutor::form(const Step& step, HostCombiner& combiner, SpinWait& spin,
                          const char*& result) {
  if (step.sources.size() > 1 && step.bytes > 0) {
    const DefaultFloatingPointMode mode;  // It takes time, so it comes before the wait.
    if (!collect(step, spin)) {
      return false;
    }
    const Place& first = step.destinations[0];
    combiner.combine(mode, {address(first), first.partial}, {pieces_.data(), step.sources.size()},
                     step.count);
    result = address(first);
    return true;
  }
  if (!collect(step, spin)) {
    return false;
  }
  result = pieces_[0].data;
  if (step.sources[0].member != nullptr && step.bytes > 0) {
    result = static_cast<char*>(std::memcpy(address(step.destinations[0]), result, step.bytes));
  }
  return true;
}

bool InlineExecutor::collect(const Step& step, SpinWait& spin) {
  FoldSource* piece = pieces_.data();
  for (const Place& source : step.sources) {
    piece->partial = source.partial;
    if (source.member == nullptr) {
      piece++->data = address(source);
      continue;
    }
    for (FrameReader::Arrival arrival{};
         (arrival = source.member->peer->reader().expectWhole(source.frame, piece->data)) !=
         FrameReader::Arrival::Whole;) {
      // A flush has a fence, which is cheapest at the end. But the peer may be asleep.
      if (!flushed_ && !spin.fresh()) {
        flush();
      }
      if (arrival == FrameReader::Arrival::Other || !spin.pause()) {
        return false;
      }
    }
    piece++;
  }
  return true;
}

void InlineExecutor::deliver(const Step& step, const char* result) {
  const uint64_t bodyId = step.destinations.size() > 1 ? net_.takeBodyIds(step.bytes) : 0;
  for (Place& destination : step.destinations) {
    if (Member* const member = destination.member; member != nullptr) {
      member->peer->credit().spend(step.bytes + kFrameCost);
      member->peer->writer().send(destination.frame, result, bodyId);
      member->traffic.send(step.bytes);
      flushed_ = false;
      // Asked while the message travels, and not after the answer has come.
      departed_ = departed_ && member->peer->writer().allDeparted();
    } else if (step.bytes > 0 && address(destination) != result) {
      std::memcpy(address(destination), result, step.bytes);
    }
  }
}

void InlineExecutor::flush() {
  net_.watched.forEach([](Peer& peer) { peer.flush(); });
  flushed_ = true;
}

}  // namespace regloo
