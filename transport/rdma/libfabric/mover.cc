#include "transport/rdma/libfabric/mover.h"

#include <algorithm>
#include <array>

#include "common/bytes.h"
#include "gloo/common/logging.h"

namespace regloo::libfabric {

// A key is an `fi_rma_iov`, followed by the address of its endpoint.
class Mover::Target final : public rdma::Region {
 public:
  Target(Mover& mover, Window window, fi_rma_iov place)
      : mover_(mover), window_(std::move(window)), place_(place) {
    mover_.users_++;
  }
  ~Target() override { mover_.users_--; }

  size_t size() const override { return place_.len; }
  std::string key() const override {
    return std::string(viewOf(place_)) + mover_.endpoint_.address();
  }

 private:
  Mover& mover_;
  Window window_;
  fi_rma_iov place_;
};

class Mover::Job final : public rdma::Move {
 public:
  Job(Mover& mover, const Order& order, Window window)
      : mover(mover),
        local{order.local, order.size},
        window(std::move(window)),
        writes(order.writes) {
    ByteReader key(order.key);
    const auto region = key.value<fi_rma_iov>();
    if (key.rest().empty()) {
      throw gloo::IoException("the remote key is not one of libfabric");
    }
    rdma::requireWithin(order, region.len);
    target = {region.addr + order.offset, order.size, region.key};
    if (!mover.endpoint_.knows(key.rest())) {
      mover.localEndpoints_.keepOpen(key.rest());
    }
    peer = mover.endpoint_.lookUp(key.rest());
    mover.users_++;
  }

  ~Job() override {
    mover.users_--;
    for (Request& request : mover.requests_) {
      request.job = request.job != this ? request.job : nullptr;
    }
  }

  bool finished() override {
    if (!posted && mover.failure_.empty()) {
      mover.post(*this);
    }
    if (!done) {
      mover.poll();
    }
    if (const std::string& cause = done ? failure : mover.failure_; !cause.empty()) {
      throw gloo::IoException(cause);
    }
    return done;
  }

  Mover& mover;
  iovec local;
  Window window;
  bool writes;
  fi_rma_iov target{};
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  bool posted = false;
  bool done = false;
  std::string failure;
};

Mover::Mover(Nic nic)
    : localEndpoints_(std::make_unique<Endpoint>(std::move(nic))),
      endpoint_(localEndpoints_.own()) {}

void Mover::enrol(const rdma::GpuMemory::Extent& extent) {
  enrolled_.push_back(endpoint_.enrol(extent));
}

Mover::Window Mover::find(const char* data, size_t size) const {
  const auto found = std::ranges::find_if(
      enrolled_, [&](const Window& window) { return rdma::covers(window->extent, data, size); });
  return found != enrolled_.end() ? *found : nullptr;
}

Mover::Window Mover::windowOf(rdma::Pinnable& memory) {
  const auto [kept, isNew] = memory.registrations.try_emplace(this);
  if (isNew && memory.isAlias) {
    auto share = rdma::PinnedShare::forBuffer(memory.size);
    if (share.bytes() == 0) {
      memory.registrations.erase(kept);  // The budget may have room later.
      return nullptr;
    }
    try {
      const auto window = endpoint_.enrol({memory.data, memory.size, 0, -1});
      window->share = std::move(share);
      kept->second = window;
    } catch (const gloo::IoException& error) {
      GLOO_INFO("Copying a buffer of ", memory.size, " bytes. ", error.what());
    }
  }
  return std::static_pointer_cast<const Endpoint::Window>(kept->second);
}

std::unique_ptr<rdma::Region> Mover::target(const Window& window, const char* data, size_t size) {
  if (!window || !failure_.empty() || size > endpoint_.nic().info->ep_attr->max_msg_size) {
    return nullptr;
  }
  return std::make_unique<Target>(
      *this, window,
      fi_rma_iov{window->remoteAddress + (data - window->extent.data), size, window->key});
}

std::unique_ptr<rdma::Region> Mover::admit(char* data, size_t size) {
  return target(find(data, size), data, size);
}

std::unique_ptr<rdma::Region> Mover::lend(rdma::Pinnable& memory, char* data, size_t size) {
  return target(windowOf(memory), data, size);
}

std::unique_ptr<rdma::Move> Mover::move(const rdma::Move::Order& order) {
  Window window = order.writes ? find(order.local, order.size) : windowOf(*order.memory);
  return window ? std::make_unique<Job>(*this, order, std::move(window)) : nullptr;
}

void Mover::post(Job& job) {
  if (requests_.size() == endpoint_.mostSends()) {
    if (std::ranges::none_of(requests_, [](const Request& next) { return next.job != nullptr; })) {
      throw gloo::IoException("the endpoint is full of moves for calls that have failed");
    }
    return;
  }
  std::list<Request> next{{{}, &job, job.window, job.writes}};
  void* descriptor = job.window->descriptor;
  job.posted = endpoint_.move(
      {&job.local, &descriptor, 1, job.peer, &job.target, 1, &next.front().context, 0}, job.writes);
  if (job.posted) {
    requests_.splice(requests_.end(), next);
  }
}

bool Mover::poll() try {
  if (!failure_.empty()) {
    return false;
  }
  std::array<fi_cq_msg_entry, 8> entries{};
  const std::optional<size_t> count = endpoint_.readCompletions(entries);
  if (const auto failure = count ? std::nullopt : endpoint_.readFailure()) {
    finish(failure->context, &failure->status);
  }
  for (const fi_cq_msg_entry& entry : std::span(entries).first(count.value_or(0))) {
    finish(entry.op_context, nullptr);
  }
  return count != 0;
} catch (const gloo::IoException& error) {
  failure_ = error.what();
  return true;
}

void Mover::tend() try {
  poll();
  endpoint_.readEvents();
  endpoint_.closeUnusedWindows();
} catch (const gloo::IoException& error) {
  failure_ = error.what();
}

void Mover::finish(const void* context, const Status* failure) {
  const auto request = std::ranges::find_if(
      requests_, [&](const Request& next) { return &next.context == context; });
  if (request == requests_.end()) {
    return;
  }
  if (request->job != nullptr) {
    request->job->done = true;
    if (failure != nullptr) {
      request->job->failure = failure->explain(request->writes ? "fi_writemsg" : "fi_readmsg");
    }
  }
  if (failure != nullptr) {
    request->window.reset();
    failed_.splice(failed_.end(), requests_, request);
  } else {
    requests_.erase(request);
  }
}

}  // namespace regloo::libfabric
