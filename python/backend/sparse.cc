// The sum of sparse tensors: every rank gathers all entries, and adds those with equal indices.

#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <c10/util/hash.h>

#include <numeric>

#include "python/backend/collectives.h"
#include "python/backend/errors.h"

namespace regloo::pytorch::collectives {
namespace {

/// What ranks tell each other first.
struct Outline {
  int64_t entries;
  uint64_t form;  ///< A hash of all that must be the same on every rank.
};

uint64_t formOf(const at::Tensor& tensor, const c10d::ReduceOp& op) {
  return c10::get_hash(tensor.sizes().vec(), tensor.sparse_dim(), tensor.scalar_type(), op.op_);
}

/// Concatenates the ranks' rows.
at::Tensor gatherRows(Job& job, const at::Tensor& own, const std::vector<int64_t>& rows,
                      uint32_t tag) {
  std::vector<int64_t> shape = own.sizes().vec();
  shape[0] = std::accumulate(rows.begin(), rows.end(), int64_t{0});
  at::Tensor all = own.new_empty(shape);
  allgather(job, Blocks::ofRows(job, all, rows), own, tag);
  return all;
}

}  // namespace

void allreduceSparse(Job& job, const at::Tensor& tensor, const c10d::ReduceOp& op, uint32_t tag) {
  using c10d::ReduceOp;
  require(op.op_ == ReduceOp::SUM || op.op_ == ReduceOp::AVG || op.op_ == ReduceOp::PREMUL_SUM,
          "sparse tensors take only SUM, AVG and PREMUL_SUM");
  const bool integral = c10::isIntegralType(tensor.scalar_type(), /*includeBool=*/true);
  require(op.op_ != ReduceOp::PREMUL_SUM || !integral,
          "PREMUL_SUM takes floating-point tensors, but got ", tensor.scalar_type());
  const at::Tensor own = tensor.coalesce();
  const at::Tensor ownValues =
      op.op_ == ReduceOp::PREMUL_SUM ? own._values().mul(factorOf(op)) : own._values();
  const int64_t divisor = op.op_ == ReduceOp::AVG ? job.context().size : 1;

  // The step owns the outlines. It is dropped only once the call has ended.
  const auto outlines = std::make_shared<std::vector<Outline>>(job.context().size);
  Outline& ours = (*outlines)[job.context().rank] = {own._nnz(), formOf(own, op)};
  job.then([=, form = ours.form](Job& job) {
    std::vector<int64_t> rows;
    for (const Outline& outline : *outlines) {
      require(outline.form == form, "its sparse tensor has the shape ", own.sizes(), " and dtype ",
              own.scalar_type(), ", but rank ", rows.size(), " has another shape, dtype or op");
      rows.push_back(outline.entries);
    }
    const at::Tensor indices = gatherRows(job, own._indices().t(), rows, tag);
    const at::Tensor values = gatherRows(job, ownValues, rows, tag);
    job.then([=](Job& /*job*/) {
      const at::Tensor sum =
          at::_sparse_coo_tensor_unsafe(indices.t(), values, own.sizes(), own.options()).coalesce();
      if (divisor > 1) {
        sum._values().div_(divisor,
                           integral ? std::optional<std::string_view>("trunc") : std::nullopt);
      }
      tensor.copy_(sum);
    });
  });

  gloo::Call call;
  call.collective = gloo::CollectiveKind::Allgather;
  call.elementSize = sizeof(Outline);
  call.count = 1;
  call.input = &ours;
  call.output = outlines->data();
  call.timeout = job.timeout();
  job.add([&] { return job.context().start(call); });
}

}  // namespace regloo::pytorch::collectives
