#include "tests/support/exercise.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <random>

#include "gloo/allgather.h"
#include "gloo/allgatherv.h"
#include "gloo/allreduce.h"
#include "gloo/alltoall.h"
#include "gloo/alltoallv.h"
#include "gloo/barrier.h"
#include "gloo/broadcast.h"
#include "gloo/gather.h"
#include "gloo/gatherv.h"
#include "gloo/math.h"
#include "gloo/reduce.h"
#include "gloo/scatter.h"

namespace regloo::test {
namespace {

using Kind = gloo::CollectiveKind;
using gloo::Op;

constexpr size_t kGuardBytes = 16;
constexpr char kUnwritten = 0x6b;

template <typename Action>
void withTypeOf(uint32_t seed, Action action) {
  switch (seed % 4) {
    case 0: return action(uint8_t{0});
    case 1: return action(int32_t{0});
    case 2: return action(0.0F);
    default: return action(0.0);
  }
}

uint32_t mix(uint32_t seed, size_t first, size_t second) {
  return ((seed + first * 0x9e3779b97f4a7c15U + second) * 0xbf58476d1ce4e5b9U) >> 40;
}

}  // namespace

Exercise::Exercise(std::shared_ptr<gloo::Context> context, Kind kind, uint32_t seed)
    : context_(std::move(context)), seed_(seed) {
  std::mt19937 random(seed);
  call_.collective = kind;
  withTypeOf(seed, [&]<typename T>(T) { call_.setElementType<T>(); });
  call_.op = std::array{Op::Sum, Op::Sum, Op::Min, Op::Max}[random() % 4];
  call_.root = static_cast<int>(random() % context_->size);
  // Every order of magnitude, up to what needs several frames and a grant.
  const size_t limit = size_t{2} << random() % 17;
  call_.count = random() % limit / (kind == Kind::Allreduce ? 1 : (context_->size + 1) / 2);
  for (int other = 0; other < context_->size; other++) {
    counts_.push_back(share(context_->rank, other));
    receiveCounts_.push_back(share(other, context_->rank));
  }
  const Bytes given = encode(input(context_->rank, 0, inputCount()));
  expected_ = encode(reference());
  // The library's memory is used by all ranks, by some, or by none.
  const size_t bytes = given.size() + expected_.size();
  const bool allocates =
      std::array{true, mix(seed, context_->rank, 0) % 2 == 0, false}[random() % 3];
  shared_ = context_->allocate<char>(allocates ? bytes : 0);
  plain_.resize(allocates ? 0 : bytes);
  const std::span memory(allocates ? shared_.data() : plain_.data(), bytes);
  input_ = memory.first(given.size());
  output_ = memory.last(expected_.size());
  std::ranges::copy(given, input_.begin());
  std::ranges::fill(output_, kUnwritten);
}

// Of the uneven collectives, only all-to-all has a count for each pair of ranks.
size_t Exercise::share(int from, int to) const {
  return mix(seed_, to, call_.collective == Kind::Alltoallv ? from : 0) % (call_.count + 1);
}

size_t Exercise::sharesBefore(int from, int to) const {
  size_t total = 0;
  for (int other = 0; other < to; other++) {
    total += share(from, other);
  }
  return total;
}

// Small enough for a sum to be exact in every type.
Exercise::Values Exercise::input(int rank, size_t first, size_t count) const {
  Values values(count);
  for (size_t index = 0; index < count; index++) {
    values[index] = static_cast<int>(mix(seed_, rank, first + index) % 16);
  }
  return values;
}

Exercise::Values Exercise::reduced(size_t first, size_t count) const {
  Values result = input(0, first, count);
  for (int rank = 1; rank < context_->size; rank++) {
    std::ranges::transform(result, input(rank, first, count), result.begin(), [&](int a, int b) {
      return call_.op == Op::Sum ? a + b : call_.op == Op::Min ? std::min(a, b) : std::max(a, b);
    });
  }
  return result;
}

size_t Exercise::inputCount() const {
  switch (call_.collective) {
    case Kind::ReduceScatter:
    case Kind::Scatter:
    case Kind::Alltoall: return context_->size * call_.count;
    case Kind::ReduceScatterv:
    case Kind::Alltoallv: return sharesBefore(context_->rank, context_->size);
    case Kind::Allgatherv:
    case Kind::Gatherv: return counts_[context_->rank];
    default: return call_.count;
  }
}

Exercise::Values Exercise::reference() const {
  const int rank = context_->rank;
  const size_t count = call_.count;
  const bool root = rank == call_.root;
  const auto fromEach = [&](const auto& block) {
    Values all;
    for (int from = 0; from < context_->size; from++) {
      const Values part = block(from);
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  };
  const auto even = [&](int from) { return input(from, 0, count); };
  const auto uneven = [&](int from) { return input(from, 0, counts_[from]); };
  switch (call_.collective) {
    case Kind::Allreduce: return reduced(0, count);
    case Kind::Reduce: return root ? reduced(0, count) : Values();
    case Kind::ReduceScatter: return reduced(rank * count, count);
    case Kind::ReduceScatterv: return reduced(sharesBefore(rank, rank), counts_[rank]);
    case Kind::Broadcast: return even(call_.root);
    case Kind::Allgather: return fromEach(even);
    case Kind::Allgatherv: return fromEach(uneven);
    case Kind::Gather: return root ? fromEach(even) : Values();
    case Kind::Gatherv: return root ? fromEach(uneven) : Values();
    case Kind::Scatter: return input(call_.root, rank * count, count);
    case Kind::Alltoall:
      return fromEach([&](int from) { return input(from, rank * count, count); });
    case Kind::Alltoallv:
      return fromEach(
          [&](int from) { return input(from, sharesBefore(from, rank), receiveCounts_[from]); });
    default: return {};
  }
}

Exercise::Bytes Exercise::encode(const Values& values) const {
  Bytes bytes(values.size() * call_.elementSize + kGuardBytes, kUnwritten);
  withTypeOf(seed_,
             [&]<typename T>(T) { std::ranges::copy(values, reinterpret_cast<T*>(bytes.data())); });
  return bytes;
}

gloo::Work Exercise::start(Spelling spelling, std::chrono::milliseconds timeout) {
  const Kind kind = call_.collective;
  call_.timeout = timeout;
  // Gloo has no function for a reduce-scatter.
  if (spelling == Spelling::Gloo && kind != Kind::ReduceScatter && kind != Kind::ReduceScatterv) {
    withTypeOf(seed_, [&]<typename T>(T) { runAsGloo<T>(); });
    return {};
  }
  gloo::Call call = call_;
  call.input = input_.data();
  call.output = output_.data();
  call.count = kind == Kind::Gatherv ? inputCount() : call.count;
  call.counts = counts_.data();
  call.receiveCounts = receiveCounts_.data();
  if (spelling == Spelling::Async) {
    return context_->start(call);
  }
  context_->run(call);
  return {};
}

template <typename T>
void Exercise::runAsGloo() {
  T* const in = reinterpret_cast<T*>(input_.data());
  T* const out = reinterpret_cast<T*>(output_.data());
  const size_t count = call_.count;
  const bool root = context_->rank == call_.root;
  using Function = void (*)(void*, const void*, const void*, size_t);
  const Function function = call_.op == Op::Sum   ? Function(&gloo::sum<T>)
                            : call_.op == Op::Min ? Function(&gloo::min<T>)
                                                  : Function(&gloo::max<T>);
  const auto prepared = [&](auto&& options) -> auto& {
    if constexpr (requires { options.setRoot(0); }) {
      options.setRoot(call_.root);
    }
    if constexpr (requires { options.setReduceFunction(function); }) {
      options.setReduceFunction(function);
    }
    if (call_.timeout.count() >= 0) {
      options.setTimeout(call_.timeout);
    }
    return options;
  };
  const auto over = [&](auto&& options, const auto& inputs, T* output,
                        const auto& outputs) -> auto& {
    options.setInput(in, inputs);
    options.setOutput(output, outputs);
    return prepared(options);
  };
  const size_t all = context_->size * count;
  switch (call_.collective) {
    case Kind::Allreduce:
      return allreduce(over(gloo::AllreduceOptions(context_), count, out, count));
    case Kind::Reduce:
      return reduce(over(gloo::ReduceOptions(context_), count, root ? out : in, count));
    case Kind::Allgather: return allgather(over(gloo::AllgatherOptions(context_), count, out, all));
    case Kind::Allgatherv:
      return allgatherv(over(gloo::AllgathervOptions(context_), inputCount(), out, counts_));
    case Kind::Gather: return gather(over(gloo::GatherOptions(context_), count, out, all));
    case Kind::Gatherv:
      return gatherv(over(gloo::GathervOptions(context_), inputCount(), out, counts_));
    case Kind::Alltoall: return alltoall(over(gloo::AlltoallOptions(context_), all, out, all));
    case Kind::Alltoallv: {
      const std::vector<int64_t> sent(counts_.begin(), counts_.end());
      const std::vector<int64_t> received(receiveCounts_.begin(), receiveCounts_.end());
      return alltoallv(over(gloo::AlltoallvOptions(context_), sent, out, received));
    }
    case Kind::Broadcast: {
      gloo::BroadcastOptions options(context_);
      if (root) {
        options.setInput(in, count);
      }
      options.setOutput(out, count);
      return broadcast(prepared(options));
    }
    case Kind::Scatter: {
      std::vector<T*> blocks(context_->size);
      for (size_t rank = 0; rank < blocks.size(); rank++) {
        blocks[rank] = in + rank * count;
      }
      gloo::ScatterOptions options(context_);
      options.setInputs(blocks, count);
      options.setOutput(out, count);
      return scatter(prepared(options));
    }
    default: return barrier(prepared(gloo::BarrierOptions(context_)));
  }
}

void Exercise::reclaim() {
  std::ranges::fill(output_, kUnwritten);
  std::ranges::fill(expected_, kUnwritten);
  std::ranges::fill(input_, kUnwritten);  // No other rank may take this for the call's input.
}

void Exercise::scribbleFromChild() const {
  if (const pid_t child = ::fork(); child != 0) {
    ::waitpid(child, nullptr, 0);
    return;
  }
  std::signal(SIGSEGV, [](int) { ::_exit(0); });
  std::ranges::fill(output_, 0);
  ::_exit(0);
}

std::string Exercise::describe() const {
  return gloo::MakeString(toString(call_.collective), " of ", call_.count, " ",
                          toString(call_.type), " (seed ", seed_, ")");
}

}  // namespace regloo::test
