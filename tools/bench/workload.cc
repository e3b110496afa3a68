#include "tools/bench/workload.h"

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
      round_(firstRound) {}

std::byte* Workload::allocate(size_t count) {
  try {
    return buffers_.emplace_back(count * elementSize).data();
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

void Workload::startRound() {
  round_++;
  for (const Region& input : inputs_) {
    input.series.write(input.data, input.count, round_);
  }
}

uint64_t Workload::verify() {
  uint64_t wrong = 0;
  size_t base = 0;
  for (const Region& output : outputs_) {
    const auto report = [&](size_t index, const std::byte* expected) {
      if (!described_ && (wrong == 0 || settings.showAllErrors)) {
        std::cerr << gloo::MakeString("regloo: wrong result on rank ", context->rank, ": ",
                                      gloo::toString(settings.type), " element ", base + index,
                                      " has the bits ",
                                      bitsOf(output.data + index * elementSize, elementSize),
                                      " instead of ", bitsOf(expected, elementSize), "\n");
      }
      wrong++;
    };
    output.series.compare(output.data, output.count, round_, std::ref(report));
    base += output.count;
  }
  described_ = described_ || wrong > 0;
  return wrong;
}

}  // namespace regloo::tools
