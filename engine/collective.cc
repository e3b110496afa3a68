#include "engine/collective.h"

#include <algorithm>

#include "engine/group.h"

namespace regloo {
namespace {

auto lowerBound(std::vector<std::unique_ptr<Channel>>& channels, int rank) {
  return std::lower_bound(channels.begin(), channels.end(), rank,
                          [](const auto& channel, int wanted) { return channel->rank < wanted; });
}

}  // namespace

Collective::Collective(Group& group, Agenda& agenda)
    : Operation(group, agenda, kCollective), round_(agenda, host_), express_(agenda) {}

void Collective::reshape(const gloo::Call& call) {
  scheduledSegment_.reset();
  express_.clear();
  runs_ = 0;
  shape_.emplace(call, group.rank(), group.topology(), group.forcedAlgorithm());
  host_.prepare(shape_->arithmetic(), call.elementSize);
  if (agenda_.explanations) {
    agenda_.explanations->ofShape(group, *shape_, call.algorithm);
  }
}

void Collective::prepare(const gloo::Call& call) {
  shape_->checkBuffers(call);
  input_ = static_cast<const char*>(call.input);
  inputBlocks_ = call.inputBlocks;
  output_ = static_cast<char*>(call.output);
  host_.setFunction(call.function);
  gpu_.reset();
  if (call.stream.isCuda()) {
    gpu_ = onGpu([&] { return openGpuCall(call, *shape_, group.size(), agenda_); });
    if (shape_->alternates()) {
      scheduledSegment_.reset();
    }
  }
  executor_ = gpu_ ? nullptr : &round_;
}

void Collective::begin(const Key& key) {
  key_ = key;
  segment_ = nextRound_ = stepsToSkip_ = 0;
  inRound_ = false;
  dissent_.reset();
}

bool Collective::runExpress(Patience patience) {
  // Compiling pays only for a shape that recurs. The user's function might throw.
  if (!express_.usable()) {
    if (++runs_ != 2 || shape_->plan().segments != 1 || !scheduledSegment_ ||
        shape_->call().op == gloo::Op::Custom || shape_->call().stream.isCuda()) {
      return false;
    }
    FrameHeader frame{};
    frame.kind = FrameKind::Data;
    frame.flags = kFirst | kLast;
    frame.space = key_.space;
    frame.word = fingerprint().bits();
    express_.compile(schedule_, shape_->call().elementSize, frame, group);
  }
  if (!express_.usable() || inputBlocks_ != nullptr) {
    return false;
  }
  if (express_.run(key_, input_, output_, host_, patience)) {
    return true;
  }
  stepsToSkip_ = express_.stepsDone();
  for (const Member* receiver : express_.receivers()) {
    channelTo(receiver->rank).outbox.coverEarlierFrames();
  }
  return false;
}

void Collective::end() {
  leaveGpu();
  for (Channel* channel : open_) {
    channel->close();
  }
  open_.clear();
  if (hostScratch_.size() > 0) {
    if (hostScratch_.size() > agenda_.spareScratch.size()) {
      std::swap(hostScratch_, agenda_.spareScratch);
    }
    hostScratch_ = {};
  }
}

bool Collective::advance() {
  if (dissent_) {
    throw Dissent(*dissent_);
  }
  try {
    if ((executor_ == nullptr && !awaitGpu()) || !runSchedules()) {
      return false;
    }
  } catch (const WrongLength& wrong) {
    reportWrongLength(wrong);
  }
  if (gpu_ && !gpu_->finish()) {
    wake();
    return false;
  }
  return std::all_of(open_.begin(), open_.end(),
                     [](Channel* channel) { return channel->outbox.departed(); });
}

bool Collective::awaitGpu() {
  if (!gpu_->ready()) {
    wake();
    return false;
  }
  input_ = gpu_->input();
  output_ = gpu_->output();
  executor_ = gpu_->executor() != nullptr ? gpu_->executor() : &round_;
  return true;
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
      buildSchedule(call, group.topology(), plan, group.rank(), segment_, schedule_);
      scheduledSegment_ = segment_;
    }
    if (nextRound_ < schedule_.roundCount()) {
      break;
    }
  }
  if (nextRound_ == 0 && schedule_.scratchCount() + schedule_.wideCount() > 0) {
    reserveScratch();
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
      executor_->addSource(portFor(source));
    }
    for (const Operand& destination : schedule_.destinations(step)) {
      executor_->addDestination(portFor(destination));
    }
  }
  return true;
}

