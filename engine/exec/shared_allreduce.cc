#include "engine/exec/shared_allreduce.h"

#include <algorithm>
#include <cstring>

namespace regloo {
namespace {

// The terms and the sum stay in the first-level cache until the sum has been copied to all.
constexpr size_t kTileBytes = 4096;

/// Whether every rank's schedule begins by sending to all others, and sums in a single step.
bool suits(const CallShape& shape, const Topology& topology) {
  const gloo::AlgorithmKind algorithm = shape.plan().algorithm;
  return shape.call().collective == gloo::CollectiveKind::Allreduce &&
         shape.outputBytes() >= heap::kLeastSharedBytes &&
         (algorithm == gloo::AlgorithmKind::OneShot || algorithm == gloo::AlgorithmKind::TwoShot) &&
         topology.size() > 1 && topology.hostCount() == 1 && topology.sharedMemory();
}

}  // namespace

void SharedAllreduce::reshape(const CallShape& shape, const Topology& topology, int rank) {
  shape_ = &shape;
  topology_ = &topology;
  rank_ = rank;
  bytes_ = suits(shape, topology) ? shape.outputBytes() : 0;
  ranks_.resize(bytes_ > 0 ? topology.size() : 0);
  order_.clear();
}

void SharedAllreduce::planParts() {
  const size_t elementSize = shape_->call().elementSize;
  const size_t size = ranks_.size();
  parts_.clear();
  Schedule schedule;
  for (size_t segment = 0; segment < shape_->plan().segments; segment++) {
    buildSchedule(shape_->call(), *topology_, shape_->plan(), rank_, segment, schedule);
    for (const Step& step : schedule.round(0)) {
      if (step.sourceCount != size) {
        continue;
      }
      const size_t begin = schedule.destinations(step)[0].index;
      // In one shot every rank would sum it all. Cuts at such multiples are on cache lines.
      const auto cut = [&](size_t rank) {
        return rank == size ? step.count : step.count / size * rank / kCacheLine * kCacheLine;
      };
      const bool whole = shape_->plan().algorithm == gloo::AlgorithmKind::TwoShot;
      parts_.push_back({(begin + (whole ? 0 : cut(rank_))) * elementSize,
                        (begin + (whole ? step.count : cut(rank_ + 1))) * elementSize});
      order_.clear();
      for (const Operand& source : schedule.sources(step)) {
        order_.push_back(source.isPeer() ? static_cast<int>(source.index) : rank_);
      }
    }
  }
  terms_.resize(size);
}

void SharedAllreduce::offer() {
  bool reached = true;
  for (const Rank& rank : ranks_) {
    // All are asked, so that all are ready for the next call.
    reached &= rank.channel == nullptr || rank.channel->outbox.sharesHeap();
  }
  if (!reached) {
    return end();
  }
  for (const Rank& rank : ranks_) {
    if (rank.channel != nullptr) {
      rank.channel->outbox.share(input_, output_);
    }
  }
  stage_ = Stage::Meeting;
  part_ = position_ = 0;
}

// Whether all ranks share their buffers, once that is known.
std::optional<bool> SharedAllreduce::meet() {
  bool complete = true;
  for (const Rank& rank : ranks_) {
    if (rank.channel == nullptr) {
      continue;
    }
    const auto shared = rank.channel->inbox().shared();
    if (shared && *shared == nullptr) {
      return false;
    }
    if (shared && (*shared)->size != bytes_) {
      throw WrongLength(rank.channel->rank, static_cast<ptrdiff_t>((*shared)->size - bytes_), true);
    }
    complete &= shared.has_value();
  }
  return complete ? std::optional(true) : std::nullopt;
}

void SharedAllreduce::findBuffers() {
  for (Rank& rank : ranks_) {
    if (rank.channel != nullptr) {
      Inbox& inbox = rank.channel->inbox();
      char* const heap = inbox.heap();
      const Reference& shared = **inbox.shared();
      rank.input = heap + shared.source;
      rank.output = heap + shared.result;
    }
  }
}

void SharedAllreduce::sumSlice() {
  const size_t elementSize = shape_->call().elementSize;
  const size_t slice = std::max<size_t>(sliceBytes() / elementSize, 1) * elementSize;
  combiner_.bypassCache(false);
  for (size_t done = 0; part_ < parts_.size() && done < slice;) {
    const size_t at = std::max(position_, parts_[part_].begin);
    const size_t bytes = std::min(slice, parts_[part_].end - at);
    if (combiner_.isShareable(order_.size())) {
      Workers::forEachRun(bytes / elementSize, elementSize, [&](size_t first, size_t count) {
        std::array<FoldSource, HostCombiner::kMostSharedSources> terms;
        sum(at + first * elementSize, count * elementSize, {terms.data(), order_.size()});
      });
    } else {
      sum(at, bytes, terms_);
    }
    done += bytes;
    position_ = at + bytes;
    if (position_ == parts_[part_].end) {
      part_++;
      position_ = 0;
    }
  }
}

void SharedAllreduce::sum(size_t begin, size_t size, std::span<FoldSource> terms) const {
  const size_t elementSize = shape_->call().elementSize;
  const size_t tileBytes = std::max<size_t>(kTileBytes / elementSize, 1) * elementSize;
  const DefaultFloatingPointMode mode;
  for (size_t at = begin; at < begin + size; at += tileBytes) {
    const size_t bytes = std::min(tileBytes, begin + size - at);
    for (size_t term = 0; term < order_.size(); term++) {
      terms[term].data = ranks_[order_[term]].input + at;
    }
    char* const total = ranks_[rank_].output + at;
    combiner_.combine(mode, {total}, terms, bytes / elementSize);
    for (const Rank& rank : ranks_) {
      if (rank.channel != nullptr) {
        std::memcpy(rank.output + at, total, bytes);
      }
    }
  }
}

// Another call has made some of these pages private, so the others' sums have not shown up there.
void SharedAllreduce::fetchOthersParts() const {
  size_t begin = 0;
  for (const Part& own : parts_) {
    if (own.begin < own.end) {
      output_.fetch(begin, own.begin);
      begin = own.end;
    }
  }
  output_.fetch(begin, bytes_);
}

std::optional<Executor::State> SharedAllreduce::advance() {
  const auto channels = [&](auto visit) {
    for (const Rank& rank : ranks_) {
      if (rank.channel != nullptr) {
        visit(*rank.channel);
      }
    }
  };
  if (stage_ == Stage::Meeting) {
    const std::optional<bool> shared = meet();
    if (!shared) {
      return Executor::State::Waiting;
    }
    if (!*shared) {
      channels([](Channel& channel) { channel.outbox.withdraw(); });
      end();
      return std::nullopt;
    }
    if (order_.empty()) {
      planParts();
    }
    stage_ = Stage::Summing;
  }
  if (stage_ == Stage::Summing) {
    findBuffers();
    sumSlice();
    if (part_ < parts_.size()) {
      return Executor::State::Busy;
    }
    findBuffers();  // Confirms what has been read.
    channels([](Channel& channel) { channel.inbox().releaseShared(); });
    stage_ = Stage::Parting;
  }
  bool released = true;
  channels([&](Channel& channel) { released &= channel.outbox.released(); });
  if (released && !output_.isShared()) {
    fetchOthersParts();
  }
  return released ? Executor::State::Finished : Executor::State::Waiting;
}

}  // namespace regloo
