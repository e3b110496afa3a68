// regloo through its own interface, which completes calls by the same rules as MPI.
// Usage: regloo run -n RANKS -- sweep_regloo MILLISECONDS CELL...
//        sweep_regloo --algorithms

#include <gloo/connect.h>

#include <array>
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "sweep.h"

namespace {

using Kind = gloo::CollectiveKind;

// In the order of sweep::Collective.
constexpr std::array kKinds = {Kind::Allreduce, Kind::ReduceScatter, Kind::Allgather,
                               Kind::Broadcast, Kind::Alltoall,      Kind::Barrier};

class Regloo final : public sweep::Library {
 public:
  std::string prepare(const sweep::Cell& cell, size_t count) override {
    if (cell.collective == sweep::Collective::Pingpong) {
      return Library::prepare(cell, count);
    }
    kind_ = kKinds.at(static_cast<size_t>(cell.collective));
    elementSize_ = cell.elementSize();
    type_ = cell.variant == "float16"    ? gloo::DataType::Float16
            : cell.variant == "bfloat16" ? gloo::DataType::BFloat16
                                         : gloo::DataType::Float32;
    const bool forced = !cell.variant.empty() && !cell.hasHalves();
    algorithm_ = forced ? gloo::parseAlgorithm(cell.variant) : gloo::AlgorithmKind::Auto;
    return gloo::toString(world_->algorithmFor(describe(nullptr, nullptr, count)));
  }

  double max(double value) override {
    world_->allreduce(&value, 1, gloo::Op::Max);
    return value;
  }
  void allreduce(void* in, void* out, size_t count) override { run(in, out, count); }
  void reduceScatter(float* in, float* out, size_t count) override { run(in, out, count); }
  void allgather(float* in, float* out, size_t count) override { run(in, out, count); }
  void broadcast(float* data, size_t count, int root) override { run(data, data, count, root); }
  void alltoall(float* in, float* out, size_t count) override { run(in, out, count); }
  void barrier() override { run(nullptr, nullptr, 0); }
  void send(float* data, size_t count, int peer) override { world_->send(data, count, peer); }
  void recv(float* data, size_t count, int peer) override { world_->recv(data, count, peer); }

 private:
  // Built anew for each call, as the typed methods do.
  gloo::Call describe(const void* in, void* out, size_t count, int root = 0) const {
    gloo::Call call;
    call.collective = kind_;
    call.algorithm = algorithm_;
    if (kind_ != Kind::Barrier) {
      call.type = type_;
      call.elementSize = elementSize_;
      call.input = in;
      call.output = out;
      call.count = count;
      call.root = root;
    }
    return call;
  }

  void run(const void* in, void* out, size_t count, int root = 0) {
    world_->run(describe(in, out, count, root));
  }

  std::shared_ptr<gloo::Context> world_ = gloo::connect();
  Kind kind_ = Kind::Barrier;
  gloo::AlgorithmKind algorithm_ = gloo::AlgorithmKind::Auto;
  gloo::DataType type_ = gloo::DataType::Float32;
  size_t elementSize_ = sizeof(float);
};

void listAlgorithms() {
  for (const Kind kind : kKinds) {
    for (const gloo::AlgorithmKind algorithm : gloo::algorithmsFor(kind)) {
      std::printf("%s %s\n", gloo::toString(kind), gloo::toString(algorithm));
    }
  }
}

void runRank(const std::vector<std::string>& arguments) {
  if (arguments == std::vector<std::string>{"--algorithms"}) {
    return listAlgorithms();
  }
  const sweep::Place place = sweep::placeFromLauncher();
  sweep::bindToCore(place);
  Regloo library;
  sweep::run(library, place, arguments);
}

}  // namespace

int main(int argc, char** argv) {
  return sweep::guardedMain(argc, argv, runRank);
}
