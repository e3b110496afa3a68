// Data-parallel training of a small network. Each layer's gradient is averaged across the ranks
// while the layers below it are still in their backward pass.
// Run it with `regloo run -n 4 -- ./trainer`.

#include <algorithm>
#include <cmath>
#include <iostream>
#include <random>
#include <vector>

#include "gloo/gloo.h"

namespace {

using Vector = std::vector<double>;
using Batch = std::vector<Vector>;

constexpr int kSamples = 96;
constexpr int kSteps = 100;
constexpr double kLearningRate = 0.1;

/// Averages one layer's gradient in the background.
class Reducer {
 public:
  explicit Reducer(gloo::Context& group) : group_(group) {}

  /// The gradient belongs to the library until `wait` returns.
  void start(Vector& gradient) {
    work_ = group_.allreduceAsync(gradient.data(), gradient.size(), gloo::Op::Avg);
  }
  void wait() const { work_.wait(); }

 private:
  gloo::Context& group_;
  gloo::Work work_;
};

/// y = tanh(W x), where x ends in a constant 1 that makes the last column a bias.
class Layer {
 public:
  Layer(gloo::Context& group, size_t inputs, size_t outputs, std::mt19937& random)
      : columns_(inputs + 1), weights_(columns_ * outputs), reducer_(group) {
    std::normal_distribution<double> normal(0, 1 / std::sqrt(columns_));
    std::generate(weights_.begin(), weights_.end(), [&] { return normal(random); });
    group.broadcast(weights_.data(), weights_.size(), /*root=*/0);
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

  /// Takes the loss's slope at the output, and returns its slope at the input.
  Batch backward(const Batch& slope) {
    gradient_.assign(weights_.size(), 0);
    Batch below(slope.size(), Vector(columns_));
    for (size_t sample = 0; sample < slope.size(); sample++) {
      for (size_t index = 0; index < weights_.size(); index++) {
        const double output = output_[sample][index / columns_];
        const double delta = slope[sample][index / columns_] * (1 - output * output);
        gradient_[index] += delta * input_[sample][index % columns_];
        below[sample][index % columns_] += delta * weights_[index];
      }
    }
    reducer_.start(gradient_);
    return below;
  }

  void update() {
    reducer_.wait();
    for (size_t index = 0; index < weights_.size(); index++) {
      weights_[index] -= kLearningRate * gradient_[index];
    }
  }

  const Vector& weights() const { return weights_; }

 private:
  size_t columns_;
  Vector weights_;
  Vector gradient_;
  Batch input_;
  Batch output_;
  Reducer reducer_;
};

struct Result {
  Vector losses;
  Vector weights;
};

/// Fits a smooth function of two variables. Each rank of the group has a share of the samples.
Result train(gloo::Context& group) {
  Batch inputs;
  for (int sample = group.rank; sample < kSamples; sample += group.size) {
    inputs.push_back({std::sin(sample), std::cos(sample * 0.37)});
  }
  const auto target = [](const Vector& x) { return 0.5 * std::sin(2 * x[0] - x[1]); };
  // Averaging over the ranks then gives the mean over all samples, even if shares are uneven.
  const double scale = 1.0 * group.size / kSamples;

  std::mt19937 random(group.rank);
  std::vector<Layer> layers{
      {group, 2, 16, random}, {group, 16, 16, random}, {group, 16, 1, random}};
  Result result;
  for (int step = 0; step < kSteps; step++) {
    Batch batch = inputs;
    for (Layer& layer : layers) {
      batch = layer.forward(batch);
    }
    double loss = 0;
    for (size_t sample = 0; sample < batch.size(); sample++) {
      const double error = batch[sample][0] - target(inputs[sample]);
      loss += scale * error * error;
      batch[sample][0] = scale * 2 * error;
    }
    for (size_t index = layers.size(); index-- > 0;) {
      batch = layers[index].backward(batch);
    }
    for (Layer& layer : layers) {
      layer.update();
    }
    group.allreduce(&loss, 1, gloo::Op::Avg);
    result.losses.push_back(loss);
  }
  for (const Layer& layer : layers) {
    result.weights.insert(result.weights.end(), layer.weights().begin(), layer.weights().end());
  }
  return result;
}

}  // namespace

int main() try {
  const auto world = gloo::connect();
  const Result together = train(*world);
  GLOO_ENFORCE_LT(together.losses.back(), together.losses.front() / 4);

  // A group of one trains on all the samples. Only the order of its additions differs.
  const Result alone = train(*world->split(/*color=*/world->rank, /*key=*/0));
  for (size_t index = 0; index < alone.weights.size(); index++) {
    GLOO_ENFORCE_LT(std::abs(together.weights[index] - alone.weights[index]), 1e-9);
  }
  if (world->rank == 0) {
    std::cout << "The loss fell from " << together.losses.front() << " to "
              << together.losses.back() << ", and the weights match those of one process.\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
