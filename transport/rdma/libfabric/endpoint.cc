#include "transport/rdma/libfabric/endpoint.h"

#include <rdma/fi_cm.h>
#include <sys/socket.h>

#include <array>
#include <climits>
#include <cstring>

#include "gloo/common/logging.h"
#include "os/host.h"

namespace regloo::libfabric {
namespace {

constexpr size_t kMostAddressBytes = 256;
constexpr size_t kMostTextBytes = 1024;

// FI_OPT_CUDA_API_PERMITTED, which headers before 1.18 lack but the loaded library may know.
constexpr int kCudaPermittedOption = 10;
#if FI_MAJOR_VERSION > 1 || FI_MINOR_VERSION >= 18
static_assert(kCudaPermittedOption == FI_OPT_CUDA_API_PERMITTED);
#endif

size_t mostPacketBytes(const Nic& nic) {
  // EFA sends up to 64 KiB without first asking the receiver. Over sockets a packet costs system
  // calls, and under ofi_rxm a round trip too.
  const bool layered = nic.provider() != nic.coreProvider();
  const size_t best = size_t{!nic.isInterface() ? 64U : layered ? 256U : 128U} << 10;
  return std::min(best, nic.info->ep_attr->max_msg_size);
}

// One link may hold a quarter of the pool, and needs that for a round trip such as EFA's.
size_t wantedPoolBytes(const Nic& nic) {
  constexpr size_t kRoundTripsInSecond = 1'000'000 / 75;
  const fid_nic* const device = nic.info->nic;
  const bool known = device != nullptr && device->link_attr != nullptr;
  return known ? 4 * (device->link_attr->speed / CHAR_BIT / kRoundTripsInSecond) : 0;
}

// These call a send complete once a socket has it. If that socket also receives, a process that
// ends may reset it, and the packet is lost. Asking for acknowledgements doubles latency.
bool needsOneWaySockets(const Nic& nic) {
  return nic.coreProvider() == "tcp" || nic.coreProvider() == "net";
}

// The firmware of EFA's first three generations can fail on a dmabuf of many pages.
[[maybe_unused]] bool mishandlesDmabuf(const Nic& nic) {
  const fid_nic* const device = nic.info->nic;
  const char* const id = device != nullptr && device->device_attr != nullptr
                             ? device->device_attr->device_id
                             : nullptr;
  return nic.isEfa() && id != nullptr && std::strtoul(id, nullptr, 16) <= 0xefa2;
}

bool accepted(ssize_t result, const char* call) {
  if (result != 0 && result != -FI_EAGAIN) {
    check(result, call);
  }
  return result == 0;
}

/// Reads an error from a completion queue or an event queue, whose entries are much alike.
template <typename Entry, typename Queue, typename Read, typename Describe>
std::optional<Status> readError(const Nic& nic, Queue* queue, Entry& entry, const char* call,
                                Read read, Describe describe) {
  std::array<char, kMostTextBytes> details{};
  entry.err_data = details.data();
  entry.err_data_size = details.size() - 1;
  const ssize_t result = read(queue, &entry, 0);
  if (result == -FI_EAGAIN) {
    return std::nullopt;
  }
  check(result, call);
  std::array<char, kMostTextBytes> buffer{};
  const char* const text =
      entry.prov_errno == 0
          ? nullptr
          : describe(queue, entry.prov_errno, entry.err_data_size > 0 ? entry.err_data : nullptr,
                     buffer.data(), buffer.size() - 1);
  entry.err_data = nullptr;
  return Status{std::abs(entry.err), nic.isEfa() ? entry.prov_errno : 0,
                text != nullptr ? text : ""};
}

}  // namespace

template <typename Object, typename Call>
int Endpoint::open(Handle<Object>& handle, Call call) {
  Object* object = nullptr;
  const int result = call(&object);
  handle = {result == 0 ? object : nullptr, Close{forkGeneration()}};
  return result;
}

Endpoint::Endpoint(Nic nic, size_t rails) : nic_(std::move(nic)) {
  start();
  pool_.emplace(rdma::Pool::Shape{.mostPacketBytes = mostPacketBytes(nic_),
                                  .wantedBytes = wantedPoolBytes(nic_)},
                rails, "fi_mr_reg", [&](char* data, size_t size) { return -pin(data, size); });
}

Endpoint::Endpoint(Nic nic)
    : nic_(std::move(nic)), forMoves_(true), forGpus_((nic_.info->caps & FI_HMEM) != 0) {
  start();
}

void Endpoint::start() {
  lockLimit();  // Raises the limit before the provider pins its own pools.
  fi_info* const info = nic_.info.get();
  check(open(fabric_, [&](auto out) { return library().fabric(info->fabric_attr, out, nullptr); }),
        "fi_fabric");
  check(open(domain_, [&](auto out) { return fi_domain(fabric_.get(), info, out, nullptr); }),
        "fi_domain");
  openQueues();
  openEndpoint(endpoint_);
  if (!forMoves_ && needsOneWaySockets(nic_)) {
    openEndpoint(sender_);
  }
  readAddress();

  // EFA pins its own pools on the first progress. Ours comes after, as it can make do with less.
  std::array<fi_cq_msg_entry, 1> none{};
  if (const auto failure = readCompletions(none) ? std::nullopt : readFailure()) {
    failure->status.raise("The first fi_cq_read");
  }
  readEvents();
}

// ofi_rxm closes a connection first and then handles its last completions, for which it may send on
// that connection and crash. So it is polled until it has been quiet a few times in a row.
Endpoint::~Endpoint() {
  constexpr int kQuietPolls = 4;
  constexpr int kMostPolls = 1000;
  if (endpoint_.get_deleter().generation != forkGeneration()) {
    return;
  }
  std::array<fi_cq_msg_entry, 32> entries{};
  for (int polls = 0, quiet = 0; polls < kMostPolls && quiet < kQuietPolls; polls++) {
    const ssize_t count = fi_cq_read(completions_.get(), entries.data(), entries.size());
    if (fi_cq_err_entry failure{}; count == -FI_EAVAIL) {
      fi_cq_readerr(completions_.get(), &failure, 0);
    }
    quiet = count == -FI_EAGAIN ? quiet + 1 : 0;
  }
}

void Endpoint::openQueues() {
  fi_eq_attr events{};
  events.wait_obj = FI_WAIT_NONE;
  check(open(events_, [&](auto out) { return fi_eq_open(fabric_.get(), &events, out, nullptr); }),
        "fi_eq_open");

  fi_av_attr peers{};
  peers.type = FI_AV_TABLE;
  check(open(peers_, [&](auto out) { return fi_av_open(domain_.get(), &peers, out, nullptr); }),
        "fi_av_open");

  const auto openCompletions = [&](fi_wait_obj wait) {
    fi_cq_attr completions{};
    completions.size = mostSends() + mostReceives();
    completions.format = FI_CQ_FORMAT_MSG;
    completions.wait_obj = wait;
    return open(completions_,
                [&](auto out) { return fi_cq_open(domain_.get(), &completions, out, nullptr); });
  };
  if (!optional(openCompletions(FI_WAIT_FD), "FI_WAIT_FD") ||
      !optional(fi_control(&completions_->fid, FI_GETWAIT, &descriptor_), "FI_GETWAIT")) {
    descriptor_ = -1;
    check(openCompletions(FI_WAIT_NONE), "fi_cq_open");
  }
}

void Endpoint::openEndpoint(Handle<fid_ep>& handle) {
  check(open(handle,
             [&](auto out) { return fi_endpoint(domain_.get(), nic_.info.get(), out, nullptr); }),
        "fi_endpoint");
  fid_ep* const endpoint = handle.get();
  check(fi_ep_bind(endpoint, &peers_->fid, 0), "fi_ep_bind of the address vector");
  check(fi_ep_bind(endpoint, &completions_->fid, FI_TRANSMIT | FI_RECV),
        "fi_ep_bind of the completion queue");
  // Without one, EFA aborts the process on an error.
  optional(fi_ep_bind(endpoint, &events_->fid, 0), "an event queue");
  // A call to CUDA could wait for a kernel that waits for us. A provider that offers FI_HMEM but
  // refuses this would copy through the host.
  const bool permitted = false;
  const int result = fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, kCudaPermittedOption, &permitted,
                               sizeof permitted);
  if (forGpus_) {
    check(result, "Turning off FI_OPT_CUDA_API_PERMITTED");
  } else {
    optional(result, "FI_OPT_CUDA_API_PERMITTED");
  }
  check(fi_enable(endpoint), "fi_enable");
}

