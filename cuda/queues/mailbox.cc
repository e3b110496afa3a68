#include "cuda/queues/mailbox.h"

#include <cstring>
#include <list>

#include "cuda/pinned.h"

namespace regloo::cuda {
namespace {

struct Supply {
  Arena pinned;  // Apart from other pinned memory, which that of graphs would cut up.
  std::mutex mutex;
  std::map<const Gpu*, Arena> relays;
  std::list<std::vector<Arena::Block>> inUse;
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
    if (load(reinterpret_cast<GpuMailbox*>(inUse.front().front().get())->left) != 0) {
      inUse.pop_front();
    } else {
      inUse.splice(inUse.end(), inUse, inUse.begin());
    }
  }
}

Arena::Block takeOrGrow(Arena& arena, size_t size, const auto& allocate) {
  constexpr size_t kGrowthBytes = size_t{2} << 20;
  const size_t growth = (size / kGrowthBytes + 1) * kGrowthBytes;
  for (;; arena.add(allocate(growth), growth)) {
    if (Arena::Block block = arena.take(size)) {
      return block;
    }
  }
}

Arena::Block takePinned(const Gpu& gpu, size_t size) {
  return takeOrGrow(supply().pinned, size,
                    [&](size_t growth) { return pinned::allocateForGood(gpu, growth); });
}

Arena& relaysOf(const Gpu& gpu) {
  const std::lock_guard guard(supply().mutex);
  return supply().relays[&gpu];
}

}  // namespace

Mailbox::Mailbox(const Gpu& gpu) {
  reclaimSome();
  blocks_.push_back(takePinned(gpu, sizeof(GpuMailbox)));
  clear();
}

Mailbox::~Mailbox() {
  if (inUse_ && load(get()->left) == 0) {
    try {
      const std::lock_guard guard(supply().mutex);
      supply().inUse.push_back(std::move(blocks_));
    } catch (const std::bad_alloc&) {
      for (Arena::Block& block : blocks_) {
        std::ignore = block.release();
      }
    }
  }
}

void Mailbox::clear() const {
  std::memset(get(), 0, offsetof(GpuMailbox, batch) + offsetof(GpuBatch, jobs));
}

GpuRelay* Mailbox::addRelay(const Gpu& gpu) {
  blocks_.push_back(takeOrGrow(relaysOf(gpu), sizeof(GpuRelay), [&](size_t growth) {
    const Gpu::Scope scope(gpu);
    CUdeviceptr address = 0;
    driver().cuMemAlloc(&address, growth);
    return reinterpret_cast<char*>(address);  // NOLINT(performance-no-int-to-ptr)
  }));
  return reinterpret_cast<GpuRelay*>(blocks_.back().get());
}

char* Mailbox::addMirror(const Gpu& gpu, size_t size, bool forGraph) {
  return blocks_.emplace_back(forGraph ? takePinned(gpu, size) : pinned::takeAhead(size)).get();
}

void Mailbox::end(GpuBatch::Ending ending) const {
  get()->batch.ending = ending;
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
