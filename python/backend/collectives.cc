#include "python/backend/collectives.h"

#include <ATen/ops/scalar_tensor.h>

#include <numeric>

#include "python/backend/errors.h"

namespace regloo::pytorch::collectives {
namespace {

using Kind = gloo::CollectiveKind;
using c10d::ReduceOp;

// Up to this average size, copying tensors together is quicker than a call for each.
constexpr size_t kMostBytesToPack = 32 << 10;

gloo::Op operatorOf(const ReduceOp& op, at::ScalarType dtype) {
  const bool premultiplied = op.op_ == ReduceOp::PREMUL_SUM;
  const bool complex = c10::isComplexType(dtype);
  require(!complex || premultiplied || op.op_ == ReduceOp::SUM || op.op_ == ReduceOp::AVG,
          "complex tensors take only SUM, AVG and PREMUL_SUM");
  require(!premultiplied || complex || c10::isFloatingType(dtype),
          "PREMUL_SUM takes floating-point tensors, but got ", dtype);
  switch (op.op_) {
    case ReduceOp::SUM:
    case ReduceOp::PREMUL_SUM: return gloo::Op::Sum;
    case ReduceOp::AVG: return gloo::Op::Avg;
    case ReduceOp::PRODUCT: return gloo::Op::Product;
    case ReduceOp::MIN: return gloo::Op::Min;
    case ReduceOp::MAX: return gloo::Op::Max;
    case ReduceOp::BAND: return gloo::Op::BitAnd;
    case ReduceOp::BOR: return gloo::Op::BitOr;
    case ReduceOp::BXOR: return gloo::Op::BitXor;
    default: throw BadArgument("its ReduceOp is none that regloo knows");
  }
}

/// A call of the library, from tensors.
class Transfer {
 public:
  Transfer(Job& job, Kind kind, at::ScalarType dtype, const ReduceOp* op = nullptr)
      : job_(job), element_(dtype, op != nullptr), op_(op) {
    call.collective = kind;
    call.type = element_.type;
    call.elementSize = element_.size;
    call.op = op != nullptr ? operatorOf(*op, dtype) : gloo::Op::Sum;
    call.timeout = job.timeout();
    call.stream = job.stream();
  }

  void sizeBy(at::TensorList tensors) { call.count = element_.count(tensors); }

  std::vector<size_t> countsOf(const Blocks& blocks) const {
    std::vector<size_t> counts = blocks.numels;
    for (size_t& count : counts) {
      count *= element_.lanes;
    }
    return counts;
  }

  /// Where this rank's block starts, in bytes. Checks that `own` is as large as that block.
  ptrdiff_t place(at::TensorList own, const Blocks& blocks) const {
    const int rank = job_.context().rank;
    const size_t numel = element_.count(own) / element_.lanes;
    require(numel == blocks.numels[rank], "this rank's tensor has ", numel,
            " elements, but its part of the whole has ", blocks.numels[rank]);
    const size_t before =
        std::accumulate(blocks.numels.begin(), blocks.numels.begin() + rank, size_t{0});
    return static_cast<ptrdiff_t>(before * element_.lanes * element_.size);
  }

  /// `inPlace` is how far the input may lie behind the output without being copied first.
  void start(at::TensorList inputs, at::TensorList outputs, std::optional<ptrdiff_t> inPlace = 0) {
    Flat input = flatten(inputs, Flat::Contents::Needed);
    const Flat& output = job_.holdOutput(flatten(outputs, Flat::Contents::Overwritten));
    call.output = output.writable();
    const auto distance = static_cast<ptrdiff_t>(reinterpret_cast<uintptr_t>(input.readable()) -
                                                 reinterpret_cast<uintptr_t>(call.output));
    const bool overlap = distance < static_cast<ptrdiff_t>(output.bytes()) &&
                         -distance < static_cast<ptrdiff_t>(input.bytes());
    if (overlap && distance != inPlace) {
      input.detach();
    }
    if (isPremultiplied()) {
      input.multiply(factorOf(*op_));
    }
    call.input = job_.hold(std::move(input)).readable();
    post();
  }

