// A rank makes passes over its round as the engine does. In a pass each step takes one piece from
// all its sources at once, so the slowest sets the pace, and gives one piece to each destination
// that has room, whatever the others have. Messages between two ranks keep their order.
//
// A piece for another host queues for the sender's uplink and then for the receiver's. It cuts
// through, so on an idle path it pays for the bandwidth once.

#include "algorithms/verify/simulator.h"

#include <algorithm>
#include <array>
#include <deque>
#include <queue>
#include <stdexcept>
#include <utility>
#include <vector>

#include "algorithms/blocks.h"

namespace regloo {
namespace {

/// All that one rank sends to another, as positions in one sequence of bytes.
struct Stream {
  int from = 0;
  int to = 0;
  bool local = false;
  bool blocked = false;  ///< The sender waits for room.
  size_t sent = 0;
  size_t arrived = 0;
  size_t consumed = 0;
  size_t plannedSends = 0;
  size_t plannedReceives = 0;
};

/// One message of a step.
struct Port {
  Stream* stream;
  size_t begin;
  size_t width;  ///< Its bytes for each of the step's, as a partial sum may be wide.
};

/// A step. An empty one counts as one byte, so that its messages have a place in their streams.
struct Task {
  size_t bytes;
  size_t formed;
  uint32_t sources;       ///< Peers only. In a rank's ports they precede the destinations.
  uint32_t destinations;  ///< Likewise.
  uint16_t localReads;
  bool trailsPrevious;
  bool endsRound;
};

struct Rank {
  std::vector<Task> tasks;  ///< Of the present segment.
  std::vector<Port> ports;
  size_t firstTask = 0;  ///< Of the present round.
  size_t firstPort = 0;
  size_t nextSegment = 0;
  double clock = 0;
  bool due = false;  ///< A pass is in the queue.
  bool finished = false;
  size_t peers = 0;
  std::vector<std::pair<int, std::array<Stream, 2>*>> higherPeers;  ///< Sorted.
};

struct Uplink {
  double outFreeAt = 0;
  double inFreeAt = 0;
  size_t bytes = 0;
};

struct Event {
  enum Kind : uint8_t { Pass, ReachHost, Arrive };

  double time;
  Stream* stream;
  size_t bytes;
  int rank;
  Kind kind;

  bool operator>(const Event& other) const { return time > other.time; }
};

class Simulation {
 public:
  Simulation(const Workload& workload, const Topology& topology, const Cluster& cluster)
      : workload_(workload),
        topology_(topology),
        cluster_(cluster),
        ranks_(topology.size()),
        uplinks_(topology.hostCount()) {}

  Prediction run() {
    for (int rank = 0; rank < topology_.size(); rank++) {
      pass(rank, 0);
    }
    while (!events_.empty()) {
      const Event event = events_.top();
      events_.pop();
      handle(event);
    }
    Prediction prediction;
    for (const Rank& rank : ranks_) {
      if (!rank.finished) {
        throw std::logic_error("the schedules deadlock");
      }
      prediction.seconds = std::max(prediction.seconds, rank.clock);
      prediction.peers = std::max(prediction.peers, rank.peers);
    }
    for (const Uplink& uplink : uplinks_) {
      prediction.uplinkBytes = std::max(prediction.uplinkBytes, uplink.bytes);
    }
    return prediction;
  }

 private:
  void handle(const Event& event) {
    Rank& rank = ranks_[event.rank];
    if (event.kind == Event::Pass) {
      rank.due = false;
      pass(event.rank, event.time);
    } else if (event.kind == Event::ReachHost) {
      double& freeAt = uplinks_[topology_.hostOf(event.rank)].inFreeAt;
      freeAt = std::max(freeAt, event.time) + timeOnWire(event.bytes);
      events_.push({freeAt, event.stream, event.bytes, event.rank, Event::Arrive});
    } else {
      event.stream->arrived += event.bytes;
      if (rank.due || rank.clock > event.time) {
        wake(event.rank, event.time);
      } else {
        pass(event.rank, event.time);
      }
    }
  }

