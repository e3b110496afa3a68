// Nonces are fresh, so no fixed bytes could get far. The input is instead laid over what an honest
// partner says, by exclusive or: that can make any bytes, and zeros make the right ones.

#include "engine/net/dialling/handshake.h"

#include "tests/fuzz/memory_link.h"
#include "tests/fuzz/targets.h"

namespace regloo::fuzz {
namespace {

constexpr size_t kSaidBytes = sizeof(Handshake::Hello) + sizeof(Handshake::Answer);
constexpr uint64_t kDiallerId = 1;
constexpr uint64_t kAcceptorId = 2;
constexpr size_t kCredit = 4096;

struct Side {
  explicit Side(bool dials) : dials(dials) {}

  void step() {
    const Nonce key{'k', 'e', 'y'};
    if (failed || handshake.proven()) {
      return;
    }
    try {
      if (dials && handshake.greet(kDiallerId, kAcceptorId)) {
        handshake.convince(key, LinkUse::Frames, kCredit);
      } else if (!dials && handshake.examine(kAcceptorId, {&key, 1})) {
        out.bytes += viewOf(handshake.welcome(kCredit));
      }
    } catch (const gloo::IoException&) {
      failed = true;
    }
  }

  const bool dials;
  bool failed = false;
  Wire in;
  Wire out;
  const Secret secret{"secret", ""};
  Handshake handshake{std::make_unique<MemoryLink>(in, out), secret};
};

bool shakeHands(std::string_view mask) {
  const uint8_t choice = takeByte(mask);
  Side victim(choice % 2 == 0);
  Side partner(!victim.dials);
  const size_t bytesAtOnce = choice / 2 + 1;
  std::string& heard = victim.in.bytes;
  for (size_t turn = 0; turn < kSaidBytes / bytesAtOnce + 6; turn++) {
    partner.in.bytes = victim.out.bytes;
    partner.step();
    if (partner.failed) {
      partner.out.bytes.resize(kSaidBytes);
    }
    const size_t end =
        std::min({heard.size() + bytesAtOnce, partner.out.bytes.size(), mask.size()});
    for (size_t at = heard.size(); at < end; at++) {
      heard += static_cast<char>(partner.out.bytes[at] ^ mask[at]);
    }
    victim.in.ended = heard.size() == mask.size();
    victim.step();
  }
  const bool untouched = mask.substr(0, kSaidBytes) == std::string(kSaidBytes, '\0');
  require(victim.handshake.proven() == untouched, "a handshake succeeds just if it is untouched");
  return untouched;
}

Inputs handshakeSeeds() {
  Inputs inputs;
  for (const char choice : {0, 1, 126, 127}) {
    inputs.push_back(choice + std::string(kSaidBytes, '\0'));
  }
  return inputs;
}

}  // namespace

const Target kHandshake{"handshake", shakeHands, handshakeSeeds};

}  // namespace regloo::fuzz
