#include "algorithms/verify/checker_order.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "algorithms/verify/checker.h"

namespace regloo {
namespace {

constexpr size_t kNone = std::numeric_limits<size_t>::max();

struct Message {
  size_t sender;
  size_t receiver = kNone;
  size_t next = kNone;  ///< On the same link.
};

size_t countPeers(std::span<const Operand> operands) {
  return std::count_if(operands.begin(), operands.end(), [](Operand one) { return one.isPeer(); });
}

void checkPeers(const Event& event, std::span<const Operand> side, size_t size) {
  for (auto operand = side.begin(); operand != side.end(); ++operand) {
    if (!operand->isPeer()) {
      continue;
    }
    if (operand->index >= size || operand->index == static_cast<size_t>(event.rank)) {
      event.fail("names a peer that is not another rank");
    }
    if (std::find(side.begin(), operand, *operand) != operand) {
      event.fail("names a peer twice on one side");
    }
  }
}

/// `previous` is the step before it in its round, if any.
void checkShape(const Event& event, const Event* previous, size_t size) {
  checkPeers(event, event.sources, size);
  checkPeers(event, event.destinations, size);
  if (event.step->count != 0) {
    if (event.sources.empty() || event.destinations.empty()) {
      event.fail("lacks a source or a destination");
    }
    const bool oneLocalSource = event.sources.size() == 1 && !event.sources[0].isPeer();
    if (!oneLocalSource && event.destinations[0].isPeer()) {
      event.fail("has no local first destination to form its result in");
    }
  }
  if (event.step->trailsPrevious &&
      (previous == nullptr || countPeers(previous->destinations) == 0 ||
       previous->step->count != event.step->count)) {
    event.fail("trails no send of its own length");
  }
}

/// Pairs sends with receives and fills in `Event::senders`. Messages are in the order of senders.
std::vector<Message> match(std::vector<Event>& events, size_t size) {
  std::vector<Message> messages;
  std::vector<size_t> oldest(size * size, kNone);
  for (size_t index = 0; index < events.size(); index++) {
    messages.insert(messages.end(), countPeers(events[index].destinations), Message{index});
  }
  size_t message = messages.size();
  for (size_t index = events.size(); index > 0; index--) {
    const Event& event = events[index - 1];
    for (const Operand to : event.destinations) {
      if (to.isPeer()) {
        message--;
        messages[message].next = std::exchange(oldest[event.rank * size + to.index], message);
      }
    }
  }

  for (size_t index = 0; index < events.size(); index++) {
    const Event& event = events[index];
    auto sender = event.senders.begin();
    for (const Operand from : event.sources) {
      if (!from.isPeer()) {
        continue;
      }
      size_t& link = oldest[from.index * size + event.rank];
      if (link == kNone) {
        event.fail("waits for a message that rank " + std::to_string(from.index) + " never sends");
      }
      Message& arrived = messages[std::exchange(link, messages[link].next)];
      if (events[arrived.sender].step->count != event.step->count) {
        event.fail("gets a message of another length from rank " + std::to_string(from.index));
      }
      arrived.receiver = index;
      *sender++ = arrived.sender;
    }
  }
  for (const Message& sent : messages) {
    if (sent.receiver == kNone) {
      events[sent.sender].fail("sends a message that is never received");
    }
  }
  return messages;
}

/// Runs steps with no buffering. Steps joined by a message or by trailing stream in lockstep, so
/// they form one exchange, which starts only when all of them are in their ranks' current rounds
/// and their links are free of earlier messages. Within it, data must flow without a cycle.
class OrderedRun {
 public:
  OrderedRun(const std::vector<Event>& events, const std::vector<Message>& messages, size_t size)
      : events_(events), messages_(messages), states_(events.size()), ranks_(size) {
    formExchanges();
    for (size_t index = 0; index < events.size(); index++) {
      if (index == 0 || events[index].rank != events[index - 1].rank) {
        startRound(index);
      }
    }
  }

  std::vector<size_t> run() {
    size_t done = 0;
    while (done < order_.size()) {  // Finishing an event appends those that it releases.
      finish(order_[done++]);
    }
    for (size_t index = 0; index < events_.size(); index++) {
      if (states_[index].waits != 0) {
        events_[index].fail("deadlocks");
      }
    }
    return std::move(order_);
  }