  void wake(int index, double time) {
    if (Rank& rank = ranks_[index]; !rank.due && !rank.finished) {
      rank.due = true;
      events_.push({std::max(time, rank.clock), nullptr, 0, index, Event::Pass});
    }
  }

  Stream& streamBetween(int from, int to) {
    const auto [low, high] = std::minmax(from, to);
    auto& peers = ranks_[low].higherPeers;
    auto place = std::lower_bound(peers.begin(), peers.end(), high,
                                  [](const auto& entry, int rank) { return entry.first < rank; });
    if (place == peers.end() || place->first != high) {
      const bool local = topology_.hostOf(from) == topology_.hostOf(to);
      links_.push_back({Stream{low, high, local}, Stream{high, low, local}});
      place = peers.insert(place, {high, &links_.back()});
      ranks_[low].peers++;
      ranks_[high].peers++;
    }
    return (*place->second)[from == low ? 0 : 1];
  }

  void addTask(int index, const Step& step) {
    const size_t bytes = std::max<size_t>(step.count * workload_.elementSize, 1);
    Task task{bytes, 0, 0, 0, 0, step.trailsPrevious, false};
    const auto addPort = [&](Stream& stream, size_t Stream::*planned, int partial) {
      const size_t width = partial != 0 ? workload_.partialSize / workload_.elementSize : 1;
      ports_.push_back({&stream, stream.*planned, width});
      stream.*planned += bytes * width;
    };
    const std::span<const Operand> sources = schedule_.sources(step);
    for (const Operand source : sources) {
      if (source.isPeer()) {
        addPort(streamBetween(static_cast<int>(source.index), index), &Stream::plannedReceives,
                source.partial);
        task.sources++;
      }
    }
    // A lone local source is the result as it stands, and costs only the copies made of it.
    const bool asItStands = sources.size() == 1 && task.sources == 0;
    task.localReads = asItStands ? 0 : sources.size() - task.sources;
    bool copies = asItStands;
    for (const Operand destination : schedule_.destinations(step)) {
      if (destination.isPeer()) {
        addPort(streamBetween(index, static_cast<int>(destination.index)), &Stream::plannedSends,
                step.partial);
        task.destinations++;
      } else {
        task.localReads += copies ? 1 : 0;
        copies = true;
      }
    }
    task.formed = task.sources == 0 && task.localReads == 0 ? bytes : 0;
    tasks_.push_back(task);
  }

  void loadSegment(int index) {
    Rank& rank = ranks_[index];
    schedule_.clear();
    workload_.build(index, rank.nextSegment++, schedule_);
    tasks_.clear();
    ports_.clear();
    for (size_t round = 0; round < schedule_.roundCount(); round++) {
      for (const Step& step : schedule_.round(round)) {
        addTask(index, step);
      }
      tasks_.back().endsRound = true;
    }
    rank.tasks = tasks_;
    rank.ports = ports_;
    rank.firstTask = rank.firstPort = 0;
  }

  void pass(int index, double now) {
    Rank& rank = ranks_[index];
    rank.clock = std::max(rank.clock, now);
    bool moved = false;
    do {
      while (rank.firstTask == rank.tasks.size()) {
        if (rank.nextSegment == workload_.segments) {
          rank.finished = true;
          return;
        }
        loadSegment(index);
      }
      moved = false;
    } while (advanceRound(rank, moved));
    if (moved) {
      wake(index, rank.clock);
    }
  }

  /// Returns whether the round has finished.
  bool advanceRound(Rank& rank, bool& moved) {
    size_t next = rank.firstTask;
    size_t port = rank.firstPort;
    size_t delivered = 0;
    bool finished = true;
    do {
      Task& task = rank.tasks[next];
      const std::span<const Port> ports(rank.ports.data() + port, task.sources + task.destinations);
      port += ports.size();
      const size_t limit = task.trailsPrevious ? delivered : task.bytes;
      moved |= task.formed < limit && gather(rank, task, ports.first(task.sources), limit);
      delivered = deliver(rank, task, ports.subspan(task.sources), moved);
      finished &= delivered == task.bytes;
    } while (!rank.tasks[next++].endsRound);
    if (finished) {
      rank.firstTask = next;
      rank.firstPort = port;
    }
    return finished;
  }