int Endpoint::pin(char* data, size_t size) {
  if ((nic_.info->domain_attr->mr_mode & FI_MR_LOCAL) == 0) {
    return 0;
  }
  Handle<fid_mr> registration;
  const uint64_t key = registrations_.size();  // For a provider that does not choose.
  int result = open(registration, [&](auto out) {
    return fi_mr_reg(domain_.get(), data, size, FI_SEND | FI_RECV, 0, key, 0, out, nullptr);
  });
  result = result != 0 ? result : enable(registration.get());
  if (result == 0) {
    registrations_.push_back(std::move(registration));
  }
  return result;
}

std::optional<rdma::Slot> Endpoint::extendPool() {
  return pool_->extend([&](char* data, size_t size) { return -pin(data, size); });
}

void* Endpoint::descriptorOf(rdma::Slot slot) const {
  return registrations_.empty() ? nullptr
                                : fi_mr_desc(registrations_[pool_->registrationOf(slot)].get());
}

int Endpoint::enable(fid_mr* registration) {
  if ((nic_.info->domain_attr->mr_mode & FI_MR_ENDPOINT) == 0) {
    return 0;
  }
  const int result = fi_mr_bind(registration, &endpoint_->fid, 0);
  return result != 0 ? result : fi_mr_enable(registration);
}