void Collective::reserveScratch() {
  const gloo::Call& call = shape_->call();
  const size_t wideBytes = schedule_.wideCount() * partialSizeOf(call, shape_->plan());
  const size_t scratchAt = divideRoundingUp(wideBytes, kCacheLine) * kCacheLine;
  const size_t bytes = scratchAt + schedule_.scratchCount() * call.elementSize;
  if (executor_ == &round_ && hostScratch_.size() == 0) {
    std::swap(hostScratch_, agenda_.spareScratch);
  }
  wide_ = executor_ == &round_ ? hostScratch_.reserve(bytes) : gpu_->scratch(bytes);
  scratch_ = wide_ + scratchAt;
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
            nullptr, encoding};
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

Channel& Collective::channelTo(int rank) {
  auto place = lowerBound(channels_, rank);
  if (place == channels_.end() || (*place)->rank != rank) {
    place = channels_.insert(place, std::make_unique<Channel>(rank, *this, agenda_));
  }
  Channel& channel = **place;
  if (!channel.isOpen()) {
    channel.open(group.reach(rank), key_, fingerprint().bits());
    open_.push_back(&channel);
  }
  return channel;
}

bool Collective::adopt(std::unique_ptr<Inbox>& stream) {
  if (stream->first().key() != key_) {
    return false;
  }
  const int rank = stream->source().rank;
  if (const Fingerprint theirs(stream->first().word); !fingerprint().agreesWith(theirs)) {
    dissent_.emplace(rank, theirs);
  }
  channelTo(rank).adopt(stream);
  wake();
  return true;
}

Channel* Collective::findChannel(const FrameHeader& header) {
  if (header.key() != key_) {
    return nullptr;
  }
  const auto rank = static_cast<int>(header.source);
  const auto place = lowerBound(channels_, rank);
  const bool found = place != channels_.end() && (*place)->rank == rank && (*place)->isOpen();
  return found ? place->get() : nullptr;
}

Inbox* Collective::inboxFor(const FrameHeader& header) {
  const Channel* const channel = findChannel(header);
  return channel != nullptr && channel->inbox().opened() ? &channel->inbox() : nullptr;
}

Outbox* Collective::outboxFor(const FrameHeader& header) {
  Channel* const channel = findChannel(header);
  return channel != nullptr ? &channel->outbox : nullptr;
}

std::vector<int> Collective::awaited() const {
  std::vector<int> ranks;
  for (const Channel* channel : open_) {
    if (channel->inbox().starved() || channel->outbox.waiting()) {
      ranks.push_back(channel->rank);
    }
  }
  return ranks;
}

std::vector<int> Collective::partners() const {
  std::vector<int> ranks;
  if (segment_ == shape_->plan().segments) {
    return ranks;
  }
  Schedule schedule;
  buildSchedule(shape_->call(), group.topology(), shape_->plan(), group.rank(), segment_, schedule);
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
  if (call.collective != gloo::CollectiveKind::Gatherv &&
      call.collective != gloo::CollectiveKind::Alltoallv) {
    throw Fault(gloo::MakeString(
        "Ranks disagree on ", key_.describe(), ". ", group.nameOf(group.rank()), " passed ",
        call.stream.isCuda() ? "a" : "no", " CUDA stream, and ", group.nameOf(wrong.rank),
        " has divided the data differently.", " Pass a stream on all ranks, or on none."));
  }
  const size_t* const counts =
      call.collective == gloo::CollectiveKind::Alltoallv ? call.receiveCounts : call.counts;
  const size_t expected = counts != nullptr ? counts[wrong.rank] : call.count;
  const ptrdiff_t sent =
      static_cast<ptrdiff_t>(expected) + wrong.excess / static_cast<ptrdiff_t>(call.elementSize);
  const std::string kind = fingerprint().describe(group.size(), fingerprint());
  throw Fault(gloo::MakeString(
      "Ranks disagree on ", key_.describe(), ". rank ", wrong.rank, ": ", kind, " sending ",
      wrong.whole ? "" : "more than ", sent, " elements to rank ", group.rank(), "; rank ",
      group.rank(), ": ", kind, " expecting ", expected, ". Make the counts of ",
      group.nameOf(wrong.rank), " and ", group.nameOf(group.rank()), " match."));
}

}  // namespace regloo
