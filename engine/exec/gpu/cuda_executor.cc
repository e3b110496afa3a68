#include "engine/exec/gpu/cuda_executor.h"

#include "engine/base/overlap.h"

namespace regloo::gpu {

size_t CudaExecutor::Step::released() const {
  size_t least = standing ? bytes : forming.formed();
  for (const Departure& departure : departures) {
    least = std::min(least, departure.sender.released());
  }
  for (const Copy& copy : copies) {
    least = std::min(least, copy.forming.formed());
  }
  return least;
}

void CudaExecutor::addStep(size_t bytes, Encoding result, bool trailsPrevious) {
  Step* const trailed = trailsPrevious && !steps_.empty() ? &steps_.back() : nullptr;
  steps_.emplace_back(resources_, arithmetic_, bytes, result).trailed = trailed;
}

void CudaExecutor::addSource(Port port) {
  Step& step = steps_.back();
  const size_t index = step.forming.sourceCount();
  if (port.channel != nullptr) {
    step.arrivals.push_back({port.channel, port.channel->receives.planned++, index});
    step.forming.addMessage(port.encoding);
  } else {
    step.forming.addLocalSource(port.memory, port.encoding);
  }
  step.standing = index == 0 && port.channel == nullptr;
  step.result = step.standing ? port.memory : nullptr;
  step.residual = port.residual;
}

void CudaExecutor::addDestination(Port port) {
  Step& step = steps_.back();
  if (port.channel != nullptr) {
    if (!step.lending) {
      step.lending.emplace(resources_, step.result, step.bytes);
      sendingSteps_++;
    }
    step.departures.emplace_back(port, resources_, *step.lending, step.residual);
  } else if (step.bytes > 0) {
    place(step, port);
  }
}

void CudaExecutor::place(Step& step, const Port& port) {
  char* const memory = port.memory;
  if (!step.standing && step.result == nullptr) {
    step.result = memory;
    step.residual = port.residual;
    step.forming.round(port.packing, port.residual);
  } else if (memory != step.result) {
    step.copies.emplace_back(memory, resources_, step.bytes).forming.addLocalSource(step.result);
  }
  if (step.trailed != nullptr && !overlap(step.trailed->result, step.bytes, memory, step.bytes)) {
    step.trailed = nullptr;  // The call is not in place.
  } else if (step.trailed != nullptr && step.trailed->lending) {
    step.trailed->lending->overwritten = true;
  }
}

Executor::State CudaExecutor::advance() {
  moved_ = busy_ = false;
  bool finished = true;
  for (Step& step : steps_) {
    if (!step.finished) {
      advance(step);
      finished &= step.finished;
    }
  }
  net_.moved |= moved_;
  return finished ? State::Finished : moved_ || busy_ ? State::Busy : State::Waiting;
}

void CudaExecutor::advance(Step& step) {
  const size_t limit = step.trailed != nullptr ? step.trailed->released() : step.bytes;
  for (const Arrival& arrival : step.arrivals) {
    if (Turns& turns = arrival.channel->receives; turns.finished == arrival.turn) {
      moved_ |= step.forming.receive(arrival.source, arrival.channel->inbox());
      turns.finished += step.forming.received(arrival.source) ? 1 : 0;
    }
  }
  moved_ |= !step.standing && step.forming.form(step.result, limit);
  busy_ |= step.forming.busy();
  step.finished = step.standing || step.forming.finished();
  // An empty step delivers only after every source has arrived.
  if (step.finished || step.bytes > 0) {
    deliver(step, step.standing ? step.bytes : step.forming.formed(), limit);
  }
}

void CudaExecutor::deliver(Step& step, size_t formed, size_t limit) {
  for (auto& [channel, turn, sender] : step.departures) {
    step.lending->sendingSteps = sendingSteps_;
    if (channel.sends.finished == turn) {
      moved_ |= sender.advance(channel.outbox, formed);
      channel.sends.finished += sender.finished() ? 1 : 0;
    }
    busy_ |= sender.busy();
    step.finished &= sender.finished();
  }
  for (auto& [destination, forming] : step.copies) {
    moved_ |= forming.form(destination, std::min(formed, limit));
    busy_ |= forming.busy();
    step.finished &= forming.finished();
  }
}

}  // namespace regloo::gpu
