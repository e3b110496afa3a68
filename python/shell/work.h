#pragma once

#include <torch/csrc/jit/python/pybind_utils.h>
#include <torch/version.h>

#include <torch/csrc/distributed/c10d/Work.hpp>

#include "python/shell/script.h"

#define REGLOO_TORCH_RELEASE (TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR)

namespace regloo::shell {

using Tensors = std::vector<at::Tensor>;
using FuturePointer = c10::intrusive_ptr<c10::ivalue::Future>;

inline const FuturePointer& inside(const py::object& future) {
  return future.cast<torch::jit::PythonFutureWrapper&>().fut;
}

inline std::exception_ptr toTorchError(const py::object& error) {
  const c10::SourceLocation here{__func__, __FILE__, __LINE__};
  const std::string text = py::str(error);
  if (py::isinstance(error, py::module_::import("torch.distributed").attr("DistBackendError"))) {
    return std::make_exception_ptr(c10::DistBackendError(here, text));
  }
  return py::isinstance(error, PyExc_ValueError)
             ? std::make_exception_ptr(c10::ValueError(here, text))
             : std::make_exception_ptr(std::runtime_error(text));
}

/// What both kinds of work share.
class NumberedWork : public c10d::Work {
 public:
  NumberedWork(int rank, c10d::OpType type, uint64_t number) : Work(rank, type), number_(number) {}
  uint64_t getSequencenumber() const override { return number_; }
  // Not every release has it.
  virtual bool hasFutureResult() const { return true; }  // NOLINT(modernize-use-override)

 private:
  uint64_t number_;
};

/// A call that had succeeded by the time that it returned. It needs no GIL.
class FinishedWork final : public NumberedWork {
 public:
  FinishedWork(int rank, c10d::OpType type, uint64_t number, Tensors results)
      : NumberedWork(rank, type, number), results_(std::move(results)) {
    completed_ = true;
  }

  Tensors result() override { return results_; }
  void abort() override {}
  FuturePointer getFuture() override { return completedWith(results_, c10::ListType::ofTensors()); }
  FuturePointer getFutureResult() override {
    return completedWith(static_cast<int64_t>(c10d::WorkResult::SUCCESS), c10::IntType::get());
  }

 private:
  static FuturePointer completedWith(c10::IValue value, const c10::TypePtr& type) {
    auto future = c10::make_intrusive<c10::ivalue::Future>(type);
    future->markCompleted(std::move(value));
    return future;
  }

  Tensors results_;
};

/// A regloo._torch.job.Job.
class Work final : public NumberedWork {
 public:
  Work(int rank, c10d::OpType type, uint64_t number, py::object job)
      : NumberedWork(rank, type, number), job_(std::move(job)) {}
  // NOLINTNEXTLINE(bugprone-exception-escape): pybind11 has been set up long before
  ~Work() override {
    if (Script::isRunning()) {
      const py::gil_scoped_acquire gil;
      const py::error_scope unwinding;
      try {
        job_.invoke("abandon");
      } catch (py::error_already_set& error) {
        error.discard_as_unraisable(job_.object());
      }
    }
  }

  const Script& job() const { return job_; }

  bool wait(std::chrono::milliseconds timeout) override {
    job_.call("wait", timeout.count());
    c10d::Work::synchronize();  // Takes it off torch's list of work that nobody has waited for.
    return true;
  }
  void synchronize() override {
    if (job_.call<bool>("synchronize")) {
      c10d::Work::synchronize();
    }
  }
  bool isCompleted() override { return job_.call<bool>("is_completed"); }
  bool isSuccess() const override { return !exception(); }
  std::exception_ptr exception() const override {
    const py::gil_scoped_acquire gil;
    const py::object error = job_.invoke("exception");
    return error.is_none() ? nullptr : toTorchError(error);
  }
  int sourceRank() const override { return job_.call<int>("source_rank"); }
  Tensors result() override { return job_.call<Tensors>("result"); }
  void abort() override { job_.call("abort"); }
  FuturePointer getFuture() override { return futureFrom("future"); }
  FuturePointer getFutureResult() override { return futureFrom("outcome"); }

 private:
  FuturePointer futureFrom(const char* method) const {
    const py::gil_scoped_acquire gil;
    return inside(job_.invoke(method));
  }

  Script job_;
};

}  // namespace regloo::shell