  bool gather(Rank& rank, Task& task, std::span<const Port> sources, size_t limit) {
    size_t size = std::min(limit - task.formed, pieceOf(task));
    for (const auto& [stream, begin, width] : sources) {
      if (stream->consumed != begin + task.formed * width || stream->arrived == stream->consumed) {
        return false;
      }
      size = std::min(size, (stream->arrived - stream->consumed) / width);
    }
    rank.clock += timeOnCore(size * (sources.size() + task.localReads));
    for (const auto& [stream, begin, width] : sources) {
      rank.clock += overheadOf(*stream, size * width);
      stream->consumed += size * width;
      if (std::exchange(stream->blocked, false)) {
        wake(stream->from, rank.clock);
      }
    }
    task.formed += size;
    return true;
  }

  /// Returns how much of the result all destinations have.
  size_t deliver(Rank& rank, const Task& task, std::span<const Port> destinations, bool& moved) {
    const size_t window = std::max(cluster_.windowBytes, 2 * pieceOf(task));
    size_t delivered = task.formed;
    size_t sharedEnd = 0;  // Shared memory takes a piece once for all its readers.
    for (const auto& [stream, begin, width] : destinations) {
      if (const size_t ready = begin + task.formed * width;
          stream->sent >= begin && stream->sent < ready) {
        const size_t size = std::min(ready - stream->sent, pieceOf(task) * width);
        stream->blocked = stream->sent + size - stream->consumed > window * width;
        if (!stream->blocked) {
          const size_t end = stream->sent + size - begin;
          const bool written =
              stream->local && topology_.sharedMemory() && std::exchange(sharedEnd, end) == end;
          rank.clock += overheadOf(*stream, size) + (written ? 0 : timeOnCore(size));
          send(*stream, size, rank.clock);
          moved = true;
        }
      }
      delivered = std::min(delivered, (std::max(stream->sent, begin) - begin) / width);
    }
    return delivered;
  }

  void send(Stream& stream, size_t size, double now) {
    stream.sent += size;
    if (stream.local) {
      events_.push({now + cluster_.localLatency, &stream, size, stream.to, Event::Arrive});
      return;
    }
    Uplink& uplink = uplinks_[topology_.hostOf(stream.from)];
    const double start = std::max(now, uplink.outFreeAt);
    uplink.outFreeAt = start + timeOnWire(size);
    uplink.bytes += size;
    events_.push({start + cluster_.networkLatency, &stream, size, stream.to, Event::ReachHost});
  }

  size_t pieceOf(const Task& task) const {
    return std::max(cluster_.pieceBytes, divideRoundingUp(task.bytes, cluster_.mostPieces));
  }
  double timeOnWire(size_t bytes) const { return static_cast<double>(bytes) / cluster_.uplinkRate; }
  double timeOnCore(size_t bytes) const { return static_cast<double>(bytes) / cluster_.coreRate; }
  double overheadOf(const Stream& stream, size_t bytes) const {
    const bool shared = stream.local && topology_.sharedMemory();
    return (shared ? cluster_.localOverhead : cluster_.networkOverhead) *
           static_cast<double>(divideRoundingUp(bytes, cluster_.pieceBytes));
  }

  const Workload& workload_;
  const Topology& topology_;
  const Cluster& cluster_;
  std::vector<Rank> ranks_;
  std::vector<Uplink> uplinks_;
  std::deque<std::array<Stream, 2>> links_;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;

  // A segment is put together here, so that each rank's copy has no room to spare.
  Schedule schedule_;
  std::vector<Task> tasks_;
  std::vector<Port> ports_;
};

}  // namespace

Prediction simulate(const Workload& workload, const Topology& topology, const Cluster& cluster) {
  return Simulation(workload, topology, cluster).run();
}

Prediction simulate(const gloo::Call& call, const Topology& topology, const Cluster& cluster) {
  const Plan plan = makePlan(call, topology);
  const auto build = [&](int rank, size_t segment, Schedule& schedule) {
    buildSchedule(call, topology, plan, rank, segment, schedule);
  };
  return simulate({plan.segments, call.elementSize, build, partialSizeOf(call, plan)}, topology,
                  cluster);
}

}  // namespace regloo
