#include "transport/rdma/libfabric/writer.h"

#include <algorithm>
#include <array>

#include "common/bytes.h"

namespace regloo::libfabric {

// A key is an `fi_rma_iov`, followed by the address of its endpoint.
class Writer::Target final : public rdma::Region {
 public:
  Target(Writer& writer, fi_rma_iov place) : writer_(writer), place_(place) { writer_.users_++; }
  ~Target() override { writer_.users_--; }

  size_t size() const override { return place_.len; }
  std::string key() const override {
    return std::string(viewOf(place_)) + writer_.endpoint_.address();
  }

 private:
  Writer& writer_;
  fi_rma_iov place_;
};

class Writer::Job final : public rdma::Move {
 public:
  Job(Writer& writer, const Order& order, void* descriptor)
      : writer(writer), source{order.local, order.size}, descriptor(descriptor) {
    ByteReader key(order.key);
    const auto region = key.value<fi_rma_iov>();
    if (key.rest().empty()) {
      throw gloo::IoException("the remote key is not one of libfabric");
    }
    rdma::requireWithin(order, region.len);
    target = {region.addr + order.offset, order.size, region.key};
    peer = writer.endpoint_.lookUp(key.rest());
    writer.users_++;
  }

  ~Job() override {
    writer.users_--;
    for (Write& write : writer.writes_) {
      write.job = write.job != this ? write.job : nullptr;
    }
  }

  bool finished() override {
    writer.poll();
    if (const std::string& cause = done ? failure : writer.failure_; !cause.empty()) {
      throw gloo::IoException(cause);
    }
    if (!posted) {
      writer.post(*this);
    }
    return done;
  }

  Writer& writer;
  iovec source;
  void* descriptor;
  fi_rma_iov target{};
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  bool posted = false;
  bool done = false;
  std::string failure;
};

Writer::Writer(const Nic& nic) : endpoint_(forGpus(nic)) {}

void Writer::enrol(const rdma::GpuMemory::Extent& extent) {
  windows_.push_back(endpoint_.enrol(extent));
}

const Endpoint::Window* Writer::find(const char* data, size_t size) const {
  const auto found = std::ranges::find_if(
      windows_, [&](const auto& window) { return rdma::covers(window.extent, data, size); });
  return found != windows_.end() ? &*found : nullptr;
}

std::unique_ptr<rdma::Region> Writer::admit(char* data, size_t size) {
  const Endpoint::Window* const window = failure_.empty() ? find(data, size) : nullptr;
  if (window == nullptr || size > endpoint_.nic().info->ep_attr->max_msg_size) {
    return nullptr;
  }
  return std::make_unique<Target>(
      *this, fi_rma_iov{window->remoteAddress + (data - window->extent.data), size, window->key});
}

std::unique_ptr<rdma::Move> Writer::move(const rdma::Move::Order& order) {
  const Endpoint::Window* const window = order.writes ? find(order.local, order.size) : nullptr;
  return window != nullptr ? std::make_unique<Job>(*this, order, window->descriptor) : nullptr;
}

void Writer::post(Job& job) {
  if (writes_.size() == endpoint_.mostSends()) {
    if (std::ranges::none_of(writes_, [](const Write& write) { return write.job != nullptr; })) {
      throw gloo::IoException("the endpoint is full of writes for calls that have failed");
    }
    return;
  }
  std::list<Write> next{{{}, &job}};
  job.posted = endpoint_.write(
      {&job.source, &job.descriptor, 1, job.peer, &job.target, 1, &next.front().context, 0});
  if (job.posted) {
    writes_.splice(writes_.end(), next);
  }
}

bool Writer::poll() try {
  if (!failure_.empty()) {
    return false;
  }
  std::array<fi_cq_msg_entry, 8> entries{};
  const std::optional<size_t> count = endpoint_.readCompletions(entries);
  if (const auto failure = count ? std::nullopt : endpoint_.readFailure()) {
    finish(failure->context, failure->status.explain("fi_writemsg"));
  }
  for (const fi_cq_msg_entry& entry : std::span(entries).first(count.value_or(0))) {
    finish(entry.op_context, {});
  }
  if (busy()) {
    endpoint_.readEvents();
  }
  return count != 0;
} catch (const gloo::IoException& error) {
  failure_ = error.what();
  return true;
}

void Writer::finish(const void* context, const std::string& failure) {
  const auto write =
      std::ranges::find_if(writes_, [&](const Write& next) { return &next.context == context; });
  if (write == writes_.end()) {
    return;
  }
  if (write->job != nullptr) {
    write->job->done = true;
    write->job->failure = failure;
  }
  writes_.erase(write);
}

}  // namespace regloo::libfabric
