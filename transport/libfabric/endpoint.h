#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <optional>
#include <span>
#include <string_view>

#include "common/descriptor.h"
#include "transport/fabric/pool.h"
#include "transport/libfabric/cards.h"
#include "transport/libfabric/errors.h"

namespace regloo::libfabric {

/// A reliable-datagram endpoint on one card, with its queues and the only memory that it is shown.
/// Errors are IoExceptions, and do not name the card.
class Endpoint {
 public:
  /// It is one of `rails`.
  Endpoint(Card card, size_t rails);
  ~Endpoint();

  const Card& card() const { return card_; }
  fabric::Pool& pool() { return *pool_; }
  /// With no more than these under way, the completion queue cannot overflow.
  size_t mostSends() const { return card_.info->tx_attr->size; }
  size_t mostReceives() const { return card_.info->rx_attr->size; }

  const std::string& address() const { return address_; }
  /// Throws if it cannot be an address of this provider.
  fi_addr_t insert(std::string_view address);

  // These return false if they must be tried again later.
  bool send(fabric::Slot slot, size_t size, fi_addr_t peer, fi_context2& context);
  bool receive(fabric::Slot slot, fi_context2& context);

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
  void openQueues();
  void openEndpoint(Handle<fid_ep>& handle);
  int pin(char* data, size_t size);
  void readAddress();
  bool isPlausible(std::string_view address) const;

  // Closing the endpoint is what takes back its buffers, so it goes first.
  Card card_;
  Handle<fid_fabric> fabric_;
  Handle<fid_eq> events_;
  Handle<fid_domain> domain_;
  Handle<fid_av> peers_;
  Handle<fid_cq> completions_;
  std::optional<fabric::Pool> pool_;
  Handle<fid_mr> registration_;
  Handle<fid_ep> endpoint_;
  Handle<fid_ep> sender_;  // Null if `endpoint_` sends too.

  void* memoryDescriptor_ = nullptr;
  int descriptor_ = -1;
  std::string address_;
};

}  // namespace regloo::libfabric
