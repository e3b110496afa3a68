#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include <list>
#include <map>
#include <optional>
#include <span>
#include <string_view>

#include "os/descriptor.h"
#include "transport/rdma/libfabric/errors.h"
#include "transport/rdma/libfabric/nics.h"
#include "transport/rdma/rail.h"

namespace regloo::libfabric {

/// A reliable-datagram endpoint on one NIC, with its queues and the only memory that it is shown.
/// Errors are IoExceptions, and do not name the NIC.
class Endpoint {
 public:
  /// For packets. It is one of `rails`.
  Endpoint(Nic nic, size_t rails);
  /// For moves, on a NIC from `forGpus` or `forReads`. It has no pool.
  explicit Endpoint(Nic nic);
  ~Endpoint();

  const Nic& nic() const { return nic_; }
  rdma::Pool& pool() { return *pool_; }
  /// See `Pool::extend`.
  std::optional<rdma::Slot> extendPool();
  /// With no more than these under way, the completion queue cannot overflow.
  size_t mostSends() const { return nic_.info->tx_attr->size; }
  size_t mostReceives() const { return nic_.info->rx_attr->size; }

  const std::string& address() const { return address_; }
  bool knows(std::string_view address) const { return known_.contains(address); }
  /// Throws if it cannot be an address of this provider.
  fi_addr_t lookUp(std::string_view address);

  /// Memory that moves can use. It stays registered until `closeUnusedWindows` finds it let go.
  struct Window {
    rdma::GpuMemory::Extent extent;
    void* descriptor;
    uint64_t remoteAddress;
    uint64_t key;
    rdma::PinnedShare share{};
  };
  /// For writes on a GPU, and for reads on the host.
  std::shared_ptr<Window> enrol(const rdma::GpuMemory::Extent& extent);
  void closeUnusedWindows();

  // These return false if they must be tried again later.
  bool send(rdma::Slot slot, size_t size, fi_addr_t peer, fi_context2& context);
  bool receive(rdma::Slot slot, fi_context2& context);
  /// A write completes once the data is in the peer's memory.
  bool move(const fi_msg_rma& message, bool writes);

  struct Failure {
    void* context;
    Status status;
  };
  /// Makes progress. Returns how many it has filled in, or nothing if a failure is next.
  std::optional<size_t> readCompletions(std::span<fi_cq_msg_entry> entries);
  std::optional<Failure> readFailure();
  /// Throws for an error that belongs to no operation.
  void readEvents();

  /// Negative if the provider has nothing to sleep on.
  int descriptor() const { return descriptor_; }
  /// The result of fi_trywait.
  int tryWait();

 private:
  struct Close {
    template <typename Object>
    void operator()(Object* object) const {
      // In a forked child it would shut the parent's connections.
      if (generation == forkGeneration()) {
        fi_close(&object->fid);
      }
    }
    uint32_t generation;
  };
  template <typename Object>
  using Handle = std::unique_ptr<Object, Close>;

  /// `call` gets a pointer to fill in. Returns its result.
  template <typename Object, typename Call>
  static int open(Handle<Object>& handle, Call call);
  void start();
  void openQueues();
  void openEndpoint(Handle<fid_ep>& handle);
  int pin(char* data, size_t size);
  void* descriptorOf(rdma::Slot slot) const;
  int enable(fid_mr* registration);
  void readAddress();
  bool isPlausible(std::string_view address) const;

  // Closing the endpoint is what takes back its buffers, so it goes first.
  Nic nic_;
  bool forMoves_ = false;
  bool forGpus_ = false;
  Handle<fid_fabric> fabric_;
  Handle<fid_eq> events_;
  Handle<fid_domain> domain_;
  Handle<fid_av> peers_;
  Handle<fid_cq> completions_;
  std::optional<rdma::Pool> pool_;
  std::vector<Handle<fid_mr>> registrations_;  // The pool's, if the provider needs any.
  std::list<std::pair<Handle<fid_mr>, std::weak_ptr<Window>>> windows_;
  Handle<fid_ep> endpoint_;
  Handle<fid_ep> sender_;  // Null if `endpoint_` sends too.

  int descriptor_ = -1;
  std::string address_;
  std::map<std::string, fi_addr_t, std::less<>> known_;
};

}  // namespace regloo::libfabric
