// The pattern of examples/trainer.cc with layers of any size: each gradient is summed while the
// layers below it are still in their backward pass.

#pragma once

#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "cell.h"
#include "library.h"

namespace race {

/// A call is one step of a residual network, y = x + W x in each layer, that learns to output 0.
class Trainer final : public Job {
 public:
  Trainer(Library& library, Place place, const Cell& cell)
      : library_(library),
        local_(cell.local),
        width_(std::max<size_t>(1, static_cast<size_t>(std::sqrt(cell.bytes / sizeof(float))))),
        weights_(kLayers * area()),
        gradients_(library.allocate(weights_.size())),
        values_((kLayers + 1) * batch()) {
    std::mt19937 random(place.rank);
    std::normal_distribution<float> normal(0, 1 / std::sqrt(static_cast<float>(width_)));
    std::generate_n(values_.begin(), batch(), [&] { return normal(random); });
  }

  void call() override {
    for (size_t layer = 0; layer < kLayers; layer++) {
      forward(layer);
    }
    slope_.assign(values_.end() - static_cast<ptrdiff_t>(batch()), values_.end());
    loss_ = std::inner_product(slope_.begin(), slope_.end(), slope_.begin(), 0.0);
    firstLoss_ = firstLoss_ > 0 ? firstLoss_ : loss_;
    for (size_t layer = kLayers; layer-- > 0;) {
      backward(layer);
      if (!local_) {
        library_.startSum(gradients_.get() + layer * area(), area());
      }
    }
    if (!local_) {
      library_.finishSums();
    }
    addScaled(weights_.data(), -kLearningRate, gradients_.get(), weights_.size());
  }

  void verify() const override {
    const double sum = std::accumulate(weights_.begin(), weights_.end(), 0.0);
    const bool alike = library_.max(sum) == -library_.max(-sum);
    if (!(loss_ < firstLoss_) || !(alike || local_)) {
      throw std::runtime_error("the loss has not fallen, or the ranks' weights differ");
    }
  }

 private:
  static constexpr size_t kLayers = 8;
  static constexpr size_t kSamples = 8;  // Of each rank.
  static constexpr float kLearningRate = 1e-5F;

  size_t area() const { return width_ * width_; }
  size_t batch() const { return kSamples * width_; }

  static void addScaled(float* sum, float factor, const float* terms, size_t count) {
    for (size_t index = 0; index < count; index++) {
      sum[index] += factor * terms[index];
    }
  }

  void forward(size_t layer) {
    float* const in = &values_[layer * batch()];
    float* const out = std::copy_n(in, batch(), in + batch()) - batch();
    for (size_t row = 0; row < width_; row++) {
      for (size_t at = 0; at < batch(); at += width_) {
        addScaled(out + at, in[at + row], &weights_[layer * area() + row * width_], width_);
      }
    }
  }

  void backward(size_t layer) {
    const std::vector<float> above = slope_;
    for (size_t row = 0; row < width_; row++) {
      const float* const weights = &weights_[layer * area() + row * width_];
      float* const gradient = gradients_.get() + layer * area() + row * width_;
      std::fill_n(gradient, width_, 0);
      for (size_t at = 0; at < batch(); at += width_) {
        addScaled(gradient, values_[layer * batch() + at + row], &above[at], width_);
        slope_[at + row] += std::inner_product(weights, weights + width_, &above[at], 0.0F);
      }
    }
  }

  Library& library_;
  bool local_;
  size_t width_;
  std::vector<float> weights_;
  std::shared_ptr<float> gradients_;
  std::vector<float> values_;  // The input of each layer, and the output of the last.
  std::vector<float> slope_;
  double firstLoss_ = 0;
  double loss_ = 0;
};

}  // namespace race
