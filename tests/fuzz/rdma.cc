// What the other end of an RDMA link may say: notes on the side channel, and packets.

#include <sys/eventfd.h>

#include "os/proof.h"
#include "tests/fuzz/memory_link.h"
#include "tests/fuzz/targets.h"
#include "tests/support/memory_rail.h"
#include "transport/rdma/greeting.h"
#include "transport/rdma/link.h"

namespace regloo::fuzz {
namespace {

using rdma::PacketHeader;
using Kind = rdma::SideChannel::Kind;

constexpr size_t kPacketBytes = rdma::Pool::kLeastPacketBytes;
constexpr size_t kNoteHeadBytes = 4;

bool runGreeting(std::string_view input) try {
  require(encode(rdma::decodeGreeting(input)) == input, "a greeting has one encoding");
  return true;
} catch (const gloo::IoException&) {
  return false;
}

Inputs greetingSeeds() {
  return {encode(rdma::Greeting{7, kPacketBytes, "memory", {"nic"}}),
          encode(rdma::Greeting{7, 65536, "memory", {"nic", "", "another"}})};
}

// An input is a series of steps: one of these, a length, and that many bytes.
enum Step : uint8_t { kHear, kPacket, kRead, kWrite, kTrust, kStepCount };

/// An accepted link, on a rail whose packets come back to it under a token that nobody has.
class Victim {
 public:
  Victim() {
    auto rail = std::make_unique<test::MemoryRail>(network_, "nic", kPacketBytes, 0x8000);
    rail_ = rail.get();
    rdma::Rails rails;
    rails.push_back(std::move(rail));
    site_.poller.emplace(std::move(rails));
    link_ = makeLink(site_, std::make_unique<MemoryLink>(in_, out_, socket_.get()), false);
  }

  void take(uint8_t step, std::string_view bytes) {
    switch (step % kStepCount) {
      case kHear: in_.bytes += bytes; break;
      case kPacket: arrive(bytes); break;
      case kRead: read(bytes.size()); break;
      case kWrite: link_->send({bytes.data(), bytes.size()}, {}, 0); break;
      default: link_->trust();
    }
    // As after a sleep, since `socket_` is always readable.
    link_->arm(false);
    link_->disarm(true);
    link_->flush();
  }

  size_t bytesRead() const { return read_.size(); }

 private:
  // The token is random, so it is filled in.
  void arrive(std::string_view bytes) {
    const size_t at = kNoteHeadBytes + sizeof rdma::kVersion;
    const std::string token = out_.bytes.substr(std::min(at, out_.bytes.size()), sizeof(uint64_t));
    rail_->inject(token + std::string(bytes));
    arrived_ += bytes.size();
  }

  void read(size_t most) {
    std::string bytes(most, '\0');
    read_.append(bytes, 0, link_->receive(bytes.data(), most));
    require(read_.size() <= arrived_, "no more is read than has arrived");
  }

  test::MemoryRail::Network network_;
  test::MemoryRail* rail_;
  rdma::Site site_;
  Descriptor socket_{::eventfd(1, EFD_CLOEXEC), "eventfd"};
  Wire in_;
  Wire out_;
  std::unique_ptr<rdma::Link> link_;
  size_t arrived_ = 0;
  std::string read_;
};

bool runLink(std::string_view input) try {
  Victim victim;
  while (!input.empty()) {
    const uint8_t step = takeByte(input);
    const size_t length = takeByte(input);
    const std::string_view bytes = input.substr(0, length);
    input.remove_prefix(bytes.size());
    victim.take(step, bytes);
  }
  return victim.bytesRead() > 0;
} catch (const gloo::IoException&) {
  return false;
}

std::string step(Step kind, std::string_view bytes = {}) {
  return std::string{static_cast<char>(kind), static_cast<char>(bytes.size())}.append(bytes);
}

std::string note(Kind kind, std::string_view text = {}) {
  Wire in;
  Wire out;
  rdma::SideChannel(std::make_unique<MemoryLink>(in, out)).tell(kind, text);
  return step(kHear, out.bytes);
}

std::string packet(PacketHeader::Kind kind, uint32_t sequence, uint64_t limit,
                   std::string_view payload = {}) {
  const PacketHeader header{0, limit, sequence, kind};
  return step(kPacket, std::string(viewOf(header).substr(sizeof header.token)).append(payload));
}

Inputs linkSeeds() {
  const std::string opening = note(Kind::Hello, greetingSeeds()[0]) + note(Kind::Ready) +
                              note(Kind::Ping) + packet(PacketHeader::kProbe, 0, 0);
  const std::string read = step(kRead, "four");
  return {opening + packet(PacketHeader::kData, 1, 0, "second") +
              packet(PacketHeader::kData, 0, 0, "first") + read + read + read,
          opening + note(Kind::ForWire, {"\0early", 6}) + note(Kind::Dropped, "\1why") +
              step(kTrust) + step(kWrite, "out") + packet(PacketHeader::kCredit, 0, 3) +
              note(Kind::Pong) + packet(PacketHeader::kData, 0, 3, "in") + read,
          opening + note(Kind::Farewell, viewOf(std::array<uint32_t, 2>{1, 0})) +
              note(Kind::Failed, "why") + packet(PacketHeader::kData, 0, 0, "last") + read};
}

}  // namespace

const Target kGreeting{"greeting", runGreeting, greetingSeeds};
const Target kRdmaLink{"rdma_link", runLink, linkSeeds};

}  // namespace regloo::fuzz
