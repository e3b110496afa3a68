#include "engine/ops/collective.h"

#include <algorithm>

#include "engine/exec/gpu_needs.h"
#include "engine/pack/payload.h"

namespace regloo {
namespace {

auto lowerBound(std::vector<std::unique_ptr<Channel>>& channels, int rank) {
  return std::lower_bound(channels.begin(), channels.end(), rank,
                          [](const auto& channel, int wanted) { return channel->rank < wanted; });
}

bool isAwaited(const Channel* channel) {
  return channel->inbox().starved() || channel->outbox.waiting();
}

}  // namespace

Collective::Collective(const OperationContext& context)
    : Operation(context, Kind::Collective), round_(context.net, host_), inline_(context.net) {}

void Collective::reshape(const gloo::Call& call) {
  scheduledSegment_.reset();
  inline_.clear();
  runs_ = 0;
  shape_.emplace(call, roster().rank(), roster().topology(), roster().ownRecord().forced);
  host_.prepare(shape_->arithmetic(), shape_->call().elementSize);
  shared_.reshape(*shape_, roster().topology(), roster().rank());
  if (context_.scheduler.explanations) {
    context_.scheduler.explanations->ofShape(roster(), *shape_, call.algorithm);
  }
}

void Collective::prepare(const gloo::Call& call) {
  shape_->checkBuffers(call);
  input_ = static_cast<const char*>(call.input);
  inputBlocks_ = call.inputBlocks;
  output_ = static_cast<char*>(call.output);
  residual_ = call.residual;
  host_.setFunction(call.function);
  executor_ = &round_;
}

void Collective::useGpu(std::shared_ptr<GpuTask> task) {
  gpu = std::move(task);
  executor_ = gpu ? nullptr : &round_;
  if (shape_->alternates()) {
    scheduledSegment_.reset();
  }
}

void Collective::begin(const Key& key) {
  key_ = key;
  segment_ = nextRound_ = stepsToSkip_ = 0;
  begun_ = inRound_ = false;
  mismatch_.reset();
}

bool Collective::runInline(SpinWait& spin) {
  // Compiling pays only for a shape that recurs. The user's function might throw.
  if (!inline_.usable()) {
    if (++runs_ != 2 || shape_->plan().segments != 1 || !scheduledSegment_ ||
        shape_->plan().quantises || shape_->call().op == gloo::Op::Custom ||
        shape_->call().stream.isCuda()) {
      return false;
    }
    FrameHeader frame{};
    frame.kind = FrameKind::Data;
    frame.flags = kFirst | kLast;
    frame.space = key_.space;
    frame.word = fingerprint().bits();
    inline_.compile(schedule_, shape_->call().elementSize, frame, roster());
  }
  const bool mayRefer =
      inline_.longestMessage() >= heap::kLeastSharedBytes && roster().topology().sharedMemory() &&
      roster().topology().hostCount() == 1 && heap::Span(input_, shape_->inputBytes());
  if (!inline_.usable() || inputBlocks_ != nullptr || mayRefer) {
    return false;
  }
  begun_ = true;
  if (inline_.run(key_, input_, output_, host_, spin)) {
    return true;
  }
  stepsToSkip_ = inline_.stepsDone();
  for (const Member* receiver : inline_.receivers()) {
    channelTo(receiver->rank).outbox.coverEarlierFrames();
  }
  return false;
}

void Collective::releaseBuffers() noexcept {
  for (Channel* channel : open_) {
    channel->outbox.revoke();
    context_.net.oom.cleanUp([&] { channel->inbox().letGo(); });
  }
  buffers_.clear();
  shared_.end();
}

void Collective::end() {
  releaseBuffers();
  for (Channel* channel : open_) {
    channel->close();
  }
  open_.clear();
  if (hostScratch_.size() > 0) {
    if (hostScratch_.size() > context_.scheduler.spareScratch.size()) {
      std::swap(hostScratch_, context_.scheduler.spareScratch);
    }
    hostScratch_ = {};
  }
}

bool Collective::advance() {
  if (mismatch_) {
    throw CallMismatch(*mismatch_);
  }
  try {
    if ((executor_ == nullptr && !awaitGpu()) || !runShared() || !runSchedules()) {
      return false;
    }
  } catch (const WrongLength& wrong) {
    reportWrongLength(wrong);
  }
  if (gpu && !gpu->finish()) {
    wake();
    return false;
  }
  return std::ranges::all_of(open_, [](Channel* channel) {
    if (channel->inbox().takeReleased()) {
      channel->outbox.coverEarlierFrames();
    }
    return channel->outbox.departed();
  });
}

bool Collective::awaitGpu() {
  if (!gpu->ready()) {
    wake();
    return false;
  }
  input_ = gpu->input();
  output_ = gpu->output();
  executor_ = gpu->executor() != nullptr ? gpu->executor() : &round_;
  return true;
}

// Returns whether the schedules, or what is left of them, are next.
bool Collective::runShared() {
  if (!std::exchange(begun_, true) && inputBlocks_ == nullptr) {
    shared_.begin(input_, output_, [this](int rank) -> Channel& { return channelTo(rank); });
  }
  const auto state = shared_.active() ? shared_.advance() : std::nullopt;
  if (state == Executor::State::Busy) {
    context_.net.moved = true;
    wake();
  } else if (state == Executor::State::Finished) {
    shared_.end();
    for (const Channel* channel : open_) {
      // Each rank reads its share of the other's buffer, and writes it back.
      const size_t bytes = 2 * shape_->outputBytes() / roster().size();
      roster().member(channel->rank).traffic.send(bytes);
      roster().member(channel->rank).traffic.receive(bytes);
    }
    segment_ = shape_->plan().segments;
  }
  return !shared_.active();
}

bool Collective::runSchedules() {
  while (inRound_ || startNextRound()) {
    const Executor::State state = executor_->advance();
    inRound_ = state != Executor::State::Finished;
    if (inRound_) {
      if (state == Executor::State::Busy) {
        wake();
      }
      return false;
    }
  }
  return true;
}

bool Collective::startNextRound() {
  const gloo::Call& call = shape_->call();
  for (;; segment_++, nextRound_ = 0) {
    if (segment_ == shape_->plan().segments) {
      return false;
    }
    if (scheduledSegment_ != segment_) {
      Plan plan = shape_->plan();
      plan.root = shape_->alternates() ? static_cast<int>(key_.ordinal % 2) : 0;
      buildSchedule(call, roster().topology(), plan, roster().rank(), segment_, schedule_);
      scheduledSegment_ = segment_;
    }
    if (nextRound_ < schedule_.roundCount()) {
      break;
    }
  }
  if (nextRound_ == 0 && schedule_.scratchCount() + schedule_.wideCount() > 0) {
    reserveScratch();
  }
  if (!gpu && segment_ == 0 && nextRound_ == 0) {
    buffers_.set(CallBuffers::kOutput, output_, shape_->outputBytes());
    buffers_.set(CallBuffers::kInput, input_, inputBlocks_ != nullptr ? 0 : shape_->inputBytes());
  }
  host_.bypassCache(shape_->outputBytes() >= kUncachedBytes &&
                    nextRound_ + 1 == schedule_.roundCount());
  executor_->reset();
  for (const Step& step : schedule_.round(nextRound_++)) {
    if (stepsToSkip_ > 0) {
      stepsToSkip_--;
      continue;
    }
    const Encoding result = encodingOf(step.partial);
    executor_->addStep(step.count * result.elementSize, result, step.trailsPrevious);
    for (const Operand& source : schedule_.sources(step)) {
      const Executor::Port port = portFor(source);
      if (source.isPeer()) {
        trafficWith(source).receive(step.count * port.encoding.elementSize);
      }
      executor_->addSource(port);
    }
    for (const Operand& destination : schedule_.destinations(step)) {
      Executor::Port port = portFor(destination);
      port.packing = packingOf(step, destination);
      if (destination.isPeer()) {
        trafficWith(destination).send(step.count * port.encoding.elementSize);
      }
      executor_->addDestination(port);
    }
  }
  return true;
}

void Collective::reserveScratch() {
  const ScratchLayout layout(*shape_, schedule_);
  if (executor_ == &round_ && hostScratch_.size() == 0) {
    std::swap(hostScratch_, context_.scheduler.spareScratch);
  }
  if (layout.bytes > hostScratch_.size()) {
    buffers_.clear(CallBuffers::kScratch);
  }
  wide_ = executor_ == &round_ ? hostScratch_.reserve(layout.bytes) : gpu->scratch();
  scratch_ = wide_ + layout.narrowAt;
  buffers_.set(CallBuffers::kScratch, hostScratch_.data(), hostScratch_.size());
}

Encoding Collective::encodingOf(int partial) const {
  const gloo::Call& call = shape_->call();
  return {partial != 0 ? partialSizeOf(call, shape_->plan()) : call.elementSize, partial};
}

Executor::Port Collective::portFor(const Operand& operand) {
  const gloo::Call& call = shape_->call();
  const Encoding encoding = encodingOf(operand.partial);
  const auto at = [&](const void* buffer, size_t index) -> Executor::Port {
    // Schedules never write the input.
    return {const_cast<char*>(static_cast<const char*>(buffer)) + index * encoding.elementSize,
            nullptr,
            encoding,
            {},
            residual_ != nullptr ? residual_ + index : nullptr};
  };
  switch (operand.kind) {
    case Operand::Input:
      return inputBlocks_ != nullptr && call.count > 0
                 ? at(inputBlocks_[operand.index / call.count], operand.index % call.count)
                 : at(input_, operand.index);
    case Operand::Output: return at(output_, operand.index);
    case Operand::Scratch: return at(scratch_, operand.index);
    case Operand::Wide: return at(wide_, operand.index);
    default: return {nullptr, &channelTo(static_cast<int>(operand.index)), encoding};
  }
}

// All ranks of a lossy allreduce get the same bits, as the one that finishes a sum rounds it first,
// and sending it then changes nothing.
Packing Collective::packingOf(const Step& step, const Operand& destination) const {
  const gloo::Call& call = shape_->call();
  const bool quantises = shape_->plan().quantises;
  Packing packing = shape_->packing();
  if (!destination.isPeer()) {
    const bool finishes = call.collective == gloo::CollectiveKind::Allreduce &&
                          step.sourceCount > 1 && step.partial == 0;
    return quantises && finishes && packing.isLossy() ? packing : Packing();
  }
  if (packing && encodingOf(step.partial).elementSize != call.elementSize) {
    packing = packingFor(gloo::DataType::Float32, call.compression);
  }
  const Topology& topology = roster().topology();
  const bool rounds = quantises && topology.hostOf(static_cast<int>(destination.index)) !=
                                       topology.hostOf(roster().rank());
  return packing.isLossy() && !rounds ? Packing(packing.type(), gloo::Compression::Auto) : packing;
}

Channel& Collective::channelTo(int rank) {
  auto place = lowerBound(channels_, rank);
  if (place == channels_.end() || (*place)->rank != rank) {
    place = channels_.insert(place, std::make_unique<Channel>(rank, *this, buffers_, context_.net));
  }
  Channel& channel = **place;
  if (!channel.isOpen()) {
    channel.open(roster().reach(rank), key_, fingerprint().bits());
    open_.push_back(&channel);
  }
  return channel;
}

void Collective::adopt(std::unique_ptr<Inbox>& stream) {
  const int rank = stream->source().rank;
  if (const Fingerprint theirs(stream->first().word); !fingerprint().agreesWith(theirs)) {
    mismatch_.emplace(rank, theirs);
  }
  channelTo(rank).adopt(stream);
  wake();
}

Outbox* Collective::outboxTo(int rank) {
  const auto place = lowerBound(channels_, rank);
  const bool found = place != channels_.end() && (*place)->rank == rank && (*place)->isOpen();
  return found ? &(*place)->outbox : nullptr;
}

std::vector<int> Collective::awaited() const {
  std::vector<int> ranks;
  for (const Channel* channel : open_) {
    if (isAwaited(channel)) {
      ranks.push_back(channel->rank);
    }
  }
  return ranks;
}

int Collective::firstAwaited() const {
  const auto channel = std::ranges::find_if(open_, isAwaited);
  return channel != open_.end() ? (*channel)->rank : -1;
}

std::vector<int> Collective::partners() const {
  std::vector<int> ranks;
  if (segment_ == shape_->plan().segments) {
    return ranks;
  }
  Schedule schedule;
  buildSchedule(shape_->call(), roster().topology(), shape_->plan(), roster().rank(), segment_,
                schedule);
  for (size_t round = 0; round < schedule.roundCount(); round++) {
    for (const Step& step : schedule.round(round)) {
      for (const auto operands : {schedule.sources(step), schedule.destinations(step)}) {
        for (const Operand& operand : operands) {
          if (operand.isPeer()) {
            ranks.push_back(static_cast<int>(operand.index));
          }
        }
      }
    }
  }
  return ranks;
}

// The fingerprints agree, so either each rank knows only its own counts, or the ranks have cut the
// call into segments for different kinds of memory.
void Collective::reportWrongLength(const WrongLength& wrong) const {
  const gloo::Call& call = shape_->call();
  if (!hasPrivateCounts(call.collective)) {
    throw Disagreement(
        {wrong.rank, roster().rank()},
        gloo::MakeString("Ranks disagree on ", key_.describe(), ". ", roster().ownName(),
                         " passed ", call.stream.isCuda() ? "a" : "no", " CUDA stream, and ",
                         roster().nameOf(wrong.rank), " has divided the data differently.",
                         " Pass a stream on all ranks, or on none."));
  }
  const size_t* const counts =
      call.collective == gloo::CollectiveKind::Alltoallv ? call.receiveCounts : call.counts;
  const size_t expected = counts != nullptr ? counts[wrong.rank] : call.count;
  const ptrdiff_t sent =
      static_cast<ptrdiff_t>(expected) + wrong.excess / static_cast<ptrdiff_t>(call.elementSize);
  const std::string kind = fingerprint().describe(roster().size(), fingerprint());
  throw Disagreement(
      {wrong.rank, roster().rank()},
      gloo::MakeString("Ranks disagree on ", key_.describe(), ". rank ", wrong.rank, ": ", kind,
                       " sending ", wrong.whole ? "" : "more than ", sent, " elements to rank ",
                       roster().rank(), "; rank ", roster().rank(), ": ", kind, " expecting ",
                       expected, ". Make the counts of ", roster().nameOf(wrong.rank), " and ",
                       roster().ownName(), " match."));
}

}  // namespace regloo
