#pragma once

#include <torch/csrc/distributed/c10d/Work.hpp>

#include "python/backend/job.h"

namespace regloo::pytorch {

/// Torch's handle on a job. Dropping it does not cancel the job.
class Work final : public c10d::Work {
 public:
  Work(std::shared_ptr<Job> job, c10d::OpType type, const char* profilingTitle,
       const Tensors& inputs, uint64_t sequenceNumber);
  ~Work() override;

  Job& job() const { return *job_; }
  bool isProfiled() const { return profiled_; }

  /// If it is interrupted, or its own timeout passes, the job goes on and can be waited for again.
  bool wait(std::chrono::milliseconds timeout) override;
  bool isCompleted() override;
  bool isSuccess() const override { return !exception(); }
  std::exception_ptr exception() const override;
  int sourceRank() const override;
  Tensors result() override;
  void synchronize() override;
  void abort() override;
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
  uint64_t getSequencenumber() const override { return sequenceNumber_; }

 private:
  void requireSuccess() const;

  const std::shared_ptr<Job> job_;
  const uint64_t sequenceNumber_;
  const bool profiled_ = recordFunctionEndCallback_ != nullptr;
};

}  // namespace regloo::pytorch