void Endpoint::closeUnusedWindows() {
  windows_.remove_if([](const auto& entry) { return entry.second.expired(); });
}

std::shared_ptr<Endpoint::Window> Endpoint::enrol(const rdma::GpuMemory::Extent& extent) {
  const fi_domain_attr& domain = *nic_.info->domain_attr;
  // A newer library may read fields that these headers lack.
  struct {
    fi_mr_attr known;
    std::array<uint64_t, 8> newer;
  } padded{};
  fi_mr_attr& attributes = padded.known;
  attributes.iov_count = 1;
  // A provider may carry out a write by messages or by a read.
  attributes.access =
      FI_SEND | FI_RECV | FI_READ | (forGpus_ ? FI_WRITE | FI_REMOTE_WRITE : FI_REMOTE_READ);
  attributes.requested_key = randomId() >> (64 - 8 * std::clamp<size_t>(domain.mr_key_size, 1, 8));
  attributes.iface = forGpus_ ? FI_HMEM_CUDA : FI_HMEM_SYSTEM;
  attributes.device.cuda = extent.device;
  Handle<fid_mr> window;
  const auto attempt = [&](uint64_t flags) {
    return open(window,
                [&](auto out) { return fi_mr_regattr(domain_.get(), &attributes, flags, out); });
  };
#ifdef FI_MR_DMABUF
  const fi_mr_dmabuf dmabuf{extent.dmabuf, 0, extent.size, extent.data};
  if (extent.dmabuf >= 0 && !mishandlesDmabuf(nic_) &&
      library().interfaceVersion >= FI_VERSION(1, 20)) {
    attributes.dmabuf = &dmabuf;
    optional(attempt(FI_MR_DMABUF), "FI_MR_DMABUF");
  }
#endif
  const iovec range{extent.data, extent.size};
  if (!window) {
    attributes.mr_iov = &range;
    check(attempt(0), "fi_mr_regattr");
  }
  check(enable(window.get()), "fi_mr_enable");
  const bool byAddress = (domain.mr_mode & FI_MR_VIRT_ADDR) != 0;
  auto made = std::make_shared<Window>(
      Window{extent, fi_mr_desc(window.get()),
             byAddress ? reinterpret_cast<uintptr_t>(extent.data) : 0, fi_mr_key(window.get())});
  windows_.emplace_back(std::move(window), made);
  return made;
}

void Endpoint::readAddress() {
  std::array<char, kMostAddressBytes> bytes{};
  size_t size = bytes.size();
  check(fi_getname(&endpoint_->fid, bytes.data(), &size), "fi_getname");
  const bool text = nic_.info->addr_format == FI_ADDR_STR;
  address_.assign(bytes.data(), text ? ::strnlen(bytes.data(), size) : size);
}

