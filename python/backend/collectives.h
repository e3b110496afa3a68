#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "python/backend/job.h"

/// Each of these checks its arguments, and adds one collective to a job. The library checks them
/// too, but only when the job starts, which may be after its caller has gone on.
namespace regloo::pytorch::collectives {

void broadcast(Job& job, const at::Tensor& tensor, int root);

/// Small tensors of one dtype share a call.
void allreduce(Job& job, at::TensorList tensors, const c10d::ReduceOp& op);
/// Sums float32, and adds to `residual` what the compression leaves out.
void allreduceCompressed(Job& job, const at::Tensor& tensor, const at::Tensor& residual,
                         gloo::Compression compression);
void allreduceSparse(Job& job, const at::Tensor& tensor, const c10d::ReduceOp& op);
void reduce(Job& job, const at::Tensor& tensor, const c10d::ReduceOp& op, int root);

/// One buffer, divided among the ranks.
struct Blocks {
  /// Equal parts of one tensor.
  static Blocks even(const Job& job, const at::Tensor& whole);
  /// So many rows of one tensor for each rank, or equal parts if `rows` is empty.
  static Blocks ofRows(const Job& job, const at::Tensor& whole, const std::vector<int64_t>& rows);
  /// A tensor for each rank.
  static Blocks listed(const Job& job, const Tensors& tensors);
  /// A list of tensors for each rank.
  static Blocks listed(const Job& job, const std::vector<Tensors>& lists);

  bool areEqual() const;

  Tensors tensors;
  std::vector<size_t> numels;
};

void allgather(Job& job, const Blocks& output, at::TensorList inputs);
void reduceScatter(Job& job, const at::Tensor& output, const Blocks& input,
                   const c10d::ReduceOp& op);
/// Only the root has blocks.
void gather(Job& job, const Blocks& output, const at::Tensor& input, int root);
void scatter(Job& job, const at::Tensor& output, const Blocks& input, int root);
/// `uneven` must be the same on all ranks, which cannot tell it from their own blocks.
void alltoall(Job& job, const Blocks& output, const Blocks& input, bool uneven);
void barrier(Job& job);

void requireOperator(const c10d::ReduceOp& op, at::ScalarType dtype);
/// The factor of PREMUL_SUM, which the job then reads, as a tensor with no dimensions. It is
/// undefined for other operators.
at::Tensor factorOf(Job& job, const c10d::ReduceOp& op);

}  // namespace regloo::pytorch::collectives
