#include "transport/rdma/ibverbs/library.h"

#include "os/shared_library.h"

namespace regloo::ibverbs {
namespace {

Verbs load() {
  const SharedLibrary library("libibverbs.so.1",
                              "Install rdma-core (libibverbs1 and ibverbs-providers on Debian)");
  Verbs found{};
  library.find("ibv_ack_async_event", found.ackAsyncEvent);
  library.find("ibv_ack_cq_events", found.ackCqEvents);
  library.find("ibv_alloc_pd", found.allocPd);
  library.find("ibv_close_device", found.closeDevice);
  library.find("ibv_create_comp_channel", found.createChannel);
  library.find("ibv_create_cq", found.createCq);
  library.find("ibv_create_qp", found.createQp);
  library.find("ibv_create_srq", found.createSrq);
  library.find("ibv_dealloc_pd", found.deallocPd);
  library.find("ibv_dereg_mr", found.deregMr);
  library.find("ibv_destroy_comp_channel", found.destroyChannel);
  library.find("ibv_destroy_cq", found.destroyCq);
  library.find("ibv_destroy_qp", found.destroyQp);
  library.find("ibv_destroy_srq", found.destroySrq);
  library.find("ibv_event_type_str", found.eventName);
  library.find("ibv_free_device_list", found.freeDeviceList);
  library.find("ibv_get_async_event", found.getAsyncEvent);
  library.find("ibv_get_cq_event", found.getCqEvent);
  library.find("ibv_get_device_list", found.getDeviceList);
  library.find("ibv_modify_qp", found.modifyQp);
  library.find("ibv_open_device", found.openDevice);
  library.find("ibv_query_device", found.queryDevice);
  library.find("_ibv_query_gid_table", found.queryGidTable);
  library.find("ibv_query_port", found.queryPort);
  library.find("ibv_reg_mr", found.regMr);
  library.findOptional("ibv_reg_dmabuf_mr", found.regDmabufMr);
  library.findOptional("ibv_is_fork_initialized", found.forkState);
  return found;
}

}  // namespace

Verbs& verbs() {
  static Verbs loaded = load();
  return loaded;
}

Owned<ibv_context> openNic(const std::string& name) {
  int count = 0;
  const Owned<ibv_device*> list(verbs().getDeviceList(&count));
  for (int index = 0; index < count; index++) {
    if (name == list.get()[index]->name) {
      return Owned<ibv_context>(verbs().openDevice(list.get()[index]));
    }
  }
  errno = ENODEV;
  return nullptr;
}

}  // namespace regloo::ibverbs
