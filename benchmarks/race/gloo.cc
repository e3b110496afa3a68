// The peer is Gloo. It listens on RACE_ADDRESS, or else on loopback.

#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/math.h>
#include <gloo/reduce_scatter.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>

#include <algorithm>
#include <boost/asio/packaged_task.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "library.h"

namespace race {
namespace {

using Reduction = void (*)(void*, const void*, const void*, size_t);

std::shared_ptr<gloo::Context> connectRanks(Place place) {
  const std::string directory = fromLauncher("REGLOO_STORE").substr(std::string("file://").size());
  auto store = std::make_shared<gloo::rendezvous::FileStore>(directory);
  const char* address = std::getenv("RACE_ADDRESS");
  auto device = gloo::transport::tcp::CreateDevice(address != nullptr ? address : "127.0.0.1");
  auto context = std::make_shared<gloo::rendezvous::Context>(place.rank, place.size);
#ifdef GLOO_SHARED_STORE
  context->connectFullMesh(store, device);
#else
  context->connectFullMesh(*store, device);
#endif
  return context;
}

class Gloo final : public Library {
 public:
  explicit Gloo(Place place) : context_(connectRanks(place)) {}

  double max(double value) override {
    double most = 0;
    reduce(&value, &most, 1, &gloo::max<double>);
    return most;
  }
  void allreduce(float* in, float* out, size_t count) override {
    reduce(in, out, count, &gloo::sum<float>);
  }
  // Gloo's calls all block, so its users overlap them by a thread.
  void startSum(float* data, size_t count) override {
    latestSum_ = boost::asio::post(
        summer_, std::packaged_task<void()>([=] { allreduce(data, data, count); }));
  }
  void finishSums() override { latestSum_.get(); }
  // Gloo's only reduce-scatter overwrites its input, so keeping that costs two copies.
  void reduceScatter(float* in, float* out, size_t count) override {
    if (work_.size() != count * context_->size) {
      reduceScatter_.reset();
      work_.resize(count * context_->size);
      reduceScatter_ = std::make_unique<gloo::ReduceScatterHalvingDoubling<float>>(
          context_, std::vector<float*>{work_.data()}, static_cast<int>(work_.size()),
          std::vector<int>(context_->size, static_cast<int>(count)));
    }
    std::copy_n(in, work_.size(), work_.data());
    reduceScatter_->run();
    std::copy_n(work_.data(), count, out);
  }
  void allgather(float* in, float* out, size_t count) override {
    gloo::AllgatherOptions options(context_);
    options.setInput(in, count);
    options.setOutput(out, count * context_->size);
    gloo::allgather(options);
  }
  void broadcast(float* data, size_t count, int root) override {
    gloo::BroadcastOptions options(context_);
    options.setOutput(data, count);
    options.setRoot(root);
    gloo::broadcast(options);
  }
  void alltoall(float* in, float* out, size_t count) override {
    gloo::AlltoallOptions options(context_);
    options.setInput(in, count * context_->size);
    options.setOutput(out, count * context_->size);
    gloo::alltoall(options);
  }
  void barrier() override {
    gloo::BarrierOptions options(context_);
    gloo::barrier(options);
  }
  void send(float* data, size_t count, int peer) override {
    const auto buffer = context_->createUnboundBuffer(data, count * sizeof(float));
    buffer->send(peer, kSlot);
    buffer->waitSend();
  }
  void recv(float* data, size_t count, int peer) override {
    const auto buffer = context_->createUnboundBuffer(data, count * sizeof(float));
    buffer->recv(peer, kSlot);
    buffer->waitRecv();
  }

 private:
  static constexpr int kSlot = 1 << 30;  // Clear of those that the classes reserve.

  template <typename T>
  void reduce(T* in, T* out, size_t count, Reduction reduction) {
    gloo::AllreduceOptions options(context_);
    if (in != out) {
      options.setInput(in, count);
    }
    options.setOutput(out, count);
    options.setReduceFunction(reduction);
    gloo::allreduce(options);
  }

  std::shared_ptr<gloo::Context> context_;
  std::vector<float> work_;
  std::unique_ptr<gloo::Algorithm> reduceScatter_;
  std::future<void> latestSum_;
  boost::asio::thread_pool summer_{1};
};

}  // namespace

std::unique_ptr<Library> makePeer(Place& place) {
  place = {std::stoi(fromLauncher("RANK")), std::stoi(fromLauncher("WORLD_SIZE"))};
  return std::make_unique<Gloo>(place);
}

}  // namespace race
