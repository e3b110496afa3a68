#include "engine/exec/gpu/lending.h"

namespace regloo::gpu {
namespace {

constexpr size_t kPiecesInFlight = 2;
constexpr std::chrono::milliseconds kPatience{100};

}  // namespace

class Lending::Piece final : public GpuCopy {
 public:
  Piece(std::shared_ptr<cuda::Pool> pool, cuda::Arena::Block block)
      : pool_(std::move(pool)), block_(std::move(block)) {}

  char* data() const { return block_.get(); }
  size_t size() const { return cuda::Arena::sizeOf(block_); }
  void quarantine() const noexcept override { pool_->retire(); }

  uint32_t job = 0;  // That which fills it.

 private:
  std::shared_ptr<cuda::Pool> pool_;
  cuda::Arena::Block block_;
};

bool Lending::hasPieces() {
  std::erase_if(pieces_, [](const auto& entry) { return entry.second.expired(); });
  return !pieces_.empty();
}

std::shared_ptr<Lending::Piece> Lending::pieceAt(size_t position) {
  if (const auto known = pieces_.find(position); known != pieces_.end()) {
    if (auto piece = known->second.lock()) {
      return piece;
    }
  }
  // A destination that lags behind the others must not wait for their pieces.
  hasPieces();
  const auto held =
      static_cast<size_t>(std::distance(pieces_.begin(), pieces_.lower_bound(position)));
  if (held >= kPiecesInFlight) {
    return nullptr;
  }
  constexpr size_t kLeast = kLeastLentBytes;
  const size_t share = cuda::Pool::kRoundBytes / kPiecesInFlight / sendingSteps;
  cuda::Arena::Block block = resources_.pool->takeCopy(
      std::min(bytes - position, std::max(share / kLeast * kLeast, kLeast)), /*needy=*/held == 0);
  if (!block) {
    return nullptr;
  }
  auto piece = std::make_shared<Piece>(resources_.pool, std::move(block));
  pieces_[position] = piece;
  piece->job = resources_.queue.push(cuda::copyJob(piece->data(), data + position, piece->size()),
                                     cuda::Gpu::kInward);
  return piece;
}

bool Loan::choose(Outbox& outbox) {
  Peer* const peer = outbox.borrower();
  if (peer == nullptr) {
    return false;
  }
  region_ = lending_.overwritten ? nullptr : cuda::Region::holding(lending_.data, lending_.bytes);
  inPlace_ = region_ != nullptr;
  if (!inPlace_ && resources_.pool && !resources_.pool->retired()) {
    region_ = resources_.pool->region();
  }
  if (!region_ || !region_->canBeShared() ||
      !peer->gpuRegions().share(*peer, region_->id(), region_->mappedBytes(), region_->file(),
                                region_)) {
    resources_.note("staged through the host, because it has no GPU memory that it can share");
    return false;
  }
  return true;
}

Loan::State Loan::advance(Outbox& outbox, bool& moved) {
  if (stage_ == Stage::New) {
    if (!choose(outbox)) {
      return State::Refused;
    }
    stage_ = Stage::Offered;
    moved = true;
  }
  if (stage_ == Stage::Offered) {
    const std::optional<bool> accepted =
        outbox.offerLoan({region_->id(), inPlace_}, lending_.bytes);
    if (!accepted) {
      return State::Waiting;
    }
    moved = true;
    if (!*accepted) {
      resources_.note("staged through the host, because the receiver cannot read this GPU");
      return State::Refused;
    }
    stage_ = inPlace_ ? Stage::InPlace : Stage::Copying;
    resources_.note(inPlace_
                        ? "read in place by the receiver's GPU, because it is the library's"
                        : "through the pool on the GPU, because the receiver shares this host");
    if (inPlace_) {
      outbox.lendInPlace(lending_.data - region_->data(), lending_.bytes);
    }
  }
  if (stage_ == Stage::Copying) {
    return lendCopies(outbox, moved);
  }
  if (!outbox.released()) {
    return State::Waiting;
  }
  outbox.endLoan(lent_ = lending_.bytes);
  moved = true;
  return State::Finished;
}

Loan::State Loan::lendCopies(Outbox& outbox, bool& moved) {
  for (; !copying_.empty() && resources_.queue.finished(copying_.front()->job, cuda::Gpu::kInward);
       copying_.pop_front()) {
    const auto& piece = copying_.front();
    lent_ += piece->size();
    outbox.lendCopy(piece, piece->data() - region_->data(), piece->size(), lent_ == lending_.bytes);
    moved = true;
  }
  if (lent_ == lending_.bytes) {
    return State::Finished;
  }
  while (copied_ < lending_.bytes) {
    auto piece = lending_.pieceAt(copied_);
    if (!piece) {
      outbox.awaitReleases();
      break;
    }
    copied_ += piece->size();
    copying_.push_back(std::move(piece));
    moved = true;
  }
  if (copying_.empty() && !lending_.hasPieces() && resources_.pool->stalled(kPatience)) {
    resources_.note("staged through the host, because other calls hold the pool on the GPU");
    outbox.endLoan(0);
    moved = true;
    return State::Refused;
  }
  return State::Busy;
}

}  // namespace regloo::gpu
