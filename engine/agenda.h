#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "common/aligned_buffer.h"
#include "common/list.h"
#include "common/settings.h"
#include "engine/explanations.h"
#include "engine/trace.h"
#include "gloo/transport/link.h"

namespace regloo {

class Lookout;
class Operation;
class Peer;

/// Bytes that others may make us hold. Each taker gets a share of what is left, so that a few get
/// plenty, and very many add only the floor each.
class Budget {
 public:
  Budget(size_t total, size_t divisor, size_t floor)
      : total_(total), divisor_(divisor), floor_(floor) {}

  size_t take() {
    const size_t share = std::max(floor_, (total_ - std::min(total_, taken_)) / divisor_);
    taken_ += share;
    return share;
  }
  void giveBack(size_t share) { taken_ -= share; }

 private:
  size_t total_;
  size_t divisor_;
  size_t floor_;
  size_t taken_ = 0;
};

/// What one engine has to do next, and the resources that its parts share.
struct Agenda {
  List<Operation> unchecked;  ///< As `timed`, before their time has been looked at.
  List<Operation> inFlight;
  List<Lookout> alerted;
  List<Operation> runnable;
  List<Operation> timed;  ///< Operations that something is to be done about if they take long.
  List<Peer> watched;     ///< Peers to read from, write to or flush.

  bool moved = false;     ///< The present pass has achieved something.
  bool peerLost = false;  ///< Operations have yet to hear of it.
  bool alertedAnew = false;
  bool crowded = false;  ///< This machine has more ranks than cores.

  std::string acceptFailure;  ///< Why callers have been kept waiting for long, if they are.

  /// Links to close once nobody sleeps on them.
  std::vector<std::unique_ptr<gloo::transport::Link>> retired;
  size_t openLinks = 0;
  /// Takes note of a new link, so that `retire` will need no memory.
  std::unique_ptr<gloo::transport::Link> track(std::unique_ptr<gloo::transport::Link> link) {
    if (link) {
      retired.reserve(retired.size() + openLinks + 1);
      openLinks++;
    }
    return link;
  }
  void retire(std::unique_ptr<gloo::transport::Link>&& link) {
    if (link) {
      retired.push_back(std::move(link));
      openLinks--;
    }
    moved = true;
  }

  /// Work was interrupted for lack of memory, so the engine must break down before it goes on.
  bool outOfMemory = false;
  /// For work that would leave the engine inconsistent if it stopped halfway.
  template <typename Work>
  decltype(auto) critical(Work work) {
    try {
      return work();
    } catch (const std::bad_alloc&) {
      outOfMemory = true;
      throw;
    }
  }
  /// The same, where nothing may be thrown.
  template <typename Work>
  void cleanUp(Work work) noexcept {
    try {
      work();
    } catch (const std::exception&) {
      outOfMemory = true;
    }
  }

  Budget credit{size_t{4} << 20, 8, size_t{2} << 10};    ///< For data sent unasked, by peer.
  Budget windows{size_t{4} << 20, 2, size_t{16} << 10};  ///< For grants, by stream.
  AlignedBuffer spareScratch;

  const bool gpuLoans = readSwitch(kCudaIpcSetting).value_or(true);
  // Null unless asked for.
  const std::unique_ptr<Explanations> explanations = Explanations::fromSettings();
  const std::unique_ptr<Trace> trace = Trace::fromSettings();

  /// An id for each byte of a message that several peers get: see Link::send.
  uint64_t takeBodyIds(size_t bytes) { return std::exchange(nextBodyId, nextBodyId + bytes); }
  uint64_t nextBodyId = 1;
};

}  // namespace regloo
