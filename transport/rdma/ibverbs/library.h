#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <string>

namespace regloo::ibverbs {

/// The functions of libibverbs that are not inline. Tests replace some, to inject faults.
struct Verbs {
  decltype(&::ibv_ack_async_event) ackAsyncEvent;
  decltype(&::ibv_ack_cq_events) ackCqEvents;
  decltype(&::ibv_alloc_pd) allocPd;
  decltype(&::ibv_close_device) closeDevice;
  decltype(&::ibv_create_comp_channel) createChannel;
  decltype(&::ibv_create_cq) createCq;
  decltype(&::ibv_create_qp) createQp;
  decltype(&::ibv_create_srq) createSrq;
  decltype(&::ibv_dealloc_pd) deallocPd;
  decltype(&::ibv_dereg_mr) deregMr;
  decltype(&::ibv_destroy_comp_channel) destroyChannel;
  decltype(&::ibv_destroy_cq) destroyCq;
  decltype(&::ibv_destroy_qp) destroyQp;
  decltype(&::ibv_destroy_srq) destroySrq;
  decltype(&::ibv_event_type_str) eventName;
  decltype(&::ibv_free_device_list) freeDeviceList;
  decltype(&::ibv_get_async_event) getAsyncEvent;
  decltype(&::ibv_get_cq_event) getCqEvent;
  decltype(&::ibv_get_device_list) getDeviceList;
  decltype(&::ibv_modify_qp) modifyQp;
  decltype(&::ibv_open_device) openDevice;
  decltype(&::ibv_query_device) queryDevice;
  decltype(&::_ibv_query_gid_table) queryGidTable;
  int (*queryPort)(ibv_context*, uint8_t, ibv_port_attr*);
  decltype(&::ibv_reg_mr) regMr;
  /// Null before rdma-core 34.
  ibv_mr* (*regDmabufMr)(ibv_pd*, uint64_t offset, size_t, uint64_t iova, int fd, int access);
  int (*forkState)();  ///< Null before rdma-core 35.
};

/// Loads the library on first use. Throws InvalidOperationException if it is missing.
Verbs& verbs();

struct Release {
  void operator()(ibv_comp_channel* channel) const { verbs().destroyChannel(channel); }
  void operator()(ibv_context* context) const { verbs().closeDevice(context); }
  void operator()(ibv_cq* queue) const { verbs().destroyCq(queue); }
  void operator()(ibv_device** list) const { verbs().freeDeviceList(list); }
  void operator()(ibv_mr* region) const { verbs().deregMr(region); }
  void operator()(ibv_pd* domain) const { verbs().deallocPd(domain); }
  void operator()(ibv_qp* pair) const { verbs().destroyQp(pair); }
  void operator()(ibv_srq* queue) const { verbs().destroySrq(queue); }
};

template <typename T>
using Owned = std::unique_ptr<T, Release>;

/// Null, with errno set, if there is no such NIC or it cannot be opened.
Owned<ibv_context> openNic(const std::string& name);

}  // namespace regloo::ibverbs
