#include "tests/support/choppy_transport.h"

#include <random>

namespace regloo::test {
namespace {

using gloo::transport::ByteSpan;
using gloo::transport::Link;
using gloo::transport::Transport;

constexpr size_t kBufferBytes = 3001;

class ChoppyLink final : public Link {
 public:
  ChoppyLink(std::unique_ptr<Link> real, unsigned seed) : real_(std::move(real)), random_(seed) {}

  size_t send(ByteSpan head, ByteSpan body, uint64_t /*bodyId*/) override {
    forward();
    const size_t taken = cut(std::min(head.size + body.size, kBufferBytes - held_.size()));
    const size_t ofHead = std::min(taken, head.size);
    held_.insert(held_.end(), head.data, head.data + ofHead);
    held_.insert(held_.end(), body.data, body.data + (taken - ofHead));
    return taken;
  }

  ByteSpan peek(size_t wanted) override {
    const ByteSpan arrived = real_->peek(wanted);
    return {arrived.data, cut(arrived.size)};
  }

  void release(size_t size) override { real_->release(size); }

  void flush() override {
    try {
      forward();
    } catch (const std::exception&) {
      held_.clear();  // Reading reports the break, after what has arrived.
    }
    real_->flush();
  }

  size_t unsent() override { return held_.size() + real_->unsent(); }

  // The real link may need its descriptor looked at to notice a hang-up.
  pollfd arm(bool sending) override {
    pollfd real = real_->arm(sending);
    real_->disarm(::poll(&real, 1, 0) > 0);
    return {-1, 0, 0};
  }

  size_t pieceBytes() const override { return 5003; }

 private:
  size_t cut(size_t size) {
    switch (random_() % 8) {
      case 0: return 0;
      case 1: return std::min<size_t>(size, 1 + random_() % 7);
      case 2: return random_() % (size + 1);
      default: return size;
    }
  }

  void forward() {
    if (!held_.empty()) {
      const size_t sent = real_->send({}, {held_.data(), held_.size()}, 0);
      held_.erase(held_.begin(), held_.begin() + static_cast<ptrdiff_t>(sent));
    }
  }

  std::unique_ptr<Link> real_;
  std::minstd_rand random_;
  std::vector<char> held_;
};

class ChoppyTransport final : public Transport {
 public:
  ChoppyTransport(std::unique_ptr<Transport> real, unsigned seed)
      : real_(std::move(real)), seed_(seed) {}

  std::string name() const override { return "choppy"; }
  std::vector<char> address() const override { return real_->address(); }
  std::unique_ptr<Link> dial(const std::vector<char>& to) override { return wrap(real_->dial(to)); }
  std::unique_ptr<Link> accept() override { return wrap(real_->accept()); }
  int descriptor() const override { return -1; }

 private:
  std::unique_ptr<Link> wrap(std::unique_ptr<Link> link) {
    return link ? std::make_unique<ChoppyLink>(std::move(link), seed_ += 7919) : nullptr;
  }

  std::unique_ptr<Transport> real_;
  unsigned seed_;
};

}  // namespace

std::unique_ptr<Transport> makeChoppy(std::unique_ptr<Transport> real, unsigned seed) {
  return std::make_unique<ChoppyTransport>(std::move(real), seed);
}

}  // namespace regloo::test
