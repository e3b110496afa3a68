#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "gloo/context.h"
#include "gloo/options.h"

GLOO_NAMESPACE_BEGIN

class AlltoallvOptions;

/// An all-to-all in which each rank gives the sizes of its own blocks. They are packed.
GLOO_API void alltoallv(AlltoallvOptions& opts);

class GLOO_API AlltoallvOptions : public detail::UnevenOptions {
 public:
  explicit AlltoallvOptions(const std::shared_ptr<Context>& context)
      : UnevenOptions(context, regloo_api::CollectiveKind::Alltoallv) {}

  template <typename T>
  void setInput(T* ptr, const std::vector<int64_t>& elementsPerRank) {
    std::vector<size_t> counts = checked(elementsPerRank);
    UnevenOptions::setInput(ptr, total(counts));
    inputCounts_ = std::move(counts);
  }
  template <typename T>
  void setInput(Unbound buf, const std::vector<int64_t>& elementsPerRank) {
    std::vector<size_t> counts = checked(elementsPerRank);
    UnevenOptions::setInput<T>(std::move(buf));
    inputCounts_ = std::move(counts);
  }

  template <typename T>
  void setOutput(T* ptr, const std::vector<int64_t>& elementsPerRank) {
    UnevenOptions::setOutput(ptr, checked(elementsPerRank));
  }
  template <typename T>
  void setOutput(Unbound buf, const std::vector<int64_t>& elementsPerRank) {
    UnevenOptions::setOutput<T>(std::move(buf), checked(elementsPerRank));
  }

  /// Must be positive.
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): as strict as Gloo's.
  void setTimeout(std::chrono::milliseconds timeout) { setPositiveTimeout(timeout); }

 private:
  friend void alltoallv(AlltoallvOptions& opts);

  /// Throws unless there is one count for each rank, and none is negative.
  std::vector<size_t> checked(const std::vector<int64_t>& counts) const;

  std::vector<size_t> inputCounts_;
};

GLOO_NAMESPACE_END
