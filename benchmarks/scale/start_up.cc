#include "benchmarks/scale/start_up.h"

#include "api/transport_context.h"
#include "benchmarks/startup/job.h"
#include "engine/membership/bootstrap_tree.h"
#include "tests/support/temp_directory.h"

namespace regloo::scale {
namespace {

size_t subtreeSize(int rank, int size) {
  const std::vector<int> children = BootstrapTree::childrenOf(rank, size);
  return children.empty() ? 1 : children.back() - rank + subtreeSize(children.back(), size);
}

}  // namespace

double countStoreOperations(int size) {
  const test::TempDirectory directory;
  size_t operations = 0;
  for (const auto& rank : startup::run<startup::FullCountingStore>({size, directory.path(), {}})) {
    operations += rank.storeOperations;
  }
  return static_cast<double>(operations) / size;
}

RosterCost measureRoster(const Topology& topology) {
  const auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
  const size_t before = heapBytes();
  const auto context = device->createContext(0, topology.size());
  const Communicator& communicator = TransportContext::from(*context).communicator();
  const Engine::Guard guard = communicator.lock();
  Roster& roster = guard.dispatcher().findGroup(1)->roster();

  const auto cost = [&] {
    const Record& own = roster.ownRecord();
    std::string table;
    for (Record record = own; ++record.rank < topology.size(); table += encode(record)) {
      record.endpoint.id++;
      record.endpoint.host = own.endpoint.host + topology.hostOf(record.rank);
      record.endpoint.machine = own.endpoint.machine + topology.hostOf(record.rank);
    }
    const auto start = Clock::now();
    std::string_view rest = table;
    for (int rank = 1; rank < topology.size(); rank++) {
      roster.introduce(takeRecord(rest, rank));
    }
    roster.topology();
    return std::chrono::duration<double>(Clock::now() - start);
  }();
  return {encode(roster.ownRecord()).size(), heapBytes() - before, cost.count()};
}

Prediction simulateMeeting(size_t recordBytes, const Topology& topology, const Cluster& cluster) {
  const int size = topology.size();
  const auto build = [&](int rank, size_t /*segment*/, Schedule& schedule) {
    const std::vector<int> children = BootstrapTree::childrenOf(rank, size);
    for (const int child : children) {
      schedule.add(subtreeSize(child, size), {peer(child)}, {output(child)});
    }
    schedule.endRound();
    if (rank != 0) {
      const Operand parent = peer(BootstrapTree::parentOf(rank));
      schedule.add(subtreeSize(rank, size), {output(rank)}, {parent});
      schedule.add(size, {parent}, {output(0)});
      schedule.endRound();
    }
    for (size_t index = children.size(); index-- > 0;) {
      schedule.add(size, {output(0)}, {peer(children[index])});
    }
    schedule.endRound();
  };
  return simulate({1, recordBytes, build}, topology, cluster);
}

size_t mostChildren(int size) {
  return BootstrapTree::childrenOf(0, size).size();
}

}  // namespace regloo::scale