 private:
  struct State {
    size_t exchange = 0;  ///< The event that stands for it, which holds `exchangeWaits`.
    size_t exchangeWaits = 0;
    size_t nextInExchange = kNone;
    size_t waits = 0;  ///< For its exchange to start, its peer sources, and the step it trails.
    size_t firstMessage = kNone;
  };
  struct RankState {
    size_t roundEnd = 0;
    size_t unfinished = 0;
  };

  size_t exchangeOf(size_t index) {
    while (states_[index].exchange != index) {
      index = states_[index].exchange = states_[states_[index].exchange].exchange;
    }
    return index;
  }

  void join(size_t before, size_t after) {
    states_[exchangeOf(after)].exchange = exchangeOf(before);
    states_[after].waits++;
  }

  void formExchanges() {
    for (size_t index = 0; index < events_.size(); index++) {
      states_[index].exchange = index;
      states_[index].waits = 1;
      if (events_[index].step->trailsPrevious) {
        join(index - 1, index);
      }
    }
    for (size_t index = 0; index < messages_.size(); index++) {
      size_t& first = states_[messages_[index].sender].firstMessage;
      first = std::min(first, index);
      join(messages_[index].sender, messages_[index].receiver);
    }
    for (size_t index = 0; index < events_.size(); index++) {
      State& head = states_[exchangeOf(index)];
      head.exchangeWaits++;
      if (exchangeOf(index) != index) {
        states_[index].nextInExchange = std::exchange(head.nextInExchange, index);
      }
    }
    for (const Message& message : messages_) {
      if (message.next != kNone) {
        states_[exchangeOf(messages_[message.next].sender)].exchangeWaits++;
      }
    }
  }

  void release(size_t index) {
    if (--states_[index].waits == 0) {
      order_.push_back(index);
    }
  }

  void releaseExchange(size_t member) {
    const size_t head = exchangeOf(member);
    if (--states_[head].exchangeWaits == 0) {
      for (size_t index = head; index != kNone; index = states_[index].nextInExchange) {
        release(index);
      }
    }
  }

  void startRound(size_t first) {
    RankState& rank = ranks_[events_[first].rank];
    for (rank.roundEnd = first;
         rank.roundEnd < events_.size() && events_[rank.roundEnd].rank == events_[first].rank &&
         events_[rank.roundEnd].round == events_[first].round;
         rank.roundEnd++) {
      rank.unfinished++;
      releaseExchange(rank.roundEnd);
    }
  }

  void finish(size_t index) {
    for (size_t sent = states_[index].firstMessage;
         sent < messages_.size() && messages_[sent].sender == index; sent++) {
      release(messages_[sent].receiver);
      if (messages_[sent].next != kNone) {
        releaseExchange(messages_[messages_[sent].next].sender);
      }
    }
    if (index + 1 < events_.size() && events_[index + 1].step->trailsPrevious) {
      release(index + 1);
    }
    RankState& rank = ranks_[events_[index].rank];
    if (--rank.unfinished == 0 && rank.roundEnd < events_.size() &&
        events_[rank.roundEnd].rank == events_[index].rank) {
      startRound(rank.roundEnd);
    }
  }

  const std::vector<Event>& events_;
  const std::vector<Message>& messages_;
  std::vector<State> states_;
  std::vector<RankState> ranks_;
  std::vector<size_t> order_;
};

}  // namespace

void Event::fail(const std::string& what) const {
  throw ScheduleFault("in round " + std::to_string(round) + " of rank " + std::to_string(rank) +
                      ", a step of " + std::to_string(step->count) + " elements " + what);
}

Execution::Execution(std::span<const Schedule> schedules) {
  size_t receives = 0;
  for (size_t rank = 0; rank < schedules.size(); rank++) {
    const Schedule& schedule = schedules[rank];
    for (size_t round = 0; round < schedule.roundCount(); round++) {
      const size_t first = events_.size();
      for (const Step& step : schedule.round(round)) {
        const Event event{static_cast<int>(rank),      round, &step, schedule.sources(step),
                          schedule.destinations(step), {}};
        checkShape(event, events_.size() == first ? nullptr : &events_.back(), schedules.size());
        receives += countPeers(event.sources);
        events_.push_back(event);
      }
    }
  }
  senders_.resize(receives);
  std::span<size_t> unused = senders_;
  for (Event& event : events_) {
    event.senders = unused.first(countPeers(event.sources));
    unused = unused.subspan(event.senders.size());
  }
  const std::vector<Message> messages = match(events_, schedules.size());
  order_ = OrderedRun(events_, messages, schedules.size()).run();
}

}  // namespace regloo
