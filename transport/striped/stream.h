#pragma once

#include <memory>
#include <optional>

#include "os/poll_set.h"
#include "transport/striped/gatherer.h"
#include "transport/striped/sockets.h"
#include "transport/striped/spreader.h"

namespace regloo::striped {

/// One stream of bytes over one socket, and later over several. Stripes carry nothing but data, and
/// are read in the order that the control socket gives, so early bytes wait in the kernel.
class Stream : public Link {
 public:
  /// `local` says that the socket leads to this host.
  explicit Stream(std::unique_ptr<Link> first, bool local = false);

  /// Throws unless `adopt` will succeed.
  void prepareFor(uint32_t place);
  /// Takes a socket, which is not written to until one end has called `open`.
  void adopt(uint32_t place, std::unique_ptr<Link> socket);
  /// For the end that knows that both have the socket. The control socket comes first.
  void open(uint32_t place) { spreader_.open(place); }
  bool hasOpenControl() const { return striped::hasOpenControl(sockets_); }

  size_t send(ByteSpan head, ByteSpan body, uint64_t bodyId) override {
    return spreader_.send(head, body, bodyId);
  }
  ByteSpan peek(size_t wanted) override;
  void release(size_t size) override;
  size_t receive(char* destination, size_t size) override;
  void flush() override { spreader_.flush(); }
  size_t unsent() override { return spreader_.unsent(); }
  size_t unacknowledged() override { return spreader_.unacknowledged(); }
  std::string trouble() override;
  pollfd arm(bool sending) override;
  void disarm(bool signalled) override;
  size_t pieceBytes() const override { return spreader_.pieceBytes(); }

 protected:
  bool local() const { return spreader_.local(); }
  bool armed() const { return armed_ != Armed::No; }
  bool hasPollSet() const { return pollSet_.has_value(); }
  std::unique_ptr<Link>& first() { return sockets_[kFirst].link; }

 private:
  enum class Armed : uint8_t { No, First, All };

  void beforeRead();
  void afterRead(size_t size);
  bool watch();

  Sockets sockets_;
  Spreader spreader_;
  Gatherer gatherer_{sockets_, spreader_};
  std::optional<PollSet> pollSet_;  // Once there is a second socket.
  Armed armed_ = Armed::No;
};

}  // namespace regloo::striped
