#include "transport/rdma/ibverbs/rma_queue_pair.h"

#include <algorithm>

#include "common/bytes.h"
#include "transport/rdma/ibverbs/statuses.h"

namespace regloo::ibverbs {
namespace {

// One piece is registered while those before it travel.
constexpr size_t kPieceBytes = size_t{2} << 20;
constexpr uint32_t kDepth = 4;

// The address of a queue pair follows it.
struct Note {
  uint32_t epoch;
  uint32_t stage;
};

// The link's packets have just used this route, so it is rarely slow to resolve.
void connectPatiently(QueuePair& pair, std::string_view address) {
  constexpr int kMostAttempts = 3;
  for (int attempt = 1;; attempt++) {
    try {
      return pair.connect(address);
    } catch (const gloo::transport::Congested&) {
      if (attempt == kMostAttempts) {
        throw;
      }
    }
  }
}

}  // namespace

RmaQueuePairs::RmaQueuePairs(Nic& nic)
    : nic(nic),
      stage(nic.pool->data(nic.pool->take(rdma::Pool::kLarge, 0).value()),
            nic.pool->packetBytes()) {}

void RmaQueuePairs::onCompletion(const ibv_wc& completion) {
  if (const auto rmaPair = connected.find(completion.wr_id); rmaPair != connected.end()) {
    rmaPair->second->onCompletion(completion);
  }
}

class RmaQueuePair::Job final : public Move {
 public:
  Job(RmaQueuePair& owner, const Order& order)
      : rmaPair(&owner), order(order), key(Key::of(order)) {
    rmaPair->jobs_.insert(this);
  }

  ~Job() override {
    if (rmaPair != nullptr) {
      if (posted > done) {
        rmaPair->renew();
      }
      rmaPair->jobs_.erase(this);
    }
  }

  bool finished() override {
    if (rmaPair != nullptr && failure.empty() && done < order.size) {
      rmaPair->advance(*this);
    }
    if (done < order.size && !failure.empty()) {
      throw gloo::IoException(failure);
    }
    return done == order.size;
  }

  RmaQueuePair* rmaPair;
  const Order order;
  const Key key;
  size_t posted = 0;
  size_t done = 0;
  std::string failure;
};

RmaQueuePair::~RmaQueuePair() {
  disconnect();
  for (Job* const job : jobs_) {
    job->rmaPair = nullptr;
    job->failure = "the link has closed";
  }
}

std::unique_ptr<Move> RmaQueuePair::move(const Move::Order& order) {
  return std::make_unique<Job>(*this, order);
}

void RmaQueuePair::advance(Job& job) {
  link_.progress();
  if (!pair_ && failure_.empty()) {
    renew();
  }
  if (!failure_.empty()) {
    job.failure = failure_;
  }
  while (peerConnected_ && job.failure.empty() && job.posted < job.order.size && postPiece(job)) {
  }
}

bool RmaQueuePair::postPiece(Job& job) {
  if (pieces_.size() == kDepth || rmaPairs_.pieces == kMostPieces) {
    return false;
  }
  const bool writes = job.order.writes;
  char* data = job.order.local + job.posted;
  size_t size = std::min({job.order.size - job.posted, kPieceBytes, pair_->mostMessageBytes()});
  const ibv_mr* region = job.order.memory != nullptr
                             ? registrationOf(rmaPairs_.nic, *job.order.memory)
                             : rmaPairs_.nic.findEnrolled(data, size);
  Registration registration = region != nullptr ? Registration()
                                                : Registration(rmaPairs_.nic, data, size,
                                                               writes ? 0 : IBV_ACCESS_LOCAL_WRITE);
  if (registration.region) {
    region = registration.region.get();
    size = region->length;
  }
  const bool staged = region == nullptr;
  if (staged) {
    if (rmaPairs_.staging || job.posted > job.done) {
      return false;  // What completes may leave room to register the next piece.
    }
    rmaPairs_.staging = true;
    size = std::min(size, rmaPairs_.stage.size());
    std::copy_n(data, writes ? size : 0, rmaPairs_.stage.data());
    data = rmaPairs_.stage.data();
    region = rmaPairs_.nic.poolRegion.get();
  }
  ibv_send_wr request{};
  request.wr_id = id_;
  request.send_flags = IBV_SEND_SIGNALED;
  request.opcode = writes ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
  request.wr.rdma = {job.key.address + job.order.offset + job.posted,
                     static_cast<uint32_t>(job.key.remoteKey)};
  pieces_.push_back({&job, size, std::move(registration), staged});
  rmaPairs_.pieces++;
  job.posted += size;
  pair_->post(request, data, size, region->lkey);
  return true;
}

void RmaQueuePair::onCompletion(const ibv_wc& completion) {
  const Piece& piece = pieces_.front();
  Job& job = *piece.job;
  if (completion.status == IBV_WC_SUCCESS) {
    if (piece.staged && !job.order.writes) {
      std::copy_n(rmaPairs_.stage.data(), piece.size, job.order.local + job.done);
    }
    job.done += piece.size;
    return retireOldest();
  }
  // A flush means that a move of the peer's has ended the connection.
  if (completion.status != IBV_WC_WR_FLUSH_ERR) {
    job.failure = explain(completion);
  }
  renew();
}

void RmaQueuePair::retireOldest() {
  rmaPairs_.staging &= !pieces_.front().staged;
  rmaPairs_.pieces--;
  pieces_.pop_front();
}

void RmaQueuePair::disconnect() {
  rmaPairs_.connected.erase(id_);
  pair_.reset();
  connected_ = peerConnected_ = false;
  for (; !pieces_.empty(); retireOldest()) {
    Job& job = *pieces_.front().job;
    job.posted = job.done;
  }
}

void RmaQueuePair::begin(uint32_t epoch) {
  disconnect();
  epoch_ = epoch;
  pair_.emplace(rmaPairs_.nic, QueuePair::Use::Moves, kDepth);
  rmaPairs_.connected[id_ = rmaPairs_.nextId++] = this;
}

void RmaQueuePair::renew() noexcept try {
  try {
    begin(epoch_ + 1);
    tell(Stage::Created);
  } catch (const std::exception& error) {
    giveUp(error.what());
  }
} catch (const std::bad_alloc&) {
  failure_ = "out of memory";  // Short enough to need none.
}

void RmaQueuePair::tell(Stage stage) {
  link_.tell(std::string(viewOf(Note{epoch_, static_cast<uint32_t>(stage)})) +
             (stage == Stage::Failed ? failure_ : pair_->address()));
}

void RmaQueuePair::giveUp(const std::string& cause) {
  disconnect();
  failure_ = cause;
  tell(Stage::Failed);
}

void RmaQueuePair::hear(std::string_view note) {
  ByteReader in(note);
  const auto head = in.value<Note>();
  note = in.rest();
  if (note.empty()) {
    throw gloo::IoException("it sent a malformed note");
  }
  const auto stage = static_cast<Stage>(head.stage);
  if (stage == Stage::Failed) {
    disconnect();
    failure_ = "on the peer, " + std::string(note);
  }
  if (!failure_.empty() || head.epoch < epoch_) {
    return;
  }
  try {
    if (head.epoch > epoch_ || !pair_) {
      begin(head.epoch);
    }
    if (!std::exchange(connected_, true)) {
      connectPatiently(*pair_, note);
      tell(Stage::Connected);
    }
    peerConnected_ |= stage == Stage::Connected;
  } catch (const gloo::IoException& error) {
    giveUp(error.what());
  }
}

}  // namespace regloo::ibverbs
