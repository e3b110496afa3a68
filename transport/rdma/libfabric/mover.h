#pragma once

#include <list>

#include "transport/rdma/libfabric/local_endpoints.h"

namespace regloo::libfabric {

/// One NIC's one-sided moves: writes between GPUs, or reads of the library's host memory. They have
/// an endpoint of their own, so that the one for packets survives whatever happens here. Nothing
/// can stop a move, which is why it serves only memory that is never freed, and aliases.
class Mover {
 public:
  /// Takes a NIC from `forGpus` or `forReads`. Throws an IoException if that cannot be opened.
  explicit Mover(Nic nic);

  void enrol(const rdma::GpuMemory::Extent& extent);
  bool holds(const char* data, size_t size) const { return find(data, size) != nullptr; }

  // These give null for memory that is not served. A GPU takes only whole pieces, so what is too
  // long for one move is not served either.
  std::unique_ptr<rdma::Region> admit(char* data, size_t size);
  std::unique_ptr<rdma::Region> lend(rdma::Pinnable& memory, char* data, size_t size);
  std::unique_ptr<rdma::Move> move(const rdma::Move::Order& order);

  /// Tells whether anything has completed.
  bool poll();
  /// Whether a move is awaited, in or out. A provider may move nothing unless it is polled.
  bool busy() const { return users_ > 0; }
  void tend();

 private:
  class Job;
  class Target;
  using Window = std::shared_ptr<const Endpoint::Window>;
  struct Request {
    fi_context2 context;  // The provider's, while it is under way.
    Job* job;             // Null once abandoned.
    Window window;
    bool writes;
  };

  Window find(const char* data, size_t size) const;
  Window windowOf(rdma::Pinnable& memory);
  std::unique_ptr<rdma::Region> target(const Window& window, const char* data, size_t size);
  void post(Job& job);
  void finish(const void* context, const Status* failure);

  // These outlive the endpoint.
  std::list<Request> requests_;
  std::list<Request> failed_;  // EFA may report one again, so no other may get its address.
  LocalEndpoints localEndpoints_;
  Endpoint& endpoint_;
  std::vector<Window> enrolled_;
  size_t users_ = 0;
  std::string failure_;
};

}  // namespace regloo::libfabric
