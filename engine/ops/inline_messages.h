#pragma once

#include "engine/base/spin_wait.h"
#include "engine/ops/messages.h"

// The small-message path for a blocking send or receive: one frame, and no operation.
namespace regloo {

/// Returns false, having done nothing, unless the message fits one frame that can go now.
bool sendInline(Member& destination, const Message& message, uint32_t serial);

/// The size of the message. Nothing, unless it is the next frame and comes during the wait.
std::optional<size_t> receiveInline(const Member& source, uint32_t group, const Message& message,
                                    SpinWait& spin);

}  // namespace regloo
