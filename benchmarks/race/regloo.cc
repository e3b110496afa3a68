// regloo through its own interface, which completes calls by the same rules as MPI.

#include <gloo/gloo.h>

#include <vector>

#include "library.h"

namespace race {
namespace {

class Regloo final : public Library {
 public:
  explicit Regloo(Place place)
      : world_(gloo::connect({place.rank, place.size, {}, {}, gloo::kNoTimeout, "race"})) {}

  std::shared_ptr<float> allocate(size_t count) override {
    const auto buffer = std::make_shared<gloo::SharedBuffer<float>>(world_->allocate<float>(count));
    return {buffer, buffer->data()};
  }
  double max(double value) override {
    world_->allreduce(&value, 1, gloo::Op::Max);
    return value;
  }
  void allreduce(float* in, float* out, size_t count) override {
    world_->allreduce(in, out, count);
  }
  void allreduceHalves(float* in, float* out, size_t count) override {
    world_->allreduce(reinterpret_cast<gloo::bfloat16*>(in), reinterpret_cast<gloo::bfloat16*>(out),
                      2 * count);
  }
  void startSum(float* data, size_t count) override {
    sums_.push_back(world_->allreduceAsync(data, count));
  }
  void finishSums() override {
    for (const gloo::Work& sum : sums_) {
      sum.wait();
    }
    sums_.clear();
  }
  void reduceScatter(float* in, float* out, size_t count) override {
    world_->reduceScatter(in, out, count);
  }
  void allgather(float* in, float* out, size_t count) override {
    world_->allgather(in, out, count);
  }
  void broadcast(float* data, size_t count, int root) override {
    world_->broadcast(data, count, root);
  }
  void alltoall(float* in, float* out, size_t count) override { world_->alltoall(in, out, count); }
  void barrier() override { world_->barrier(); }
  void send(float* data, size_t count, int peer) override { world_->send(data, count, peer); }
  void recv(float* data, size_t count, int peer) override { world_->recv(data, count, peer); }

 private:
  std::shared_ptr<gloo::Context> world_;
  std::vector<gloo::Work> sums_;
};

}  // namespace

std::unique_ptr<Library> makeRegloo(Place place) {
  return std::make_unique<Regloo>(place);
}

}  // namespace race
