// What a further socket may say to join a link, and what a striped link's control socket may say.

#include "tests/fuzz/memory_link.h"
#include "tests/fuzz/targets.h"
#include "transport/striped/join_handshake.h"
#include "transport/striped/link.h"
#include "transport/striped/stream.h"

namespace regloo::fuzz {
namespace {

using striped::Direction;

// The first bytes give the place, and whether the caller stops where the input does.
// Nonces are fresh, so the rest is laid by exclusive or over
// what an honest dialler says.
bool runJoinHandshake(std::string_view input) {
  const auto site = striped::makeSite({4});
  Wire opening{"opening"};
  Wire unused;
  const auto link = makeAccepted(site, std::make_unique<MemoryLink>(opening, unused));
  link->release(link->peek(opening.bytes.size()).size);
  link->trust();

  const uint32_t place = takeByte(input);
  const bool cutsShort = takeByte(input) != 0;
  Wire said;
  Wire heard;
  Wire answers;
  MemoryLink socket(answers, said);
  const auto call = makeAccepted(site, std::make_unique<MemoryLink>(heard, answers));
  const striped::LinkKey key("", opening.bytes);
  striped::JoinHandshake dialler;
  bool honest = true;
  bool joined = false;
  for (int step = 0; step < 3 && !joined; step++) {
    try {
      joined = dialler.join(socket, key, place);
      while (heard.bytes.size() < said.bytes.size() && !(cutsShort && input.empty())) {
        const uint8_t change = takeByte(input);
        honest &= change == 0;
        heard.bytes += static_cast<char>(said.bytes[heard.bytes.size()] ^ change);
      }
      call->peek(1);
    } catch (const gloo::IoException&) {
      continue;  // A call ends this way even if it has joined.
    }
  }
  require(honest || answers.bytes.size() <= sizeof(Nonce), "only an honest caller is welcomed");
  return joined;
}

Inputs joinHandshakeSeeds() {
  const std::string unchanged(sizeof(striped::JoinHandshake::Request) + sizeof(Proof), '\0');
  return {std::string{1, 0} + unchanged, std::string{5, 1} + unchanged};
}

// Each socket but the control socket holds its own letter, and then ends.
bool runControl(std::string_view input) {
  constexpr size_t kHeld = 300;
  const size_t step = 1 + takeByte(input);
  std::array wires{Wire{std::string(kHeld, 'f'), 0, true}, Wire{std::string(input), 0, true},
                   Wire{std::string(kHeld, 'a'), 0, true}, Wire{std::string(kHeld, 'b'), 0, true}};
  Wire out;
  striped::Stream stream(std::make_unique<MemoryLink>(wires[0], out));
  for (uint32_t place = striped::kControl; place < wires.size(); place++) {
    // With a gap, where no socket has joined.
    stream.adopt(place == 3 ? 4 : place, std::make_unique<MemoryLink>(wires[place], out));
  }
  const std::string bulk(striped::kBulkBytes, 'x');
  size_t delivered = 0;
  try {
    for (std::vector<char> bytes(step);;) {
      const size_t peeked = stream.peek(step).size;
      require(peeked > 0, "a stream whose sockets have all ended delivers or throws");
      stream.release(1);
      delivered += 1 + stream.receive(bytes.data(), step);
      require(delivered <= 3 * kHeld + input.size(), "no more is read than has arrived");
    }
  } catch (const gloo::IoException&) {
    const size_t taken = stream.send({}, {bulk.data(), bulk.size()}, 0);
    require(taken > 0 && stream.unsent() == 0, "the stripes that were named can be written to");
  }
  return stream.hasOpenControl() && wires[striped::kControl].read == input.size();
}

Inputs controlSeeds() {
  const auto word = [](auto value) { return std::string(viewOf(value)); };
  const std::string start =
      "\x07" + word(uint64_t{20}) + word(Direction{2, 0}) + word(Direction{4, 0});
  return {start + word(Direction{2, 100}) + word(Direction{4, 30}) + word(Direction{2, 1}),
          start + word(Direction{1, 5}) + "small" + word(Direction{4, 300})};
}

}  // namespace

const Target kJoinHandshake{"join_handshake", runJoinHandshake, joinHandshakeSeeds};
const Target kControl{"stripes", runControl, controlSeeds};

}  // namespace regloo::fuzz
