#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "gloo/common/abi.h"
#include "gloo/transport/remote_key.h"

GLOO_NAMESPACE_BEGIN
namespace transport {

/// As a timeout: the one that the context had when it connected. Any other negative timeout is
/// an EnforceNotMet.
constexpr std::chrono::milliseconds kUnsetTimeout = std::chrono::milliseconds(-1);

/// Memory for tagged sends and receives with any rank. Offsets and lengths are in bytes. Posted
/// operations progress in the background; a send completes once its receiver has the message.
/// After the buffer is destroyed, the memory is never touched.
class GLOO_API UnboundBuffer {
 public:
  /// As a length: the rest of the buffer.
  static constexpr size_t kUnspecifiedByteCount = std::numeric_limits<size_t>::max();

  UnboundBuffer(void* ptr, size_t size) : ptr(ptr), size(size) {}
  virtual ~UnboundBuffer();

  virtual void send(int dstRank, uint64_t slot, size_t offset = 0,
                    size_t nbytes = kUnspecifiedByteCount) = 0;
  /// The message may be shorter than `nbytes`.
  virtual void recv(int srcRank, uint64_t slot, size_t offset = 0,
                    size_t nbytes = kUnspecifiedByteCount) = 0;
  /// Takes one message, from whichever of the ranks sent first.
  virtual void recv(std::vector<int> srcRanks, uint64_t slot, size_t offset = 0,
                    size_t nbytes = kUnspecifiedByteCount) = 0;

  /// Each wait takes one completion, and stores its peer in `rank` unless that is null. It returns
  /// false if it was aborted. A timeout throws IoException and fails the whole context.
  virtual bool waitRecv(int* rank, std::chrono::milliseconds timeout) = 0;
  bool waitRecv() { return waitRecv(nullptr, kUnsetTimeout); }
  bool waitRecv(int* rank) { return waitRecv(rank, kUnsetTimeout); }
  bool waitRecv(std::chrono::milliseconds timeout) { return waitRecv(nullptr, timeout); }
  template <typename clock>
  bool waitRecv(std::chrono::time_point<clock> deadline) {
    return waitRecv(nullptr, timeUntil(deadline));
  }

  virtual bool waitSend(int* rank, std::chrono::milliseconds timeout) = 0;
  bool waitSend() { return waitSend(nullptr, kUnsetTimeout); }
  bool waitSend(int* rank) { return waitSend(rank, kUnsetTimeout); }
  bool waitSend(std::chrono::milliseconds timeout) { return waitSend(nullptr, timeout); }
  template <typename clock>
  bool waitSend(std::chrono::time_point<clock> deadline) {
    return waitSend(nullptr, timeUntil(deadline));
  }

  /// Makes the present wait, or else the next one, return false. The operation goes on.
  virtual void abortWaitRecv() = 0;
  virtual void abortWaitSend() = 0;

  /// One-sided access. Unless the transport has it, these throw InvalidOperationException.
  virtual std::unique_ptr<RemoteKey> getRemoteKey() const;
  virtual void put(const RemoteKey& key, uint64_t slot, size_t offset, size_t roffset,
                   size_t nbytes);
  virtual void get(const RemoteKey& key, uint64_t slot, size_t offset, size_t roffset,
                   size_t nbytes);

  void* const ptr;
  const size_t size;

 private:
  // Never zero or negative, which have meanings of their own.
  template <typename clock>
  static std::chrono::milliseconds timeUntil(std::chrono::time_point<clock> deadline) {
    const auto now = clock::now();
    return std::chrono::duration_cast<std::chrono::milliseconds>(std::max(deadline, now) - now) +
           std::chrono::milliseconds(1);
  }
};

}  // namespace transport
GLOO_NAMESPACE_END
