#pragma once

#include <ATen/record_function.h>
#include <c10/core/DeviceGuard.h>

#include <map>
#include <torch/csrc/distributed/c10d/Types.hpp>

#include "python/core/short_cut.h"
#include "python/shell/work.h"

namespace regloo::shell {

/// Offers a group's ShortCut the allreduces that need nothing of torch.
class PlainSums {
 public:
  using Outcome = python::ShortCut::Outcome;

  /// It needs the GIL.
  explicit PlainSums(const py::tuple& description)
      : owner_(description[0]),
        shortCut_(py::capsule(description[1]).get_pointer<python::ShortCut>()),
        queued_(description[3].cast<bool>()) {
    for (const auto& [dtype, op, type, code] :
         description[2].cast<std::vector<std::tuple<at::ScalarType, int, int, int>>>()) {
      numbers_[{dtype, op}] = {type, code};
    }
  }

  Outcome offer(const Tensors& tensors, const c10d::AllreduceOptions& options) const {
    if (options.asyncOp || options.timeout.count() >= 0 || tensors.size() != 1 ||
        at::hasCallbacks()) {
      return Outcome::Declined;
    }
    const at::Tensor& tensor = tensors[0];
    const auto numbers = numbers_.find({tensor.scalar_type(), options.reduceOp.op_});
    if (numbers == numbers_.end() || !(tensor.is_cpu() || suitsOnGpu(tensor)) ||
        tensor.layout() != at::kStrided || tensor.is_nested() || tensor.is_neg() ||
        !tensor.is_contiguous()) {
      return Outcome::Declined;
    }
    python::ShortCut::Request request{tensor.mutable_data_ptr(),
                                      static_cast<size_t>(tensor.numel()), numbers->second.first,
                                      numbers->second.second, std::make_shared<at::Tensor>(tensor)};
    if (tensor.is_cuda()) {
      request.onGpu = [device = tensor.device()](const std::function<void()>& function) {
        const c10::DeviceGuard guard(device);
        function();
      };
    }
    return shortCut_->allreduce(std::move(request));
  }

 private:
  // The default stream, whose id is 0, is never being captured.
  bool suitsOnGpu(const at::Tensor& tensor) const {
    return tensor.is_cuda() && !queued_ &&
           c10::impl::VirtualGuardImpl(c10::kCUDA).getStream(tensor.device()).id() == 0;
  }

  Script owner_;
  python::ShortCut* shortCut_;
  bool queued_;
  std::map<std::pair<at::ScalarType, int>, std::pair<int, int>> numbers_;
};

}  // namespace regloo::shell
