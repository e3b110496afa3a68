#include "python/backend/backend.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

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

size_t bytesOf(int64_t size, size_t elementSize) {
  TORCH_CHECK_VALUE(size >= 0 && static_cast<size_t>(size) <= INT64_MAX / elementSize,
                    "A tensor cannot have ", size, " elements.");
  return size * elementSize;
}

gloo::DeviceStream streamOn(at::Device device) {
  if (!device.is_cuda()) {
    return {};
  }
  const c10::Stream stream = currentStream(device);
  if (stream.id() == 0) {
    stream.query();  // Makes the GPU's context current, which tells whose default stream it is.
  }
  return static_cast<CUstream_st*>(stream.native_handle());
}

/// Freeing GPU memory waits for the GPU, which would spoil a capture. So that is left for later.
void release(std::shared_ptr<char> memory, at::Device device) {
  static auto& postponed = *new std::vector<std::shared_ptr<char>>;
  static std::mutex mutex;
  if (device.is_cuda()) {
    std::vector<std::shared_ptr<char>> due;
    const std::lock_guard guard(mutex);
    postponed.push_back(std::move(memory));
    if (!gloo::isCapturing(static_cast<CUstream_st*>(currentStream(device).native_handle()))) {
      due.swap(postponed);
    }
  }
}

at::Tensor tensorOver(std::shared_ptr<char> memory, int64_t size, at::TensorOptions options) {
  char* const data = memory.get();
  return at::from_blob(
      data, {size},
      [memory = std::move(memory), device = options.device()](void* /*data*/) mutable {
        release(std::move(memory), device);
      },
      options);
}

}  // namespace

Backend::Backend(const StorePointer& store, int rank, int size, std::chrono::milliseconds timeout,
                 Origin origin, bool queued)
    : c10d::Backend(rank, size), origin_(std::move(origin)), queued_(queued), timeout_(timeout) {
  const WithoutGil unlocked;
  group_ = translated("connecting", rank, [&] {
    auto context = meet(store, rank, size, timeout, origin_.global ? origin_.members : Members());
    if (!origin_.members.empty()) {
      requireSameMembers(*context, origin_.members);
    }
    return std::make_shared<Group>(std::move(context));
  });
  init();
}

std::string Backend::linkTo(int rank) {
  const WithoutGil unlocked;
  return translated("link_to", rank_, [&] { return group_->context().linkTo(rank); });
}

Backend::OptionsPointer Backend::getBackendOptions() {
  return c10::make_intrusive<Options>(timeout_.load(), queued_);
}

void Backend::setTimeout(std::chrono::milliseconds timeout) {
  const WithoutGil unlocked;
  translated("set_timeout", rank_, [&] { group_->setTimeout(timeout); });
  timeout_ = timeout;
}

c10d::ErrorType Backend::getError() {
  return group_->hasFailed() ? c10d::ErrorType::COMM_ERROR : c10d::ErrorType::SUCCESS;
}

bool Backend::queuesUnder(const OptionsPointer& options) const {
  const auto* const ours = dynamic_cast<const Options*>(options.get());
  return ours != nullptr ? ours->queued : queued_;
}

c10::intrusive_ptr<c10d::Backend> Backend::split(const StorePointer& store,
                                                 const std::vector<int>& ranks,
                                                 const OptionsPointer& options) {
  const auto own = std::find(ranks.begin(), ranks.end(), rank_);
  if (own == ranks.end()) {
    return nullptr;
  }
  Origin origin{Members(ranks.begin(), ranks.end()), origin_.global};
  if (origin_.global && !origin_.members.empty()) {
    for (int64_t& member : origin.members) {
      member = origin_.members.at(member);
    }
  }
  return c10::make_intrusive<Backend>(
      store, static_cast<int>(own - ranks.begin()), static_cast<int>(ranks.size()),
      options ? options->timeout : timeout_.load(), std::move(origin), queuesUnder(options));
}

c10::intrusive_ptr<c10d::Backend> Backend::merge(const StorePointer& store,
                                                 const OptionsPointer& options, const int& rank,
                                                 const int& size) {
  return c10::make_intrusive<Backend>(store, rank, size,
                                      options ? options->timeout : timeout_.load(), Origin(),
                                      queuesUnder(options));
}

void Backend::abort() {
  const WithoutGil unlocked;
  translated("abort", rank_, [&] { group_->abort(); });
}

