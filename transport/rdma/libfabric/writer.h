#pragma once

#include <list>

#include "transport/rdma/libfabric/endpoint.h"
#include "transport/rdma/rail.h"

namespace regloo::libfabric {

/// One NIC's writes between the memory of GPUs. They have an endpoint of their own, so that the
/// one for packets is the same with and without GPUs, and survives whatever happens here.
/// Nothing can stop a write, which is why it serves only memory that is never freed.
class Writer {
 public:
  /// Throws an IoException if the NIC cannot reach GPUs without calling CUDA.
  explicit Writer(const Nic& nic);

  void enrol(const rdma::GpuMemory::Extent& extent);
  // Both give null for memory that has not been enrolled. A GPU takes only whole pieces, so what
  // is too long for one write is not admitted either.
  std::unique_ptr<rdma::Region> admit(char* data, size_t size);
  std::unique_ptr<rdma::Move> move(const rdma::Move::Order& order);

  /// Tells whether anything has completed.
  bool poll();
  /// Whether a write is awaited, in or out. A provider may move nothing unless it is polled.
  bool busy() const { return users_ > 0; }

 private:
  class Job;
  class Target;
  struct Write {
    fi_context2 context;  // The provider's, while it is under way.
    Job* job;             // Null once abandoned.
  };

  const Endpoint::Window* find(const char* data, size_t size) const;
  void post(Job& job);
  void finish(const void* context, const std::string& failure);

  std::list<Write> writes_;  // They outlive the endpoint.
  Endpoint endpoint_;
  std::vector<Endpoint::Window> windows_;
  size_t users_ = 0;
  std::string failure_;
};

}  // namespace regloo::libfabric
