#include "engine/exec/host_executor.h"

#include <span>

#include "engine/pack/payload.h"

namespace regloo {

void HostExecutor::reset() {
  steps_.clear();
  sources_.clear();
  destinations_.clear();
}

void HostExecutor::addStep(size_t bytes, Encoding result, bool trailsPrevious) {
  const bool trails = trailsPrevious && !steps_.empty();
  for (size_t index = trails ? steps_.back().firstDestination : destinations_.size();
       index < destinations_.size(); index++) {
    destinations_[index].message.overwritten = true;
  }
  steps_.push_back({bytes, result, trails, sources_.size(), destinations_.size()});
}

void HostExecutor::addSource(Port port) {
  Step& step = steps_.back();
  sources_.push_back({port, port.channel != nullptr ? port.channel->receives.planned++ : 0});
  // A lone local source is the result as it stands.
  step.gathered = ++step.sourceCount == 1 && port.channel == nullptr;
  step.result = step.gathered ? port.memory : nullptr;
  step.residual = port.residual;
  step.formed = step.gathered ? step.bytes : 0;
}

void HostExecutor::addDestination(Port port) {
  Step& step = steps_.back();
  if (port.channel == nullptr) {
    if (!step.gathered && step.result == nullptr) {
      step.result = port.memory;
      step.residual = port.residual;
      step.rounding = port.packing;
    }
    if (port.memory == step.result || step.bytes == 0) {
      return;
    }
  } else if (++step.peerDestinations == 2) {
    step.bodyId = net_.takeBodyIds(step.bytes);
  }
  step.destinationCount++;
  destinations_.push_back({port, port.channel != nullptr ? port.channel->sends.planned++ : 0,
                           Outgoing{.data = step.result,
                                    .size = step.bytes,
                                    .packing = port.packing,
                                    .residual = step.residual}});
}

HostExecutor::State HostExecutor::advance() {
  bool moved = false;
  bool finished = true;
  const Step* previous = nullptr;
  for (Step& step : steps_) {
    if (!step.finished) {
      const size_t limit = step.trailsPrevious ? previous->delivered : step.bytes;
      moved |= !step.gathered && gather(step, limit);
      moved |= deliver(step, limit);
      finished &= step.finished;
    }
    previous = &step;
  }
  net_.moved |= moved;
  return finished ? State::Finished : moved ? State::Busy : State::Waiting;
}

// Takes one piece from all the sources, and writes the result below `limit`.
bool HostExecutor::gather(Step& step, size_t limit) {
  const std::span sources(&sources_[step.firstSource], step.sourceCount);
  for (const Source& source : sources) {
    if (source.port.channel != nullptr && source.port.channel->receives.finished != source.turn) {
      return false;
    }
  }
  const size_t left = step.bytes - step.gatheredBytes;
  const size_t most =
      std::min(limit - step.gatheredBytes, std::max(sliceBytes(), step.encoding.elementSize));
  const bool plainReceive = sources.size() == 1 && most > 0 && !copiesPastCache(step);
  const std::optional<size_t> taken =
      plainReceive ? sources[0].port.channel->read(step.result + step.gatheredBytes, left, most,
                                                   limit - step.gatheredBytes)
                   : combinePiece(step, most);
  if (!taken) {
    return false;
  }
  step.gatheredBytes += *taken;
  step.gathered = step.gatheredBytes == step.bytes;
  if (step.rounding) {
    round(step);
  } else {
    step.formed = step.gatheredBytes;
  }
  for (const Source& source : sources) {
    if (step.gathered && source.port.channel != nullptr) {
      source.port.channel->receives.finished++;
    }
  }
  return true;
}

// The last elements of a result fill no block, and are sent as they are.
void HostExecutor::round(Step& step) {
  step.formed += quantise(step.rounding, step.result + step.formed,
                          step.gatheredBytes - step.formed, residualAt(step.residual, step.formed));
  if (step.gathered) {
    step.formed = step.bytes;
  }
}

// What is to be sent on had better stay in the cache.
bool HostExecutor::copiesPastCache(const Step& step) const {
  return combiner_.bypassesCache() && step.destinationCount == 0 &&
         sources_[step.firstSource].port.channel->inbox().sharesMemory();
}

std::optional<size_t> HostExecutor::combinePiece(Step& step, size_t most) {
  const std::span sources(&sources_[step.firstSource], step.sourceCount);
  const size_t left = step.bytes - step.gatheredBytes;
  // Sizes are those of the result. A copy need not stop between elements.
  const bool copies = sources.size() == 1;
  const Encoding result = copies ? Encoding() : step.encoding;
  const auto encodingOf = [&](const Source& source) {
    return copies ? result : source.port.encoding;
  };
  size_t size = most;
  pieces_.clear();
  // Every source is asked, even after one has nothing, so that all are awaited at once.
  for (const Source& source : sources) {
    const Encoding its = encodingOf(source);
    if (source.port.channel == nullptr) {
      pieces_.push_back({source.port.memory + its.sizeOf(step.gatheredBytes, result), its.partial});
    } else if (const auto arrived =
                   source.port.channel->peek(its.sizeOf(left, result), its.elementSize)) {
      pieces_.push_back({arrived->data, its.partial});
      size = std::min(size, result.sizeOf(arrived->size, its));
    }
  }
  const size_t count = size / result.elementSize;
  size = count * result.elementSize;
  if (pieces_.size() < sources.size() || (size == 0 && left > 0)) {
    return std::nullopt;
  }
  if (size > 0 && copies) {
    combiner_.copy(step.result + step.gatheredBytes, pieces_[0].data, size);
  } else if (size > 0) {
    combiner_.combine(DefaultFloatingPointMode(),
                      {step.result + step.gatheredBytes, result.partial}, pieces_, count);
  }
  for (const Source& source : sources) {
    if (source.port.channel != nullptr) {
      source.port.channel->consume(count * encodingOf(source).elementSize);
    }
  }
  return size;
}

// Gives one more piece of the result to each destination that can take it.
bool HostExecutor::deliver(Step& step, size_t limit) {
  bool moved = false;
  step.finished = step.gathered;
  step.delivered = step.formed;
  for (size_t index = 0; index < step.destinationCount; index++) {
    Destination& destination = destinations_[step.firstDestination + index];
    Outgoing& message = destination.message;
    Channel* const channel = destination.port.channel;
    if (!message.finished && (step.gathered || message.sent < step.formed)) {
      if (channel == nullptr) {
        moved |= copyPiece(step, destination, limit);
      } else if (channel->sends.finished == destination.turn) {
        message.bodyId = step.bodyId;
        moved |= channel->outbox.send(message, step.formed);
        channel->sends.finished += message.finished ? 1 : 0;
      }
    }
    step.finished &= message.finished;
    step.delivered = std::min(step.delivered, message.sent);
  }
  return moved;
}

bool HostExecutor::copyPiece(const Step& step, Destination& destination, size_t limit) {
  Outgoing& copy = destination.message;
  const size_t size = std::min(std::min(step.formed, limit) - copy.sent, sliceBytes());
  if (size > 0) {
    combiner_.copy(destination.port.memory + copy.sent, copy.data + copy.sent, size);
    copy.sent += size;
    copy.finished = copy.sent == copy.size;
  }
  return size > 0;
}

}  // namespace regloo
