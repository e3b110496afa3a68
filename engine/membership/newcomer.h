#pragma once

#include <optional>
#include <string>

#include "engine/membership/entrance.h"
#include "engine/membership/pending_group.h"

namespace regloo {

/// Takes a process into a running job, on the calling thread. It waits in the Lobby that the store
/// names, and looks for another if that one's rank dies.
class Newcomer final : ControlHandler {
 public:
  Newcomer(Engine& engine, const JobStore& job, gloo::AlgorithmKind forced);
  Newcomer(const Newcomer&) = delete;
  Newcomer& operator=(const Newcomer&) = delete;
  ~Newcomer();

  /// Throws an IoException if no job has let it in within the timeout.
  Subgroup join(std::chrono::milliseconds timeout);
  /// Whether the job that it has joined keeps off the network.
  bool oneHost() const { return !opening_; }

 private:
  struct Visit : ControlExchange {
    using ControlExchange::ControlExchange;
    bool over() const { return sentAway || peer.lost(); }
    bool sentAway = false;
    std::optional<Seat> offer;  // That has yet to be answered.
    std::string table;
    bool welcomed = false;
  };

  void hear(Peer& peer, const FrameHeader& header, const std::string& payload) override;
  void onPeerLost() override {}
  void knockUnlessWaiting(const Record& lobby);
  void accept(const Seat& seat);
  Subgroup enter();
  std::string describeDelay() const;

  Engine& engine_;
  const std::shared_ptr<gloo::IStore> store_;
  RecordStore records_;
  Record own_;
  GroupHandle group_{nullptr, {&engine_}};
  std::optional<Connector::Opening> opening_;
  std::optional<Visit> visit_;
  std::string obstacle_;  // To the latest lobby that could not be reached.
  std::optional<Dispatcher::Subscription> subscription_;
};

}  // namespace regloo
