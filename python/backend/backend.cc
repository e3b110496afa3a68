#include "python/backend/backend.h"

#include <ATen/core/LegacyTypeDispatch.h>

#include "python/backend/collectives.h"
#include "python/backend/errors.h"
#include "python/backend/interpreter.h"
#include "python/backend/meeting.h"
#include "python/backend/work.h"

namespace regloo::pytorch {
namespace {

// Long enough for what is merely under way. A group is also destroyed after an error, when a
// collective may never finish.
constexpr std::chrono::seconds kShutdownPatience{2};

template <typename Action>
auto translated(const char* call, int rank, Action action) {
  try {
    return action();
  } catch (const std::exception&) {
    std::rethrow_exception(translateError(call, rank));
  }
}

}  // namespace

Backend::Backend(const StorePointer& store, int rank, int size, std::chrono::milliseconds timeout)
    : c10d::Backend(rank, size), timeout_(timeout) {
  const WithoutGil unlocked;
  membership_->context =
      translated("connecting", rank, [&] { return meet(store, rank, size, timeout); });
  init();
}

std::string Backend::linkTo(int rank) {
  const WithoutGil unlocked;
  return translated("link_to", rank_, [&] { return membership_->context->linkTo(rank); });
}

Backend::OptionsPointer Backend::getBackendOptions() {
  return c10::make_intrusive<Options>(timeout_.load());
}

void Backend::setTimeout(std::chrono::milliseconds timeout) {
  const WithoutGil unlocked;
  const std::lock_guard guard(messageMutex_);
  translated("set_timeout", rank_, [&] { membership_->context->setTimeout(timeout); });
  timeout_ = timeout;
}

c10d::ErrorType Backend::getError() {
  return membership_->failed ? c10d::ErrorType::COMM_ERROR : c10d::ErrorType::SUCCESS;
}

c10::intrusive_ptr<c10d::Backend> Backend::split(const StorePointer& store,
                                                 const std::vector<int>& ranks,
                                                 const OptionsPointer& options) {
  const auto own = std::find(ranks.begin(), ranks.end(), rank_);
  if (own == ranks.end()) {
    return nullptr;
  }
  return merge(store, options, static_cast<int>(own - ranks.begin()),
               static_cast<int>(ranks.size()));
}

c10::intrusive_ptr<c10d::Backend> Backend::merge(const StorePointer& store,
                                                 const OptionsPointer& options, const int& rank,
                                                 const int& size) {
  return c10::make_intrusive<Backend>(store, rank, size,
                                      options ? options->timeout : timeout_.load());
}

void Backend::abort() {
  membership_->failed = true;
  translated("abort", rank_, [&] { membership_->context->abort(); });
}

void Backend::shutdown() {
  const WithoutGil unlocked;
  const auto deadline = std::chrono::steady_clock::now() + kShutdownPatience;
  try {
    for (const auto& job : unfinishedCollectives()) {
      job->waitFor(std::chrono::ceil<std::chrono::milliseconds>(deadline -
                                                                std::chrono::steady_clock::now()));
    }
    membership_->context->closeConnections();
  } catch (const gloo::InvalidOperationException&) {
    // A forked child has nothing to close.
  }
}

Backend::Pending Backend::launch(const Request& request, c10::function_ref<void(Job&)> build) {
  const char* const name = request.title + std::strlen(kName) + 1;
  return translated(name, rank_, [&] {
    const at::Device device = request.inputs.empty() ? at::kCPU : request.inputs.front().device();
    const auto job =
        std::make_shared<Job>(membership_, name, device, request.results,
                              request.timeout.count() < 0 ? timeout_.load() : request.timeout);
    const uint64_t number = ++calls_;
    // If building fails halfway, this keeps the buffers of what has started.
    Pending work =
        c10::make_intrusive<Work>(job, request.type, request.title, request.inputs, number);
    try {
      const at::AutoDispatchBelowADInplaceOrView withoutAutograd;
      if (!c10d::isP2POp(request.type) && request.type != c10d::OpType::COALESCED) {
        job->joinChain(number);
      }
      build(*job);
    } catch (const std::exception&) {
      job->noteError();
      throw;
    }
    if (request.async && job->needsAttention()) {
      job->attend();
    }
    remember(job, !c10d::isP2POp(request.type));
    return work;
  });
}

void Backend::remember(const std::shared_ptr<Job>& job, bool collective) {
  const std::lock_guard guard(jobsMutex_);
  if (coalesced_) {
    coalesced_->push_back(job);
  }
  if (collective) {
    if (collectives_.size() == collectives_.capacity()) {
      std::erase_if(collectives_, [](const auto& earlier) { return earlier.expired(); });
      collectives_.reserve(2 * collectives_.size());
    }
    collectives_.push_back(job);
  }
}

std::vector<std::shared_ptr<Job>> Backend::unfinishedCollectives() {
  std::unique_lock lock(jobsMutex_);
  const std::vector<std::weak_ptr<Job>> earlier = std::exchange(collectives_, {});
  lock.unlock();
  std::vector<std::shared_ptr<Job>> unfinished;
  for (const auto& weak : earlier) {
    if (std::shared_ptr<Job> job = weak.lock(); job && !job->finished()) {
      unfinished.push_back(std::move(job));
    }
  }
  return unfinished;
}

void Backend::startCoalescing() {
  const std::lock_guard guard(jobsMutex_);
  if (!coalesced_) {
    coalesced_.emplace();
  }
}

Backend::Pending Backend::endCoalescing() {
  std::unique_lock lock(jobsMutex_);
  auto jobs = std::exchange(coalesced_, std::nullopt);
  lock.unlock();
  TORCH_CHECK(jobs, "Coalescing was ended without having been started.");
  Tensors results;
  for (const auto& job : *jobs) {
    results.insert(results.end(), job->results().begin(), job->results().end());
  }
  return launch({c10d::OpType::COALESCED, "regloo:coalesced", results, results}, [&](Job& all) {
    for (auto& job : *jobs) {
      all.dependOn(std::move(job));
    }
  });
}

// As with the gloo backend, it ends only after this rank's earlier collectives.
Backend::Pending Backend::barrier(const c10d::BarrierOptions& options) {
  return launch({c10d::OpType::BARRIER, "regloo:barrier", {}, {}, options.timeout, options.asyncOp},
                [&](Job& job) {
                  collectives::barrier(job);
                  for (auto& earlier : unfinishedCollectives()) {
                    job.dependOn(std::move(earlier));
                  }
                });
}

// Every barrier that times out names all ranks that are missing, on all that are not.
void Backend::monitoredBarrier(const c10d::BarrierOptions& options, bool /*waitAllRanks*/) {
  barrier(options)->wait();
}

}  // namespace regloo::pytorch