void Backend::shutdown() {
  const WithoutGil unlocked;
  try {
    if (queued_) {
      copies_->await(kShutdownPatience);
    }
    group_->close(kShutdownPatience);
    buffers_->close();
  } catch (const gloo::InvalidOperationException&) {  // NOLINT(bugprone-empty-catch)
    // A forked child has nothing to close.
  }
}

at::Tensor Backend::allocateTensor(long size, at::TensorOptions options) {
  const c10::OptionalDeviceGuard onIt(options.device());
  // Only torch can keep memory for a graph's replays.
  if (options.device().is_cuda() ? gloo::isCapturing(streamOn(options.device()))
                                 : !options.device().is_cpu()) {
    return at::empty({size}, options);
  }
  const size_t bytes = bytesOf(size, options.dtype().itemsize());
  return tensorOver(buffers_->take(group_->context(), bytes, streamOn(options.device()),
                                   options.device().is_cpu() ? -1 : onIt.current_device()->index()),
                    size, options);
}

at::Tensor Backend::zeros(int64_t size, at::ScalarType type, at::Device device) {
  TORCH_CHECK_VALUE(device.is_cpu() || device.is_cuda(), "regloo has no memory on ", device, ".");
  const c10::OptionalDeviceGuard onIt(device);
  const auto buffer = std::make_shared<gloo::SharedBuffer<char>>(
      group_->context().allocate<char>(bytesOf(size, c10::elementSize(type)), streamOn(device)));
  return tensorOver({buffer, buffer->data()}, size, at::dtype(type).device(device));
}

Backend::Pending Backend::launch(Job::Kind kind, const Request& request, Build build) {
  const char* const name = request.title + std::strlen(kName) + 1;
  const WithoutGil unlocked;
  return translated(name, rank_, [&] {
    const at::Device device = request.inputs.empty() ? at::kCPU : request.inputs.front().device();
    const auto job =
        std::make_shared<Job>(group_, copies_, kind, name, device, request.results,
                              request.timeout.count() < 0 ? timeout_.load() : request.timeout);
    job->considerQueueing(queued_, request.async);
    const auto work =
        c10::make_intrusive<Work>(job, request.type, request.title, request.inputs, ++calls_);
    {
      const at::AutoDispatchBelowADInplaceOrView withoutAutograd;
      build(*job);
    }
    job->submit(/*awaited=*/!request.async);
    if (job->isQueued()) {
      job->waitFor(std::chrono::milliseconds(0));  // Later jobs then need not wait for it.
    }
    if (request.async && work->isProfiled()) {
      job->attend();
    }
    const std::lock_guard guard(coalescedMutex_);
    if (coalesced_) {
      coalesced_->push_back(job);
    }
    return Pending(work);
  });
}

void Backend::startCoalescing() {
  const std::lock_guard guard(coalescedMutex_);
  if (!coalesced_) {
    coalesced_.emplace();
  }
}

Backend::Pending Backend::endCoalescing() {
  std::unique_lock lock(coalescedMutex_);
  auto jobs = std::exchange(coalesced_, std::nullopt);
  lock.unlock();
  TORCH_CHECK(jobs, "Coalescing was ended without having been started.");
  Tensors results;
  for (const auto& job : *jobs) {
    results.insert(results.end(), job->results().begin(), job->results().end());
  }
  const auto kind =
      std::ranges::any_of(*jobs, &Job::finishesInOrder) ? Job::Kind::Marker : Job::Kind::Local;
  return launch(kind, {c10d::OpType::COALESCED, "regloo:coalesced", results, results},
                [&](Job& all) {
                  for (auto& job : *jobs) {
                    all.include(std::move(job));
                  }
                });
}

Backend::Pending Backend::launchBarrier(Job::Kind kind, const c10d::BarrierOptions& options) {
  return launch(kind,
                {c10d::OpType::BARRIER, "regloo:barrier", {}, {}, options.timeout, options.asyncOp},
                [](Job& job) { collectives::barrier(job); });
}

Backend::Pending Backend::barrier(const c10d::BarrierOptions& options) {
  return launchBarrier(Job::Kind::Barrier, options);
}

// Every barrier that times out names all ranks that are missing, on all that are not. This one
// starts at once, so that its timeout holds while an earlier collective is stuck.
void Backend::monitoredBarrier(const c10d::BarrierOptions& options, bool /*waitAllRanks*/) {
  launchBarrier(Job::Kind::Collective, options)->wait();
}

}  // namespace regloo::pytorch