// The provider takes no length: it reads as much as the format, or the first bytes, call for.
bool Endpoint::isPlausible(std::string_view address) const {
  switch (nic_.info->addr_format) {
    case FI_ADDR_STR:
      return !address.empty() && address.size() < kMostAddressBytes &&
             address.find('\0') == std::string_view::npos;
    case FI_SOCKADDR:
    case FI_SOCKADDR_IN:
    case FI_SOCKADDR_IN6:
    case FI_SOCKADDR_IB:
      return address.size() == address_.size() &&
             address.starts_with(std::string_view(address_).substr(0, sizeof(sa_family_t)));
    default: return address.size() == address_.size();
  }
}

// An address is never removed, which is undefined while anything is under way for it.
fi_addr_t Endpoint::lookUp(std::string_view address) {
  if (const auto known = known_.find(address); known != known_.end()) {
    return known->second;
  }
  if (!isPlausible(address)) {
    throw gloo::IoException(gloo::MakeString(
        "the peer's address of ", address.size(), " bytes is not of the same kind as this one of ",
        address_.size(), ". Use one address family and one release of libfabric on all ranks"));
  }
  alignas(uint64_t) std::array<char, kMostAddressBytes> padded{};
  address.copy(padded.data(), padded.size());
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  const int inserted = fi_av_insert(peers_.get(), padded.data(), 1, &peer, 0, nullptr);
  check(inserted, "fi_av_insert");
  if (inserted != 1 || peer == FI_ADDR_NOTAVAIL) {
    throw gloo::IoException(
        "fi_av_insert did not take the peer's address. The provider may have no way to it, or no "
        "room for more peers; FI_LOG_LEVEL=warn makes it say which");
  }
  known_.emplace(address, peer);
  return peer;
}

bool Endpoint::send(rdma::Slot slot, size_t size, fi_addr_t peer, fi_context2& context) {
  fid_ep* const from = sender_ ? sender_.get() : endpoint_.get();
  return accepted(fi_send(from, pool_->data(slot), size, descriptorOf(slot), peer, &context),
                  "fi_send");
}

bool Endpoint::receive(rdma::Slot slot, fi_context2& context) {
  return accepted(fi_recv(endpoint_.get(), pool_->data(slot), pool_->packetBytes(),
                          descriptorOf(slot), FI_ADDR_UNSPEC, &context),
                  "fi_recv");
}

bool Endpoint::move(const fi_msg_rma& message, bool writes) {
  return writes ? accepted(
                      fi_writemsg(endpoint_.get(), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE),
                      "fi_writemsg")
                : accepted(fi_readmsg(endpoint_.get(), &message, FI_COMPLETION), "fi_readmsg");
}

std::optional<size_t> Endpoint::readCompletions(std::span<fi_cq_msg_entry> entries) {
  const ssize_t count = fi_cq_read(completions_.get(), entries.data(), entries.size());
  if (count == -FI_EAGAIN) {
    return 0;
  }
  if (count == -FI_EAVAIL) {
    return std::nullopt;
  }
  check(count, "fi_cq_read");
  return count;
}

std::optional<Endpoint::Failure> Endpoint::readFailure() {
  fi_cq_err_entry entry{};
  auto status =
      readError(nic_, completions_.get(), entry, "fi_cq_readerr", fi_cq_readerr, fi_cq_strerror);
  return status ? std::optional(Failure{entry.op_context, std::move(*status)}) : std::nullopt;
}

void Endpoint::readEvents() {
  for (;;) {
    uint32_t kind = 0;
    std::array<fi_eq_entry, 16> event{};
    const ssize_t result = fi_eq_read(events_.get(), &kind, event.data(), sizeof event, 0);
    if (result > 0) {
      continue;
    }
    fi_eq_err_entry entry{};
    const auto status =
        result != -FI_EAVAIL
            ? std::nullopt
            : readError(nic_, events_.get(), entry, "fi_eq_readerr", fi_eq_readerr, fi_eq_strerror);
    if (!status) {
      return;
    }
    constexpr const char* kAction = "The provider's own work";
    if (!status->isRemote()) {
      status->raise(kAction);
    }
    // That peer's link hears of it by its side channel.
    GLOO_INFO(nic_.name(), ": ", status->explain(kAction));
  }
}

int Endpoint::tryWait() {
  fid* queue = &completions_->fid;
  return fi_trywait(fabric_.get(), &queue, 1);
}

}  // namespace regloo::libfabric
