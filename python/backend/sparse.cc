// The sum of sparse tensors: every rank gathers all entries, and adds those with equal indices.

#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/where.h>
#include <c10/util/hash.h>

#include <bit>
#include <numeric>

#include "python/backend/collectives.h"
#include "python/backend/errors.h"

namespace regloo::pytorch::collectives {
namespace {

using c10d::ReduceOp;

// A sum replaces its tensor's indices and values, while a later call may be looking them up.
std::mutex entriesMutex;

/// What ranks tell each other first.
struct Outline {
  int64_t entries;
  uint64_t form;  ///< A hash of all that must be the same on every rank.
};

uint64_t formOf(const at::Tensor& tensor, ReduceOp::RedOpType op) {
  return c10::get_hash(tensor.sizes().vec(), tensor.sparse_dim(), tensor.scalar_type(), op);
}

/// Concatenates the ranks' rows.
at::Tensor gatherRows(Job& job, const at::Tensor& own, const std::vector<int64_t>& rows) {
  std::vector<int64_t> shape = own.sizes().vec();
  shape[0] = std::accumulate(rows.begin(), rows.end(), int64_t{0});
  at::Tensor all = own.new_empty(shape);
  allgather(job, Blocks::ofRows(job, all, rows), own);
  return all;
}

/// The entries of all ranks.
struct Entries {
  /// A tensor with these indices and other values, in which those with equal indices are added.
  at::Tensor sum(const at::Tensor& terms) const {
    return at::_sparse_coo_tensor_unsafe(indices, terms, shape, terms.options().layout(at::kSparse))
        .coalesce();
  }

  at::Tensor indices;
  at::Tensor values;
  at::IntArrayRef shape;
};

// Quotients and remainders are added apart, so that nothing overflows.
at::Tensor averageIntegers(const Entries& entries, int64_t ranks) {
  const at::Tensor values = entries.values.to(at::kLong);
  const at::Tensor rest = entries.sum(values.fmod(ranks))._values();
  at::Tensor average = entries.sum(values.div(ranks, "trunc"));
  const at::Tensor whole = average._values().add_(rest.div(ranks, "trunc"));
  // A fraction of the other sign takes the average toward zero.
  const at::Tensor sign = whole.sign();
  whole.sub_(sign.mul(sign.mul(rest.fmod(ranks)).lt(0)));
  return average;
}

at::Tensor averageFloats(const Entries& entries, int64_t ranks) {
  const at::Tensor values =
      entries.values.to(entries.values.is_complex() ? at::kComplexDouble : at::kDouble);
  at::Tensor average = entries.sum(values);
  const at::Tensor means = average._values().div_(ranks);
  if (values.scalar_type() == entries.values.scalar_type()) {
    // There is no wider type. Scaling by a power of two is exact, except for the smallest numbers.
    const auto scale = static_cast<double>(std::bit_ceil(static_cast<uint64_t>(ranks)));
    const at::Tensor scaled = entries.sum(values.div(scale))._values().div_(ranks).mul_(scale);
    means.copy_(at::where(means.isfinite(), means, scaled));
  }
  return average;
}

/// The result may have a wider dtype than the entries.
at::Tensor combine(const Entries& entries, ReduceOp::RedOpType op, int64_t ranks) {
  const at::ScalarType dtype = entries.values.scalar_type();
  if (op != ReduceOp::AVG) {
    return entries.sum(c10::isReducedFloatingType(dtype) ? entries.values.to(at::kFloat)
                                                         : entries.values);
  }
  return c10::isIntegralType(dtype, /*includeBool=*/false) ? averageIntegers(entries, ranks)
                                                           : averageFloats(entries, ranks);
}

void startSparse(Job& job, const at::Tensor& tensor, ReduceOp::RedOpType op,
                 const at::Tensor& factor) {
  const at::Tensor own = tensor.coalesce();
  const at::Tensor ownValues = factor.defined() ? own._values().mul(factor) : own._values();

  // The step owns the outlines. It is dropped only once the call has ended.
  const auto outlines = std::make_shared<std::vector<Outline>>(job.context().size);
  Outline& ours = (*outlines)[job.context().rank] = {own._nnz(), formOf(own, op)};
  job.then([=, &job, form = ours.form] {
    std::vector<int64_t> rows;
    for (const Outline& outline : *outlines) {
      require(outline.form == form, "its sparse tensor has the shape ", own.sizes(), " and dtype ",
              own.scalar_type(), ", but rank ", rows.size(), " has another shape, dtype or op");
      rows.push_back(outline.entries);
    }
    const at::Tensor indices = gatherRows(job, own._indices().t(), rows);
    const at::Tensor values = gatherRows(job, ownValues, rows);
    job.then([=, ranks = std::ssize(rows)] {
      const at::Tensor result = combine({indices.t(), values, own.sizes()}, op, ranks);
      const std::lock_guard guard(entriesMutex);
      tensor.copy_(result);
    });
  });

  gloo::Call call;
  call.collective = gloo::CollectiveKind::Allgather;
  call.elementSize = sizeof(Outline);
  call.count = 1;
  call.input = &ours;
  call.output = outlines->data();
  job.add(call);
}

}  // namespace

void allreduceSparse(Job& job, const at::Tensor& tensor, const ReduceOp& op) {
  require(op.op_ == ReduceOp::SUM || op.op_ == ReduceOp::AVG || op.op_ == ReduceOp::PREMUL_SUM,
          "sparse tensors take only SUM, AVG and PREMUL_SUM");
  requireOperator(op, tensor.scalar_type());
  std::unique_lock lock(entriesMutex);
  const Tensors entries{tensor._indices(), tensor._values()};
  lock.unlock();
  // The tensor itself stands for the entries that it will have after an earlier sum.
  job.uses({Region(tensor.unsafeGetTensorImpl(), 1), Access::Write});
  for (const at::Tensor& part : entries) {
    job.uses(part, Access::Read);
  }
  // The step keeps `entries`, so that their addresses are not reused while they are declared.
  job.onStart([&job, tensor, entries, kind = op.op_, factor = factorOf(job, op)] {
    startSparse(job, tensor, kind, factor);
  });
}

}  // namespace regloo::pytorch::collectives
