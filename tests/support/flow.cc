#include "tests/support/flow.h"

#include <random>
#include <string>

#include "tests/support/eventually.h"

namespace regloo::test {
namespace {

constexpr size_t kPeriod = 1000003;  // A prime, so that no buffer's size hides a slip.
constexpr size_t kLargestOffer = size_t{2} << 20;
constexpr size_t kMostBuffered = size_t{256} << 20;

void require(bool condition, const std::string& problem) {
  if (!condition) {
    throw std::logic_error(problem);
  }
}

}  // namespace

Flow::Flow(Link* writer, Link* reader, size_t seed)
    : writer_(writer), reader_(reader), seed_(seed) {}

const char* Flow::bytesAt(size_t position) const {
  static const std::vector<char> kBytes = [] {
    std::vector<char> bytes(kPeriod + kLargestOffer);
    std::minstd_rand random;
    for (size_t index = 0; index < bytes.size(); index++) {
      bytes[index] = index < kPeriod ? static_cast<char>(random() >> 8) : bytes[index - kPeriod];
    }
    return bytes;
  }();
  return &kBytes[(position + seed_ * 7919) % kPeriod];
}

size_t Flow::offer(size_t headSize, size_t bodySize, uint64_t bodyId) {
  require(headSize + bodySize <= kLargestOffer, "The offer is too large for this test.");
  std::vector<char> head(bytesAt(sent), bytesAt(sent) + headSize);
  buffer_.assign(bytesAt(sent + headSize), bytesAt(sent + headSize) + bodySize);
  const size_t taken = writer_->send({head.data(), headSize}, {buffer_.data(), bodySize}, bodyId);
  require(taken <= headSize + bodySize, "The link took more than it was offered.");
  std::fill(head.begin(), head.end(), 0);
  std::fill(buffer_.begin(), buffer_.end(), 0);
  writer_->flush();
  sent += taken;
  return taken;
}

void Flow::fill() {
  for (int refusals = 0; refusals < 20;) {
    refusals = offer(0, writer_->pieceBytes()) == 0 ? refusals + 1 : 0;
    require(sent - received < kMostBuffered, "The link never pushes back.");
  }
}

void Flow::check(ByteSpan arrived) {
  require(arrived.size == 0 || std::memcmp(arrived.data, bytesAt(received), arrived.size) == 0,
          "Wrong bytes arrived after the first " + std::to_string(received));
  received += arrived.size;
}

size_t Flow::peekAndRelease(size_t most) {
  ByteSpan arrived = reader_->peek(most);
  arrived.size = std::min(arrived.size, most);
  check(arrived);
  if (arrived.size > 0) {
    reader_->release(arrived.size);
  }
  reader_->flush();
  return arrived.size;
}

size_t Flow::receive(size_t most) {
  buffer_.resize(most);
  const size_t size = reader_->receive(buffer_.data(), most);
  require(size <= most, "The link gave more than was asked for.");
  check({buffer_.data(), size});
  reader_->flush();
  return size;
}

void Flow::drain() {
  eventually("all that was sent arrives", [&] {
    writer_->flush();
    while (peekAndRelease(kLargestOffer) > 0) {
    }
    return received == sent;
  });
}

void Flow::transfer(size_t size) {
  eventually("the link takes everything", [&, end = sent + size] {
    while (sent < end && offer(0, std::min(end - sent, writer_->pieceBytes())) > 0) {
    }
    while (peekAndRelease(kLargestOffer) > 0) {
    }
    return sent == end;
  });
  drain();
}

void Flow::readToTheEnd() {
  eventually("the link reports its end", [&] {
    doze(*reader_);
    ByteSpan arrived{};
    try {
      arrived = reader_->peek(kLargestOffer);
    } catch (const std::exception& error) {
      require(*error.what() != 0, "The link does not say why it broke.");
      return true;
    }
    if (arrived.size > 0) {
      check(arrived);
      reader_->release(arrived.size);
    }
    return false;
  });
}

bool doze(Link& link) {
  pollfd descriptor = link.arm(false);
  const bool signalled = descriptor.fd >= 0 && ::poll(&descriptor, 1, 0) > 0;
  link.disarm(signalled);
  return signalled;
}

std::unique_ptr<Link> acceptOne(Transport& transport) {
  std::unique_ptr<Link> link;
  eventually("a call arrives", [&] { return (link = transport.accept()) != nullptr; });
  return link;
}

Connection::Connection(Transport& from, Transport& to)
    : dialled(from.dial(to.address())), accepted(acceptOne(to)) {
  Flow(dialled.get(), accepted.get()).transfer(1);
  Flow(accepted.get(), dialled.get()).transfer(1);
}

}  // namespace regloo::test
