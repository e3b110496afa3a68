#include "cuda/ipc.h"

#include "common/bytes.h"
#include "cuda/pointers.h"
#include "gloo/common/logging.h"
#include "os/host.h"

namespace regloo::cuda {
namespace {

struct Ticket {
  uint64_t process;
  uint64_t frees;  // How many exported allocations the process has been seen to free.
  uint64_t allocation;
  uint64_t allocationBytes;
  uint64_t offset;
  CUipcMemHandle handle;
};

// A child of fork has the same, but cannot use CUDA once this has been called.
uint64_t thisProcess() {
  static const uint64_t kId = randomId();
  return kId;
}

/// The allocations that have been lent. A mapping keeps freed memory alive, so it watches for
/// frees.
class Exports {
 public:
  std::optional<Ticket> ticketFor(const Gpu& gpu, const Allocation& allocation) {
    const std::lock_guard guard(mutex_);
    const bool isNew = !exported_.contains(allocation.id);
    // New memory may have taken the address of old. Otherwise a free need only be seen some day.
    for (size_t looks = isNew ? exported_.size() : 1; looks > 0; looks--) {
      forgetNextIfFreed();
    }
    if (isNew) {
      const Gpu::Scope scope(gpu);
      Export made{allocation.base, {}};
      if (driver().cuIpcGetMemHandle.attempt(&made.handle, made.base) != CUDA_SUCCESS) {
        return std::nullopt;
      }
      exported_.emplace(allocation.id, made);
    }
    return Ticket{thisProcess(),   frees_, allocation.id,
                  allocation.size, 0,      exported_.at(allocation.id).handle};
  }

 private:
  struct Export {
    CUdeviceptr base;
    CUipcMemHandle handle;
  };

  void forgetNextIfFreed() {
    auto next = exported_.upper_bound(lastSeen_);
    next = next != exported_.end() ? next : exported_.begin();
    lastSeen_ = next->first;
    if (Allocation::holding(reinterpret_cast<void*>(next->second.base)).id != next->first) {
      exported_.erase(next);
      frees_++;
    }
  }

  std::mutex mutex_;
  std::map<uint64_t, Export> exported_;  // By the allocation's id.
  uint64_t lastSeen_ = 0;
  uint64_t frees_ = 0;
};

// Contexts share them: a stale mapping in one would stand in the way of a new one in another.
std::shared_ptr<Mappings> mappingsOf(uint64_t process) {
  static auto& known = *new std::map<uint64_t, std::weak_ptr<Mappings>>;
  static std::mutex mutex;
  const std::lock_guard guard(mutex);
  std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Mappings> mappings = known[process].lock();
  if (!mappings) {
    known[process] = mappings = std::make_shared<Mappings>();
  }
  return mappings;
}

std::shared_ptr<const char> map(const Gpu& gpu, const CUipcMemHandle& handle) try {
  const Gpu::Scope scope(gpu);
  CUdeviceptr base = 0;
  driver().cuIpcOpenMemHandle(&base, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  return {reinterpret_cast<const char*>(base), [&gpu](const char* mapped) {
            const Gpu::Scope closing(gpu);
            driver().cuIpcCloseMemHandle.attempt(addressOf(mapped));
          }};
} catch (const Error& error) {
  GLOO_INFO("Staging a peer's GPU memory, as GPU ", gpu.ordinal(), " cannot map it. ",
            error.what());
  return nullptr;
}

}  // namespace

std::string ticketFor(const Gpu& gpu, const char* data, size_t bytes) {
  static auto& exports = *new Exports;
  const Allocation allocation = Allocation::holding(data);
  const size_t offset = addressOf(data) - allocation.base;
  std::optional<Ticket> ticket;
  if (allocation.exportable != 0 && offset + bytes <= allocation.size) {
    ticket = exports.ticketFor(gpu, allocation);
  }
  if (!ticket) {
    return {};
  }
  ticket->offset = offset;
  return std::string(viewOf(*ticket));
}

std::shared_ptr<const char> Mappings::open(std::shared_ptr<Mappings>& kept, const Gpu& gpu,
                                           const std::string& ticket, size_t bytes) {
  if (ticket.size() != sizeof(Ticket)) {
    return nullptr;
  }
  const auto loan = ByteReader(ticket).value<Ticket>();
  // Within a process nothing would keep the memory from being freed if its lender failed.
  if (loan.process == thisProcess() || bytes > loan.allocationBytes ||
      loan.offset > loan.allocationBytes - bytes) {
    return nullptr;
  }
  if (!kept) {
    kept = mappingsOf(loan.process);
  }
  const std::lock_guard guard(kept->mutex_);
  if (loan.frees > kept->frees_) {
    kept->frees_ = loan.frees;
    kept->allocations_.clear();
  }
  const auto [entry, isNew] = kept->allocations_.try_emplace({gpu.ordinal(), loan.allocation});
  if (isNew) {
    entry->second = map(gpu, loan.handle);
  }
  const std::shared_ptr<const char>& base = entry->second;
  return base ? std::shared_ptr<const char>(base, base.get() + loan.offset) : nullptr;
}

}  // namespace regloo::cuda
