#include "tools/bench/workload.h"

#include <cmath>
#include <cstring>
#include <iostream>
#include <new>
#include <stdexcept>
#include <utility>

#include "gloo/common/string.h"

namespace regloo::tools {

namespace {

std::string bitsOf(const std::byte* element, size_t size) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, size);
  return gloo::MakeString("0x", std::hex, bits);
}

}  // namespace

Workload::Workload(std::shared_ptr<gloo::Context> context, const BenchSettings& settings,
                   size_t count, uint64_t firstRound)
    : context(std::move(context)),
      settings(settings),
      count(count),
      elementSize(gloo::sizeOf(settings.type)),
      payloads(settings.type),
      gradients(settings.compression
                    ? std::optional(Gradients(settings.type, settings.op, this->context->size,
                                              settings.zeroRows))
                    : std::nullopt),
      gpu_(settings.onGpu() ? openGpuMemory(this->context->rank, settings.inputs) : nullptr),
      round_(firstRound) {}

std::byte* Workload::allocate(size_t count, int input) {
  try {
    const size_t bytes = count * elementSize;
    if (gpu_) {
      return gpu_->allocate(bytes, input);
    }
    return settings.sharedBuffers
               ? sharedBuffers_.emplace_back(context->allocate<std::byte>(bytes)).data()
               : buffers_.emplace_back(bytes).data();
  } catch (const std::bad_alloc&) {
    throw std::runtime_error(gloo::MakeString("rank ", context->rank, " cannot allocate ",
                                              count * elementSize,
                                              " bytes; ask for smaller sizes"));
  }
}

void Workload::supply(std::byte* data, size_t count, Series series) {
  inputs_.push_back({data, count, std::move(series)});
}

void Workload::expect(std::byte* data, size_t count, Series series) {
  outputs_.push_back({data, count, std::move(series)});
}

void Workload::expectRoughly(std::byte* data, size_t count, Series series) {
  outputs_.push_back({data, count, std::move(series), gradients->tolerance(*settings.compression)});
}

double Workload::relativeError() const {
  return squaredError_ > 0 ? std::sqrt(squaredError_ / static_cast<double>(roughElements_) /
                                       gradients->meanSquare())
                           : 0;
}

void Workload::startRound() {
  round_++;
  for (const Region& input : inputs_) {
    const auto write = [&](std::byte* data) { input.series.write(data, input.count, round_); };
    if (gpu_) {
      gpu_->upload(input.data, input.count * elementSize, write);
    } else {
      write(input.data);
    }
  }
}

uint64_t Workload::verify() {
  uint64_t wrong = 0;
  size_t base = 0;
  for (const Region& output : outputs_) {
    const std::byte* data =
        gpu_ ? gpu_->download(output.data, output.count * elementSize) : output.data;
    const auto report = [&](size_t index, const std::byte* expected) {
      if (output.tolerance > 0) {
        const double error =
            gradients->valueOf(data + index * elementSize) - gradients->valueOf(expected);
        squaredError_ += error * error;
        if (std::abs(error) <= output.tolerance) {
          return;
        }
      }
      if (!described_ && (wrong == 0 || settings.showAllErrors)) {
        std::cerr << gloo::MakeString("regloo: wrong result on rank ", context->rank, ": ",
                                      gloo::toString(settings.type), " element ", base + index,
                                      " has the bits ",
                                      bitsOf(data + index * elementSize, elementSize),
                                      " instead of ", bitsOf(expected, elementSize), "\n");
      }
      wrong++;
    };
    output.series.compare(data, output.count, round_, std::ref(report));
    base += output.count;
    roughElements_ += output.tolerance > 0 ? output.count : 0;
  }
  described_ = described_ || wrong > 0;
  return wrong;
}

}  // namespace regloo::tools
