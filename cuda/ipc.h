#pragma once

#include <map>
#include <string>

#include "cuda/gpu.h"

// Reading the GPU memory of another process on this host.
namespace regloo::cuda {

/// What another process needs to read these bytes, or "" if they cannot be exported.
std::string ticketFor(const Gpu& gpu, const char* data, size_t bytes);

/// This process's mappings of one other process's memory. They are kept for the next call, until
/// a ticket tells that the other has freed something.
class Mappings {
 public:
  /// Maps the bytes of a ticket for as long as the result is held. Null if that is not possible.
  /// `kept` is the caller's share of the lender's mappings, and is filled in on first use.
  static std::shared_ptr<const char> open(std::shared_ptr<Mappings>& kept, const Gpu& gpu,
                                          const std::string& ticket, size_t bytes);

 private:
  std::mutex mutex_;
  uint64_t frees_ = 0;
  /// By the GPU that reads, and the allocation. Null for one that could not be opened.
  std::map<std::pair<int, uint64_t>, std::shared_ptr<const char>> allocations_;
};

}  // namespace regloo::cuda
