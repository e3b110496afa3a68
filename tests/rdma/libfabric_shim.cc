#include "tests/rdma/libfabric_shim.h"

#include <gtest/gtest.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include <array>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <random>
#include <set>

#include "tests/rdma/gpu_access.h"
#include "transport/rdma/libfabric/library.h"

namespace regloo::test {
namespace {

using libfabric::library;

constexpr int kMemoryMode =
    FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR;
constexpr size_t kMostEagerBytes = 64 << 10;

struct Registration {
  fid_mr handle{};
  const char* begin = nullptr;
  size_t size = 0;
  bool bound = false;
  bool enabled = false;
};

Registration& registrationOf(void* handle) {
  return *static_cast<Registration*>(handle);
}

/// A domain, which gets one of everything but registrations.
struct Nic {
  std::deque<Registration> registrations;
  char* view = nullptr;  // Of a GPU's memory, with the provider's own registration.
  fid_mr* window = nullptr;
  bool forGpus = false;
  int strandedReceives = 0;
  bool hasEventQueue = false;
  bool hasSent = false;
  size_t queueSize = 0;
  std::set<void*> contexts;
  std::vector<fi_cq_msg_entry> completions;
  std::vector<void*> failures;
  void* latestFailure = nullptr;
};

struct World {
  EfaShim shim;
  libfabric::Library real;
  libfabric::Info tcp;
  std::vector<std::unique_ptr<Nic>> nics;
  std::mutex mutex;                   // An endpoint for a GPU is opened while another thread polls.
  std::map<const void*, Nic*> nicOf;  // By any of its objects.
  std::minstd_rand random;
};

World& world() {
  static World& one = *new World;
  return one;
}

Nic& nicOf(const void* object) {
  const std::lock_guard guard(world().mutex);
  return *world().nicOf.at(object);
}

Nic& assign(const void* object, Nic& nic) {
  const std::lock_guard guard(world().mutex);
  return *(world().nicOf[object] = &nic);
}

bool oneIn(unsigned count) {
  return world().random() % count == 0;
}

/// The provider's own table of this type.
template <typename Table>
const Table*& real() {
  static const Table* table = nullptr;
  return table;
}

/// Gives an object a copy of its table, which may be longer than these headers know.
template <typename Table>
Table& replace(Table*& table) {
  static std::array<void*, 64> copy{};
  if (real<Table>() != table) {  // Another thread may be using the copy.
    real<Table>() = table;
    std::memcpy(copy.data(), table, std::min(table->size, sizeof copy));
  }
  table = reinterpret_cast<Table*>(copy.data());
  return *table;
}

// Queues.

ssize_t readCompletions(fid_cq* queue, void* entries, size_t /*count*/) {
  Nic& nic = nicOf(queue);
  std::array<fi_cq_msg_entry, 8> fresh{};
  const ssize_t count = real<fi_ops_cq>()->read(queue, fresh.data(), fresh.size());
  if (nic.failures.empty() && shimState().repeatedErrors > 0) {
    shimState().repeatedErrors--;
    nic.failures.push_back(nic.latestFailure);
  }
  auto& held = nic.completions;
  held.insert(held.end(), fresh.begin(), fresh.begin() + std::max<ssize_t>(count, 0));
  if (!nic.failures.empty() || count == -FI_EAVAIL) {
    return -FI_EAVAIL;
  }
  if (held.empty()) {
    return -FI_EAGAIN;
  }
  const auto next = held.begin() + static_cast<ptrdiff_t>(world().random() % held.size());
  shimState().reorderedCompletions += next != held.begin() ? 1 : 0;
  nic.contexts.erase(next->op_context);
  *static_cast<fi_cq_msg_entry*>(entries) = *next;
  held.erase(next);
  return 1;
}

ssize_t readFailure(fid_cq* queue, fi_cq_err_entry* entry, uint64_t flags) {
  Nic& nic = nicOf(queue);
  ssize_t result = 1;
  if (nic.failures.empty()) {
    result = real<fi_ops_cq>()->readerr(queue, entry, flags);
    entry->prov_errno = 9;
  } else {
    entry->op_context = nic.latestFailure = nic.failures.back();
    entry->err = FI_EHOSTUNREACH;
    entry->prov_errno = shimState().sendError;
    nic.failures.pop_back();
  }
  nic.contexts.erase(entry->op_context);
  return result;
}

int openCompletions(fid_domain* domain, fi_cq_attr* attr, fid_cq** queue, void* context) {
  if (attr->wait_obj != FI_WAIT_NONE) {
    return -FI_ENOSYS;
  }
  const int result = real<fi_ops_domain>()->cq_open(domain, attr, queue, context);
  if (result == 0) {
    assign(*queue, nicOf(domain)).queueSize = attr->size;
    fi_ops_cq& table = replace((*queue)->ops);
    table.read = readCompletions;
    table.readerr = readFailure;
    table.strerror = [](fid_cq*, int, const void*, char*, size_t) { return "a shim's words"; };
  }
  return result;
}

int openEvents(fid_fabric* fabric, fi_eq_attr* attr, fid_eq** queue, void* context) {
  const int result = real<fi_ops_fabric>()->eq_open(fabric, attr, queue, context);
  if (result == 0 && world().shim.eventError != 0) {
    fi_ops_eq& table = replace((*queue)->ops);
    table.read = [](fid_eq*, uint32_t*, void*, size_t, uint64_t) -> ssize_t { return -FI_EAVAIL; };
    table.readerr = [](fid_eq*, fi_eq_err_entry* entry, uint64_t) -> ssize_t {
      entry->err = world().shim.eventError;
      return sizeof *entry;
    };
  }
  return result;
}

int openAddresses(fid_domain* domain, fi_av_attr* attr, fid_av** addresses, void* context) {
  const int result = attr->type == FI_AV_TABLE ? world().shim.addressVectorResult : -FI_EINVAL;
  return result != 0 ? result : real<fi_ops_domain>()->av_open(domain, attr, addresses, context);
}

// Memory. The tcp provider hears only of a GPU's.

fi_ops* registrationTable() {
  static fi_ops table{};
  table.size = sizeof table;
  table.close = [](fid* object) {
    if (fid_mr* const window = nicOf(object).window) {
      return fi_close(&window->fid);
    }
    shimState().registeredBytes -= registrationOf(object).size;
    return 0;
  };
  table.bind = [](fid* object, fid* endpoint, uint64_t) {
    registrationOf(object).bound = &nicOf(object) == &nicOf(endpoint);
    return 0;
  };
  table.control = [](fid* object, int command, void*) {
    Registration& registration = registrationOf(object);
    registration.enabled = registration.bound && command == FI_ENABLE;
    registration.handle.mem_desc = &registration;
    return 0;
  };
  return &table;
}

fid_mr* addRegistration(Nic& nic, const void* data, size_t size) {
  fid_mr& handle =
      nic.registrations.emplace_back(Registration{{}, static_cast<const char*>(data), size}).handle;
  handle.fid.ops = registrationTable();
  assign(&handle, nic);
  return &handle;
}

int registerMemory(fid* domain, const void* data, size_t size, uint64_t access, uint64_t /*offset*/,
                   uint64_t /*key*/, uint64_t /*flags*/, fid_mr** registration, void* /*context*/) {
  Nic& nic = nicOf(domain);
  EXPECT_EQ(access, FI_SEND | FI_RECV);
  if (size > world().shim.mostRegisteredBytes - shimState().registeredBytes) {
    shimState().refusedRegistrations++;
    return -FI_ENOMEM;
  }
  shimState().registeredBytes += size;
  *registration = addRegistration(nic, data, size);
  return 0;
}

// The tcp provider wants offsets. So that a writer can work those out, the key is the address.
int registerGpu(fid* domain, const fi_mr_attr* attributes, uint64_t flags, fid_mr** registration) {
  Nic& nic = nicOf(domain);
  if (flags != 0) {
    return -FI_EOPNOTSUPP;
  }
  EXPECT_TRUE(nic.forGpus && attributes->iface == FI_HMEM_CUDA && nic.window == nullptr);
  const auto [data, size] = *attributes->mr_iov;
  nic.view = nicsViewOf(data, size);
  *registration = addRegistration(nic, data, size);
  (*registration)->key = reinterpret_cast<uintptr_t>(data);
  gpuAccess().registrations++;
  return real<fi_ops_mr>()->reg(domain, nic.view, size, attributes->access, 0, (*registration)->key,
                                0, &nic.window, nullptr);
}

// Endpoints.

template <typename Start>
ssize_t post(Nic& nic, const void* data, size_t size, void* descriptor, void* context,
             Start start) {
  const char* const begin = static_cast<const char*>(data);
  EXPECT_TRUE(nic.hasEventQueue);
  const Registration& memory = registrationOf(descriptor);
  EXPECT_TRUE(memory.enabled && &nicOf(descriptor) == &nic && begin >= memory.begin &&
              begin + size <= memory.begin + memory.size);
  EXPECT_TRUE((nic.forGpus || size <= kMostEagerBytes) && !nic.contexts.contains(context));
  EXPECT_TRUE(nic.contexts.size() < nic.queueSize) << "The completion queue could overflow.";
  const ssize_t result = oneIn(16) ? -FI_EAGAIN : start();
  if (result == 0) {
    nic.contexts.insert(context);
    std::memset(context, 0xee, sizeof(fi_context2));
  }
  return result;
}

ssize_t send(fid_ep* endpoint, const void* data, size_t size, void* descriptor, fi_addr_t peer,
             void* context) {
  Nic& nic = nicOf(endpoint);
  // A probe is shorter.
  if (size == kMostEagerBytes && !std::exchange(nic.hasSent, true)) {
    shimState().nicsThatSent++;
  }
  return post(nic, data, size, descriptor, context, [&]() -> ssize_t {
    if (shimState().sendError != 0) {
      nic.failures.push_back(context);
      return 0;
    }
    return real<fi_ops_msg>()->send(endpoint, data, size, nullptr, peer, context);
  });
}

ssize_t receive(fid_ep* endpoint, void* data, size_t size, void* descriptor, fi_addr_t peer,
                void* context) {
  Nic& nic = nicOf(endpoint);
  return post(nic, data, size, descriptor, context, [&]() -> ssize_t {
    if (nic.strandedReceives < shimState().strandedReceives) {
      nic.strandedReceives++;
      return 0;
    }
    return real<fi_ops_msg>()->recv(endpoint, data, size, nullptr, peer, context);
  });
}

ssize_t write(fid_ep* endpoint, const fi_msg_rma* message, uint64_t flags) {
  Nic& nic = nicOf(endpoint);
  const char* const data = static_cast<char*>(message->msg_iov->iov_base);
  const size_t size = message->msg_iov->iov_len;
  EXPECT_NE(flags & FI_DELIVERY_COMPLETE, 0);
  return post(nic, data, size, *message->desc, message->context, [&]() -> ssize_t {
    const iovec source{nic.view + (data - nic.registrations.back().begin),
                       size - (gpuAccess().cuts ? 1 : 0)};
    const fi_rma_iov& asked = *message->rma_iov;
    const fi_rma_iov target{asked.addr - asked.key, source.iov_len, asked.key};
    const fi_msg_rma plain{&source, nullptr, 1, message->addr, &target, 1, message->context, 0};
    if (gpuAccess().failsNow()) {
      nic.failures.push_back(message->context);
    }
    const ssize_t result = gpuAccess().failsNow() || gpuAccess().holds
                               ? 0
                               : real<fi_ops_rma>()->writemsg(endpoint, &plain, flags);
    gpuAccess().writtenBytes += result == 0 ? size : 0;
    return result;
  });
}

int openEndpoint(fid_domain* domain, fi_info* info, fid_ep** endpoint, void* context) {
  // The provider makes its own connections this way.
  if (info->ep_attr->type == FI_EP_MSG) {
    return real<fi_ops_domain>()->endpoint(domain, info, endpoint, context);
  }
  const size_t pools = (info->tx_attr->size + info->rx_attr->size) * world().shim.bytesForEntry;
  if (pools > world().shim.mostRegisteredBytes - shimState().registeredBytes) {
    return -FI_ENOMEM;
  }
  shimState().registeredBytes += pools;
  const int result = real<fi_ops_domain>()->endpoint(domain, world().tcp.get(), endpoint, context);
  if (result == 0) {
    assign(*endpoint, nicOf(domain));
    fi_ops_msg& messages = replace((*endpoint)->msg);
    messages.send = send;
    messages.recv = receive;
    replace((*endpoint)->rma).writemsg = write;
    replace((*endpoint)->ops).setopt = [](fid* object, int, int, const void*, size_t) {
      if (nicOf(object).forGpus) {
        return gpuAccess().grant == GpuAccess::kCopies ? -FI_EOPNOTSUPP : 0;
      }
      shimState().refusedOptions++;
      return -FI_ENOPROTOOPT;
    };
    replace((*endpoint)->fid.ops).bind = [](fid* object, fid* other, uint64_t flags) {
      nicOf(object).hasEventQueue |= other->fclass == FI_CLASS_EQ;
      return real<fi_ops>()->bind(object, other, flags);
    };
  }
  return result;
}

int openDomain(fid_fabric* fabric, fi_info* info, fid_domain** domain, void* context) {
  EXPECT_EQ(info->caps & (FI_LOCAL_COMM | FI_REMOTE_COMM), FI_REMOTE_COMM)
      << "shm would be embedded";
  const int result = real<fi_ops_fabric>()->domain(fabric, world().tcp.get(), domain, context);
  if (result == 0) {
    assign(*domain, *world().nics.emplace_back(std::make_unique<Nic>()));
    nicOf(*domain).forGpus = (info->caps & FI_HMEM) != 0;
    fi_ops_domain& table = replace((*domain)->ops);
    table.av_open = openAddresses;
    table.cq_open = openCompletions;
    table.endpoint = openEndpoint;
    fi_ops_mr& memory = replace((*domain)->mr);
    memory.reg = registerMemory;
    memory.regattr = registerGpu;
  }
  return result;
}

int openFabric(fi_fabric_attr* attr, fid_fabric** fabric, void* context) {
  EXPECT_STREQ(attr->name, "efa");
  const int result = world().real.fabric(world().tcp->fabric_attr, fabric, context);
  if (result == 0) {
    fi_ops_fabric& table = replace((*fabric)->ops);
    table.domain = openDomain;
    table.eq_open = openEvents;
  }
  return result;
}

// What there is.

void rename(char*& name, const std::string& text) {
  std::free(std::exchange(name, ::strdup(text.c_str())));
}

int listNics(uint32_t version, const char* /*node*/, const char* /*service*/, uint64_t /*flags*/,
             const fi_info* hints, fi_info** list) {
  struct Face {
    const char* provider;
    const char* fabric;
    const char* suffix;
    fi_ep_type type;
  };
  constexpr auto kFaces = std::to_array<Face>({{"efa;ofi_rxd", "rxd", "-dgrm", FI_EP_RDM},
                                               {"efa", "efa-direct", "-rdm", FI_EP_RDM},
                                               {"efa", "efa", "-rdm", FI_EP_RDM},
                                               {"efa", "efa", ":", FI_EP_RDM},
                                               {"efa", "duplicate", "-rdm", FI_EP_RDM},
                                               {"efa", "datagram", "-dgrm", FI_EP_DGRAM}});
  EXPECT_LE(version, library().loadedVersion);
  if (hints == nullptr || (hints->mode & FI_CONTEXT2) == 0 ||
      (hints->domain_attr->mr_mode & kMemoryMode) != kMemoryMode ||
      hints->domain_attr->data_progress == FI_PROGRESS_AUTO || world().shim.nics == 0 ||
      (hints->caps & FI_REMOTE_READ) != 0) {
    return -FI_ENODATA;
  }
  if ((hints->caps & FI_HMEM) != 0 && (gpuAccess().grant == GpuAccess::kNothing ||
                                       (hints->domain_attr->mr_mode & FI_MR_HMEM) == 0)) {
    return -FI_ENODATA;
  }
  EXPECT_EQ(hints->mode & FI_MSG_PREFIX, 0);
  for (const Face& face : kFaces) {
    for (int nic = 0; nic < world().shim.nics; nic++, list = &(*list)->next) {
      fi_info& info = *(*list = libfabric::copyOf(world().tcp.get()).release());
      rename(info.fabric_attr->prov_name, face.provider);
      rename(info.fabric_attr->name, face.fabric);
      rename(info.domain_attr->name, "nic" + std::to_string(nic) + face.suffix);
      if (*face.suffix == ':') {
        rename(info.domain_attr->name, "autoselect_one:nic0");
      }
      info.ep_attr->type = face.type;
      info.caps = hints->caps | FI_LOCAL_COMM | FI_REMOTE_COMM;
      if ((info.caps & FI_HMEM) != 0) {
        info.ep_attr->max_msg_size = gpuAccess().mostWriteBytes;
      }
      info.mode = FI_CONTEXT2;
      info.domain_attr->mr_mode = kMemoryMode;
      info.tx_attr->size = info.rx_attr->size = world().shim.queueSize;
    }
  }
  return 0;
}

libfabric::Info findTcp(const std::string& interface) {
  const libfabric::Info hints = libfabric::copyOf(nullptr);
  hints->caps = FI_MSG | FI_RMA;
  hints->addr_format = FI_SOCKADDR_IN;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->tx_attr->op_flags = FI_TRANSMIT_COMPLETE;  // As EFA's sends are.
  rename(hints->domain_attr->name, interface);
  // In 1.17, net is the tcp of later releases, and tcp takes 70 MiB an endpoint.
  for (const char* provider : {"net", "tcp"}) {
    rename(hints->fabric_attr->prov_name, provider);
    fi_info* found = nullptr;
    if (library().getinfo(library().interfaceVersion, nullptr, nullptr, 0, hints.get(), &found) ==
        0) {
      return libfabric::copyOf(libfabric::Info(found).get());
    }
  }
  throw std::runtime_error("libfabric has no tcp provider on " + interface);
}

}  // namespace

void install(const EfaShim& shim) {
  world().shim = shim;
  world().real = library();
  world().tcp = findTcp(shim.interface);
  library().loadedVersion = std::max(library().loadedVersion, libfabric::kEfaInterface);
  library().getinfo = listNics;
  library().fabric = openFabric;
}

ShimState& shimState() {
  static ShimState state;
  return state;
}

}  // namespace regloo::test
