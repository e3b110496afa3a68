#include "transport/tls/wire.h"

#include <openssl/bio.h>

#include <new>

namespace regloo::tls {

using gloo::transport::ByteSpan;

BIO* Wire::makeBio() {
  static const BIO_METHOD* const kMethod = [] {
    BIO_METHOD* const method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "regloo link");
    if (method == nullptr) {
      throw std::bad_alloc();
    }
    BIO_meth_set_read(method, read);
    BIO_meth_set_write(method, write);
    BIO_meth_set_ctrl(
        method, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return method;
  }();
  BIO* const bio = BIO_new(kMethod);
  if (bio == nullptr) {
    throw std::bad_alloc();
  }
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  return bio;
}

ByteSpan Wire::peek() {
  try {
    return readFailure_ ? ByteSpan{} : link_->peek(wanted_);
  } catch (const std::exception&) {
    readFailure_ = std::current_exception();
    return {};
  }
}

bool Wire::hasInput(size_t wanted) {
  wanted_ = wanted;
  return peek().size > 0 || readFailure_;
}

int Wire::read(BIO* bio, char* destination, int size) noexcept {
  Wire& wire = *static_cast<Wire*>(BIO_get_data(bio));
  const ByteSpan arrived = wire.peek();
  if (arrived.size == 0) {
    BIO_set_retry_read(bio);
    return -1;
  }
  BIO_clear_retry_flags(bio);
  const size_t taken = std::min<size_t>(size, arrived.size);
  std::memcpy(destination, arrived.data, taken);
  wire.link_->release(taken);
  return static_cast<int>(taken);
}

int Wire::write(BIO* bio, const char* source, int size) noexcept {
  Wire& wire = *static_cast<Wire*>(BIO_get_data(bio));
  BIO_clear_retry_flags(bio);
  try {
    wire.queue_.insert(wire.queue_.end(), source, source + size);
  } catch (const std::bad_alloc&) {
    return -1;
  }
  wire.written_ += size;
  return size;
}

bool Wire::push() {
  if (queue_.empty()) {
    return true;
  }
  try {
    const size_t taken =
        link_->send({}, {queue_.data() + queueSent_, queue_.size() - queueSent_}, 0);
    pushed_ += taken;
    queueSent_ += taken;
    if (queueSent_ < queue_.size()) {
      return false;
    }
  } catch (const std::exception&) {
    writeFailure_ = std::current_exception();
  }
  queue_.clear();
  queueSent_ = 0;
  return true;
}

}  // namespace regloo::tls
