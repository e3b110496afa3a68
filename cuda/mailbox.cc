#include "cuda/mailbox.h"

#include <list>

#include "cuda/pinned.h"

namespace regloo::cuda {
namespace {

constexpr size_t kGrowthBytes = size_t{256} << 10;

// Apart from other pinned memory, which those of graphs would cut up.
struct Supply {
  Arena arena;
  std::mutex mutex;
  std::list<Arena::Block> inUse;
};

Supply& supply() {
  static Supply& instance = *new Supply;
  return instance;
}

// Streams mostly leave in the order of the calls, so a few looks keep up.
void reclaimSome() {
  const std::lock_guard guard(supply().mutex);
  auto& inUse = supply().inUse;
  for (int looks = 0; looks < 2 && !inUse.empty(); looks++) {
    if (load(reinterpret_cast<GpuMailbox*>(inUse.front().get())->left) != 0) {
      inUse.pop_front();
    } else {
      inUse.splice(inUse.end(), inUse, inUse.begin());
    }
  }
}

}  // namespace

Mailbox::Mailbox(const Gpu& gpu) {
  reclaimSome();
  while (!(block_ = supply().arena.take(sizeof(GpuMailbox)))) {
    supply().arena.add(pinned::allocateForGood(gpu, kGrowthBytes), kGrowthBytes);
  }
  clear();
}

Mailbox::~Mailbox() {
  if (inUse_ && load(get()->left) == 0) {
    try {
      const std::lock_guard guard(supply().mutex);
      supply().inUse.push_back(std::move(block_));
    } catch (const std::bad_alloc&) {
      std::ignore = block_.release();
    }
  }
}

void Mailbox::end(GpuMailbox::Ending ending) const {
  get()->ending = ending;
  store(get()->opened, GpuMailbox::kAllTurns);
}

CUstreamBatchMemOpParams writing(uint32_t& flag, uint32_t value) {
  CUstreamBatchMemOpParams operation{};
  operation.writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
  operation.writeValue.address = addressOf(&flag);
  operation.writeValue.value = value;
  return operation;
}

CUstreamBatchMemOpParams awaiting(uint32_t& flag, uint32_t least) {
  CUstreamBatchMemOpParams operation{};
  operation.waitValue.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32;
  operation.waitValue.address = addressOf(&flag);
  operation.waitValue.value = least;
  operation.waitValue.flags = CU_STREAM_WAIT_VALUE_GEQ;
  return operation;
}

}  // namespace regloo::cuda
