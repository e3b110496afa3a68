// A small neural network that the ranks of a group train together. Each layer's gradient is
// averaged while the layers below it are still in their backward pass.

#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "gloo/gloo.h"

namespace example {

using Vector = std::vector<double>;
using Batch = std::vector<Vector>;

constexpr int kSamples = 96;
constexpr int kSteps = 100;
constexpr double kLearningRate = 0.1;

/// y = tanh(W x), where x ends in a constant 1 that makes the last column a bias.
class Layer {
 public:
  Layer(size_t inputs, size_t outputs, std::mt19937& random)
      : columns_(inputs + 1), weights_(columns_ * outputs) {
    std::normal_distribution<double> normal(0, 1 / std::sqrt(columns_));
    std::generate(weights_.begin(), weights_.end(), [&] { return normal(random); });
  }

  const Batch& forward(const Batch& input) {
    input_ = input;
    output_.assign(input.size(), Vector(weights_.size() / columns_));
    for (size_t sample = 0; sample < input.size(); sample++) {
      input_[sample].push_back(1);
      for (size_t index = 0; index < weights_.size(); index++) {
        output_[sample][index / columns_] += weights_[index] * input_[sample][index % columns_];
      }
      for (double& value : output_[sample]) {
        value = std::tanh(value);
      }
    }
    return output_;
  }

  /// Takes the loss's slope at the output, and returns its slope at the input. Starts to average
  /// the gradient, whose memory belongs to the library until `wait` returns or throws.
  Batch backward(gloo::Context& group, const Batch& slope, double* gradient) {
    gradient_ = gradient;
    std::fill_n(gradient_, weights_.size(), 0);
    Batch below(slope.size(), Vector(columns_));
    for (size_t sample = 0; sample < slope.size(); sample++) {
      for (size_t index = 0; index < weights_.size(); index++) {
        const double output = output_[sample][index / columns_];
        const double delta = slope[sample][index / columns_] * (1 - output * output);
        gradient_[index] += delta * input_[sample][index % columns_];
        below[sample][index % columns_] += delta * weights_[index];
      }
    }
    averaging_ = group.allreduceAsync(gradient_, weights_.size(), gloo::Op::Avg);
    return below;
  }

  void wait() const { averaging_.wait(); }

  void update() {
    for (size_t index = 0; index < weights_.size(); index++) {
      weights_[index] -= kLearningRate * gradient_[index];
    }
  }

  void copyFrom(gloo::Context& group, int root) {
    group.broadcast(weights_.data(), weights_.size(), root);
  }

  const Vector& weights() const { return weights_; }

 private:
  size_t columns_;
  Vector weights_;
  double* gradient_ = nullptr;
  Batch input_;
  Batch output_;
  gloo::Work averaging_;
};

/// Fits a smooth function of two variables.
class Network {
 public:
  explicit Network(unsigned seed) {
    std::mt19937 random(seed);
    layers_ = {{2, 16, random}, {16, 16, random}, {16, 1, random}};
    gradients_.resize(layers_.size());
  }

  /// Collective: takes the root's weights, or throws and keeps all of its own.
  void copyFrom(gloo::Context& group, int root) {
    std::vector<Layer> copies = layers_;
    for (Layer& layer : copies) {
      layer.copyFrom(group, root);
    }
    layers_ = copies;
  }

  /// Collective: one step, in which each rank has a share of the samples. Returns the loss. If it
  /// throws, no weight has changed.
  double train(gloo::Context& group) {
    Batch inputs;
    for (int sample = group.rank; sample < kSamples; sample += group.size) {
      inputs.push_back({std::sin(sample), std::cos(sample * 0.37)});
    }
    const auto target = [](const Vector& x) { return 0.5 * std::sin(2 * x[0] - x[1]); };
    // Averaging over the ranks then gives the mean over all samples, even if shares are uneven.
    const double scale = 1.0 * group.size / kSamples;

    Batch batch = inputs;
    for (Layer& layer : layers_) {
      batch = layer.forward(batch);
    }
    double loss = 0;
    for (size_t sample = 0; sample < batch.size(); sample++) {
      const double error = batch[sample][0] - target(inputs[sample]);
      loss += scale * error * error;
      batch[sample][0] = scale * 2 * error;
    }
    for (size_t index = layers_.size(); index-- > 0;) {
      // Once a layer has 32 KiB, the ranks of this host sum it where it lies, without a copy.
      if (gradients_[index].empty()) {
        gradients_[index] = group.allocate<double>(layers_[index].weights().size());
      }
      batch = layers_[index].backward(group, batch, gradients_[index].data());
    }
    group.allreduce(&loss, 1, gloo::Op::Avg);
    for (const Layer& layer : layers_) {
      layer.wait();
    }
    for (Layer& layer : layers_) {
      layer.update();
    }
    return loss;
  }

  /// Throws unless one process, from the same seed and with all the samples, gets the same weights.
  /// Only the order of its additions differs.
  void checkAgainstOneProcess(gloo::Context& group, unsigned seed) const {
    const auto alone = group.split(/*color=*/group.rank, /*key=*/0);
    Network reference(seed);
    for (int step = 0; step < kSteps; step++) {
      reference.train(*alone);
    }
    for (size_t layer = 0; layer < layers_.size(); layer++) {
      const Vector& weights = layers_[layer].weights();
      for (size_t index = 0; index < weights.size(); index++) {
        GLOO_ENFORCE_LT(std::abs(weights[index] - reference.layers_[layer].weights()[index]), 1e-9);
      }
    }
  }

 private:
  std::vector<Layer> layers_;
  std::vector<gloo::SharedBuffer<double>> gradients_;
};

}  // namespace example