  void startInPlace(at::TensorList tensors) {
    if (isPremultiplied()) {
      return start(tensors, tensors);
    }
    call.input = call.output = job_.holdOutput(flatten(tensors, Flat::Contents::Needed)).writable();
    post();
  }

  /// The root of a broadcast names its input as its output too, but nothing is written.
  void startFromRoot(const at::Tensor& tensor) {
    call.input = job_.hold(flatten(tensor, Flat::Contents::Needed)).readable();
    call.output = const_cast<void*>(call.input);
    post();
  }

  gloo::Call call;

 private:
  Flat flatten(at::TensorList tensors, Flat::Contents contents) const {
    return {tensors, element_, job_.device(), contents};
  }

  bool isPremultiplied() const { return op_ != nullptr && op_->op_ == ReduceOp::PREMUL_SUM; }

  void post() {
    job_.add([&] { return job_.context().start(call); });
  }

  Job& job_;
  const Element element_;
  const ReduceOp* const op_;
};

size_t sizeOf(const Job& job) {
  return job.context().size;
}

bool isRoot(const Job& job, int root) {
  return job.context().rank == root;
}

void requireOneForEachRank(const Job& job, size_t given, const char* what) {
  require(given == sizeOf(job), "it got ", given, " ", what, ", but needs one for each of ",
          sizeOf(job), " ranks");
}

bool areWorthPacking(at::TensorList tensors) {
  size_t bytes = 0;
  for (const at::Tensor& tensor : tensors) {
    if (tensor.scalar_type() != tensors.front().scalar_type()) {
      return false;
    }
    bytes += tensor.numel() * tensor.element_size();
  }
  return bytes <= tensors.size() * kMostBytesToPack;
}

}  // namespace

at::Tensor factorOf(const ReduceOp& op) {
  const auto* const factor = dynamic_cast<c10d::NCCLPreMulSumSupplement*>(op.supplement_.get());
  require(factor != nullptr, "PREMUL_SUM has no factor");
  return factor->tensor_factor.defined() ? factor->tensor_factor.reshape({})
                                         : at::scalar_tensor(factor->double_factor, at::kDouble);
}

Blocks Blocks::even(const Job& job, const at::Tensor& whole) {
  require(whole.numel() % sizeOf(job) == 0, "a tensor of ", whole.numel(),
          " elements cannot be divided equally among ", sizeOf(job), " ranks");
  return {{whole}, std::vector<size_t>(sizeOf(job), whole.numel() / sizeOf(job))};
}

Blocks Blocks::ofRows(const Job& job, const at::Tensor& whole, const std::vector<int64_t>& rows) {
  const int64_t height = whole.dim() == 0 ? 1 : whole.size(0);
  if (rows.empty()) {
    require(height % sizeOf(job) == 0, "a tensor of ", height,
            " rows cannot be divided equally among ", sizeOf(job), " ranks. Give split sizes");
    return even(job, whole);
  }
  requireOneForEachRank(job, rows.size(), "split sizes");
  const int64_t width = height == 0 ? 0 : whole.numel() / height;
  Blocks blocks{{whole}, {}};
  int64_t total = 0;
  for (const int64_t count : rows) {
    require(count >= 0 && count <= height, "a split size is ", count, ", but must be from 0 to ",
            height);
    blocks.numels.push_back(count * width);
    total += count;
  }
  require(total == height, "the split sizes add up to ", total, ", but the tensor has ", height,
          " rows");
  return blocks;
}

Blocks Blocks::listed(const Job& job, const Tensors& tensors) {
  requireOneForEachRank(job, tensors.size(), "tensors");
  Blocks blocks{tensors, {}};
  for (const at::Tensor& tensor : tensors) {
    blocks.numels.push_back(tensor.numel());
  }
  return blocks;
}

Blocks Blocks::listed(const Job& job, const std::vector<Tensors>& lists) {
  requireOneForEachRank(job, lists.size(), "lists");
  Blocks blocks;
  for (const Tensors& list : lists) {
    blocks.numels.push_back(0);
    for (const at::Tensor& tensor : list) {
      blocks.tensors.push_back(tensor);
      blocks.numels.back() += tensor.numel();
    }
  }
  return blocks;
}

bool Blocks::areEqual() const {
  return std::adjacent_find(numels.begin(), numels.end(), std::not_equal_to()) == numels.end();
}

void broadcast(Job& job, const at::Tensor& tensor, int root) {
  Transfer transfer(job, Kind::Broadcast, tensor.scalar_type());
  transfer.call.root = root;
  transfer.sizeBy(tensor);
  if (isRoot(job, root)) {
    transfer.startFromRoot(tensor);
  } else {
    transfer.start({}, tensor);
  }
}

void allreduce(Job& job, at::TensorList tensors, const ReduceOp& op) {
  const size_t perCall = areWorthPacking(tensors) ? tensors.size() : 1;
  for (size_t first = 0; first < tensors.size(); first += perCall) {
    Transfer transfer(job, Kind::Allreduce, tensors[first].scalar_type(), &op);
    transfer.sizeBy(tensors.slice(first, perCall));
    transfer.startInPlace(tensors.slice(first, perCall));
  }
}

void reduce(Job& job, const at::Tensor& tensor, const ReduceOp& op, int root) {
  Transfer transfer(job, Kind::Reduce, tensor.scalar_type(), &op);
  transfer.call.root = root;
  transfer.sizeBy(tensor);
  if (isRoot(job, root)) {
    transfer.startInPlace(tensor);
  } else {
    transfer.start(tensor, {});
  }
}

void allgather(Job& job, const Blocks& output, at::TensorList inputs, uint32_t tag) {
  const bool equal = output.areEqual();
  Transfer transfer(job, equal ? Kind::Allgather : Kind::Allgatherv, inputs[0].scalar_type());
  const std::vector<size_t> counts = transfer.countsOf(output);
  transfer.call.tag = tag;
  transfer.call.count = equal ? counts[0] : 0;
  transfer.call.counts = counts.data();
  transfer.start(inputs, output.tensors, transfer.place(inputs, output));
}

void reduceScatter(Job& job, const at::Tensor& output, const Blocks& input, const ReduceOp& op) {
  const bool equal = input.areEqual();
  Transfer transfer(job, equal ? Kind::ReduceScatter : Kind::ReduceScatterv, output.scalar_type(),
                    &op);
  const std::vector<size_t> counts = transfer.countsOf(input);
  transfer.call.count = equal ? counts[0] : 0;
  transfer.call.counts = counts.data();
  transfer.start(input.tensors, output, -transfer.place(output, input));
}

void gather(Job& job, const Blocks& output, const at::Tensor& input, int root) {
  require(output.areEqual(), "the tensors to gather into must be of one size");
  Transfer transfer(job, Kind::Gather, input.scalar_type());
  transfer.call.root = root;
  transfer.sizeBy(input);
  transfer.start(input, output.tensors, isRoot(job, root) ? transfer.place(input, output) : 0);
}

void scatter(Job& job, const at::Tensor& output, const Blocks& input, int root) {
  require(input.areEqual(), "the tensors to scatter must be of one size");
  Transfer transfer(job, Kind::Scatter, output.scalar_type());
  transfer.call.root = root;
  transfer.sizeBy(output);
  transfer.start(input.tensors, output, isRoot(job, root) ? -transfer.place(output, input) : 0);
}

void alltoall(Job& job, const Blocks& output, const Blocks& input, bool uneven) {
  const int rank = job.context().rank;
  require(input.numels[rank] == output.numels[rank], "it sends itself ", input.numels[rank],
          " elements, but expects ", output.numels[rank]);
  Transfer transfer(job, uneven ? Kind::Alltoallv : Kind::Alltoall, input.tensors[0].scalar_type());
  const std::vector<size_t> sent = transfer.countsOf(input);
  const std::vector<size_t> received = transfer.countsOf(output);
  if (uneven) {
    transfer.call.counts = sent.data();
    transfer.call.receiveCounts = received.data();
  } else {
    transfer.call.count = sent[0];
  }
  transfer.start(input.tensors, output.tensors, std::nullopt);
}

void barrier(Job& job) {
  gloo::Call call;
  call.timeout = job.timeout();
  job.add([&] { return job.context().start(call); });
}

}  // namespace regloo::pytorch::collectives
