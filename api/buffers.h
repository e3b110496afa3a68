#pragma once

#include <memory>

#include "engine/communicator.h"
#include "gloo/transport/buffer.h"
#include "gloo/transport/unbound_buffer.h"

namespace regloo {

std::unique_ptr<gloo::transport::UnboundBuffer> makeUnboundBuffer(
    std::shared_ptr<Communicator> communicator, std::chrono::milliseconds timeout, void* ptr,
    size_t size);

/// Where a bound buffer sits.
struct Binding {
  std::shared_ptr<Communicator> communicator;
  int peer;
  int slot;
  std::chrono::milliseconds timeout;
};

std::unique_ptr<gloo::transport::Buffer> makeSendBuffer(Binding binding, void* ptr, size_t size);
/// Throws EnforceNotMet if the slot has a receive buffer already.
std::unique_ptr<gloo::transport::Buffer> makeRecvBuffer(Binding binding, void* ptr, size_t size);

/// A message over part of a buffer. Throws EnforceNotMet if that is out of range.
Message messageOver(void* ptr, size_t size, size_t offset, size_t length, uint64_t tag);

}  // namespace regloo
