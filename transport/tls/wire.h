#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <vector>

#include "gloo/transport/link.h"

struct bio_st;

namespace regloo::tls {

/// Carries OpenSSL's records over a plain link. OpenSSL never touches the socket, so it cannot
/// raise SIGPIPE, and its writes always succeed, so a caller need not offer the same bytes again.
class Wire {
 public:
  explicit Wire(std::unique_ptr<gloo::transport::Link> link) : link_(std::move(link)) {}
  Wire(const Wire&) = delete;

  /// A new BIO that reads and writes here. It must not outlive the wire.
  bio_st* makeBio();
  gloo::transport::Link& link() { return *link_; }

  /// Whether a read would bring bytes or a failure. Reads fetch up to `wanted` bytes at a time.
  bool hasInput(size_t wanted);
  /// Offers the link what is queued. Returns whether nothing is left to offer.
  bool push();
  bool hasQueued() const { return !queue_.empty(); }

  /// Counts of the bytes that OpenSSL has written, and of those that have left the process.
  uint64_t written() const { return written_; }
  uint64_t departed() { return pushed_ - link_->unsent(); }

  /// What the link has thrown. Exceptions cannot pass through OpenSSL.
  const std::exception_ptr& readFailure() const { return readFailure_; }
  const std::exception_ptr& writeFailure() const { return writeFailure_; }

 private:
  static int read(bio_st* bio, char* destination, int size) noexcept;
  static int write(bio_st* bio, const char* source, int size) noexcept;
  gloo::transport::ByteSpan peek();

  std::unique_ptr<gloo::transport::Link> link_;
  size_t wanted_ = 1;
  std::vector<char> queue_;
  size_t queueSent_ = 0;
  uint64_t written_ = 0;
  uint64_t pushed_ = 0;
  std::exception_ptr readFailure_;
  std::exception_ptr writeFailure_;
};

}  // namespace regloo::tls
