#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/progress/engine.h"
#include "gloo/common/store.h"

namespace regloo {

/// How the ranks of a new group learn each other's records, and who may call meanwhile.
class StartUp {
 public:
  StartUp(Engine& engine, Group& group) : engine_(engine), group_(group) {}
  StartUp(const StartUp&) = delete;
  StartUp& operator=(const StartUp&) = delete;
  ~StartUp();

  /// Whether all ranks are known beforehand to be on this host, so that no port need be opened.
  bool oneHost = false;
  /// Whether they have turned out to be.
  bool metOnOneHost();
  /// In the size of a Gloo address.
  std::vector<char> record();
  void introduce(int rank, std::span<const char> record);
  /// Exchanges records with all other ranks, and returns once all of them have done so.
  void connect(gloo::IStore& store, std::chrono::milliseconds timeout,
               const std::string& runId = {});
  /// The same, over a connected group whose ranks are the same.
  void connect(StartUp& backing, std::chrono::milliseconds timeout);

 private:
  Record publish();
  void introduce(Record record);
  void finish(std::chrono::milliseconds timeout);

  Engine& engine_;
  Group& group_;
  bool published_ = false;
  std::optional<Connector::Opening> opening_;
};

}  // namespace regloo
