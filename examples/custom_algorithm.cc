// An Algorithm of your own, over pairs and bound buffers. It runs on every transport.
// Run it with `regloo run -n 4 -- ./custom_algorithm`.

#include <algorithm>
#include <iostream>
#include <memory>
#include <vector>

#include "gloo/algorithm.h"
#include "gloo/gloo.h"

namespace {

/// Leaves each rank with the sum of its own data and that of all lower ranks.
template <typename T>
class PrefixSum : public gloo::Algorithm {
 public:
  PrefixSum(const std::shared_ptr<gloo::Context>& context, T* data, size_t count)
      : Algorithm(context), data_(data), inbox_(count) {
    // Ranks construct their algorithms in the same order, so they all get the same slot.
    const int slot = context->nextSlot();
    if (contextRank_ > 0) {
      fromLeft_ = getLeftPair()->createRecvBuffer(slot, inbox_.data(), count * sizeof(T));
      readyToLeft_ = getLeftPair()->createSendBuffer(slot, nullptr, 0);
    }
    if (contextRank_ < contextSize_ - 1) {
      toRight_ = getRightPair()->createSendBuffer(slot, data, count * sizeof(T));
      readyFromRight_ = getRightPair()->createRecvBuffer(slot, nullptr, 0);
    }
  }

  // A send writes into the peer's memory unasked, so each rank first says that its inbox is free.
  void run() override {
    if (fromLeft_) {
      readyToLeft_->send();
      fromLeft_->waitRecv();
      gloo::ReductionFunction<T>::sum->call(data_, inbox_.data(), inbox_.size());
    }
    if (toRight_) {
      readyFromRight_->waitRecv();
      toRight_->send();
      toRight_->waitSend();
    }
  }

 private:
  using Buffer = std::unique_ptr<gloo::transport::Buffer>;

  T* data_;
  std::vector<T> inbox_;  // Declared before the buffers, so that it outlives them.
  Buffer fromLeft_;
  Buffer readyToLeft_;
  Buffer toRight_;
  Buffer readyFromRight_;
};

}  // namespace

int main() try {
  const auto world = gloo::connect();
  const int rank = world->rank;
  std::vector<int> data(100000);
  PrefixSum<int> prefixSum(world, data.data(), data.size());
  for (int round = 1; round <= 10; round++) {
    std::fill(data.begin(), data.end(), round * (rank + 1));
    prefixSum.run();
    for (const int value : data) {
      GLOO_ENFORCE_EQ(value, round * (rank + 1) * (rank + 2) / 2);
    }
  }
  std::cout << "rank " << rank << " has the prefix sum " << data[0] << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
