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

gloo::Op operatorOf(const ReduceOp& op) {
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

/// A call of the library, from tensors. Their memory is touched only when the job starts.
class Transfer {
 public:
  Transfer(Job& job, Kind kind, at::ScalarType dtype, const ReduceOp* op = nullptr)
      : job_(job), element_(dtype, op != nullptr) {
    call.collective = kind;
    call.type = element_.type;
    call.elementSize = element_.size;
    call.stream = job.stream();
    if (op != nullptr) {
      requireOperator(*op, dtype);
      call.op = operatorOf(*op);
      factor_ = factorOf(job, *op);
    }
  }

  void setRoot(int root) {
    const int size = job_.context().size;
    require(root >= 0 && root < size, "root is ", root, ", but must be from 0 to ", size - 1);
    call.root = root;
  }

  void sizeBy(at::TensorList tensors) { call.count = element_.count(tensors); }

  std::vector<size_t> countsOf(const Blocks& blocks) const {
    std::vector<size_t> result = blocks.numels;
    for (size_t& count : result) {
      count *= element_.scalars;
    }
    return result;
  }

  /// Where this rank's block starts, in bytes. Checks that `own` is as large as that block.
  ptrdiff_t place(at::TensorList own, const Blocks& blocks) const {
    const int rank = job_.context().rank;
    const size_t numel = element_.count(own) / element_.scalars;
    require(numel == blocks.numels[rank], "this rank's tensor has ", numel,
            " elements, but its part of the whole has ", blocks.numels[rank]);
    const size_t before =
        std::accumulate(blocks.numels.begin(), blocks.numels.begin() + rank, size_t{0});
    return static_cast<ptrdiff_t>(before * element_.scalars * element_.size);
  }

  /// `inPlace` is how far the input may lie behind the output without being copied first.
  void start(at::TensorList inputs, at::TensorList outputs, std::optional<ptrdiff_t> inPlace = 0) {
    Flat& input = job_.hold(flatten(inputs), Access::Read);
    Flat& output = job_.holdOutput(flatten(outputs));
    post([&input, &output, inPlace, factor = factor_](gloo::Call& call) {
      input.load(Flat::Contents::Needed);
      output.load(Flat::Contents::Overwritten);
      call.output = output.writable();
      const auto distance = static_cast<ptrdiff_t>(reinterpret_cast<uintptr_t>(input.readable()) -
                                                   reinterpret_cast<uintptr_t>(call.output));
      const bool overlap = distance < static_cast<ptrdiff_t>(output.bytes()) &&
                           -distance < static_cast<ptrdiff_t>(input.bytes());
      if (overlap && distance != inPlace) {
        input.detach();
      }
      if (factor.defined()) {
        input.multiply(factor);
      }
      call.input = input.readable();
    });
  }

  void startInPlace(at::TensorList tensors) {
    if (factor_.defined()) {
      return start(tensors, tensors);
    }
    post([&flat = job_.holdOutput(flatten(tensors))](gloo::Call& call) {
      flat.load(Flat::Contents::Needed);
      call.input = call.output = flat.writable();
    });
  }

  /// The root of a broadcast names its input as its output too, but nothing is written.
  void startFromRoot(const at::Tensor& tensor) {
    post([&flat = job_.hold(flatten(tensor), Access::Read)](gloo::Call& call) {
      flat.load(Flat::Contents::Needed);
      call.input = flat.readable();
      call.output = const_cast<void*>(call.input);
    });
  }

  gloo::Call call;
  std::vector<size_t> counts;  ///< For those of `call`.
  std::vector<size_t> receiveCounts;

 private:
  Flat flatten(at::TensorList tensors) const { return {tensors, element_, job_.device()}; }

  template <typename SetBuffers>
  void post(const SetBuffers& setBuffers) {
    job_.onStart([&job = job_, call = call, counts = std::move(counts),
                  receiveCounts = std::move(receiveCounts), setBuffers]() mutable {
      call.counts = counts.empty() ? nullptr : counts.data();
      call.receiveCounts = receiveCounts.empty() ? nullptr : receiveCounts.data();
      setBuffers(call);
      job.add(call);
    });
  }

  Job& job_;
  const Element element_;
  at::Tensor factor_;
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

void requireOperator(const ReduceOp& op, at::ScalarType dtype) {
  const gloo::Op ours = operatorOf(op);
  const bool complex = c10::isComplexType(dtype);
  require(!complex || ours == gloo::Op::Sum || ours == gloo::Op::Avg,
          "complex tensors take only SUM, AVG and PREMUL_SUM");
  require(op.op_ != ReduceOp::PREMUL_SUM || complex || c10::isFloatingType(dtype),
          "PREMUL_SUM takes floating-point tensors, but got ", dtype);
  const bool bitwise =
      ours == gloo::Op::BitAnd || ours == gloo::Op::BitOr || ours == gloo::Op::BitXor;
  const bool fits = bitwise ? c10::isIntegralType(dtype, /*includeBool=*/true)
                            : Element(dtype, /*reduced=*/true).type != gloo::DataType::Opaque &&
                                  (ours != gloo::Op::Avg || dtype != at::kBool);
  require(fits, "the dtype ", dtype, " has no operator ", gloo::toString(ours),
          ". Bitwise operators take integers and bool, and AVG takes numbers");
}

at::Tensor factorOf(Job& job, const ReduceOp& op) {
  if (op.op_ != ReduceOp::PREMUL_SUM) {
    return {};
  }
  const auto* const factor = dynamic_cast<c10d::NCCLPreMulSumSupplement*>(op.supplement_.get());
  require(factor != nullptr, "PREMUL_SUM has no factor");
  if (!factor->tensor_factor.defined()) {
    return at::scalar_tensor(factor->double_factor, at::kDouble);
  }
  job.uses(factor->tensor_factor, Access::Read);
  return factor->tensor_factor.reshape({});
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
  transfer.setRoot(root);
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

void allreduceCompressed(Job& job, const at::Tensor& tensor, const at::Tensor& residual,
                         gloo::Compression compression) {
  for (const at::Tensor& each : {tensor, residual}) {
    require(
        each.scalar_type() == at::kFloat && each.is_contiguous() && each.numel() == tensor.numel(),
        "it takes two contiguous float32 tensors of one size");
  }
  const ReduceOp sum = ReduceOp::SUM;
  Transfer transfer(job, Kind::Allreduce, at::kFloat, &sum);
  transfer.sizeBy(tensor);
  transfer.call.compression = compression;
  transfer.call.residual = residual.mutable_data_ptr<float>();
  job.hold({residual, Element(at::kFloat, /*reduced=*/true), job.device()}, Access::Write);
  transfer.startInPlace(tensor);
}

void reduce(Job& job, const at::Tensor& tensor, const ReduceOp& op, int root) {
  Transfer transfer(job, Kind::Reduce, tensor.scalar_type(), &op);
  transfer.setRoot(root);
  transfer.sizeBy(tensor);
  if (isRoot(job, root)) {
    transfer.startInPlace(tensor);
  } else {
    transfer.start(tensor, {});
  }
}

void allgather(Job& job, const Blocks& output, at::TensorList inputs) {
  const bool equal = output.areEqual();
  Transfer transfer(job, equal ? Kind::Allgather : Kind::Allgatherv, inputs[0].scalar_type());
  transfer.counts = transfer.countsOf(output);
  transfer.call.count = equal ? transfer.counts[0] : 0;
  transfer.start(inputs, output.tensors, transfer.place(inputs, output));
}

void reduceScatter(Job& job, const at::Tensor& output, const Blocks& input, const ReduceOp& op) {
  const bool equal = input.areEqual();
  Transfer transfer(job, equal ? Kind::ReduceScatter : Kind::ReduceScatterv, output.scalar_type(),
                    &op);
  transfer.counts = transfer.countsOf(input);
  transfer.call.count = equal ? transfer.counts[0] : 0;
  transfer.start(input.tensors, output, -transfer.place(output, input));
}

void gather(Job& job, const Blocks& output, const at::Tensor& input, int root) {
  require(output.areEqual(), "the tensors to gather into must be of one size");
  Transfer transfer(job, Kind::Gather, input.scalar_type());
  transfer.setRoot(root);
  transfer.sizeBy(input);
  transfer.start(input, output.tensors, isRoot(job, root) ? transfer.place(input, output) : 0);
}

void scatter(Job& job, const at::Tensor& output, const Blocks& input, int root) {
  require(input.areEqual(), "the tensors to scatter must be of one size");
  Transfer transfer(job, Kind::Scatter, output.scalar_type());
  transfer.setRoot(root);
  transfer.sizeBy(output);
  transfer.start(input.tensors, output, isRoot(job, root) ? -transfer.place(output, input) : 0);
}

void alltoall(Job& job, const Blocks& output, const Blocks& input, bool uneven) {
  const int rank = job.context().rank;
  require(input.numels[rank] == output.numels[rank], "it sends itself ", input.numels[rank],
          " elements, but expects ", output.numels[rank]);
  Transfer transfer(job, uneven ? Kind::Alltoallv : Kind::Alltoall, input.tensors[0].scalar_type());
  if (uneven) {
    transfer.counts = transfer.countsOf(input);
    transfer.receiveCounts = transfer.countsOf(output);
  } else {
    transfer.call.count = transfer.countsOf(input)[0];
  }
  transfer.start(input.tensors, output.tensors, std::nullopt);
}

void barrier(Job& job) {
  job.onStart([&job] {
    if (job.kind() == Job::Kind::Barrier) {
      job.queuedCopies().synchronize();
    }
    job.add(gloo::Call());
  });
}

}  // namespace regloo::pytorch::collectives
