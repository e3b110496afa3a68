#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "common/deadline.h"
#include "transport/rdma/completion_poller.h"
#include "transport/rdma/gpus.h"
#include "transport/rdma/side_channel.h"

namespace regloo::rdma {

/// What the links of one transport share.
struct Site {
  std::optional<CompletionPoller> poller;
  std::string refusal;  ///< Why there is no poller.
  /// When each call that is still being set up was greeted.
  std::vector<Clock::time_point> settingUp;
  bool probeFailed = false;
  std::set<size_t> silentRails;  ///< Later links do not wait long for these, if another rail works.
  bool warnedOfDrop = false;
  Gpus gpus;
};

std::unique_ptr<Link> makeLink(Site& site, std::unique_ptr<Link> socket, bool dialled);

}  // namespace regloo::rdma
