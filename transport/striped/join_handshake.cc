#include "transport/striped/join_handshake.h"

namespace regloo::striped {
namespace {

using gloo::transport::Link;

// A new socket has room for all that is said here, so it takes nothing only while it connects.
bool trySay(Link& socket, std::string_view words) {
  const size_t taken = socket.send({words.data(), words.size()}, {}, 0);
  if (taken != 0 && taken != words.size()) {
    throw gloo::IoException("a new socket has no room");
  }
  return taken != 0;
}

void say(Link& socket, std::string_view words) {
  if (!trySay(socket, words)) {
    throw gloo::IoException("a new socket has no room");
  }
}

}  // namespace

LinkKey::LinkKey(std::string_view secret, std::string_view opening)
    : key(prove(secret, {"stripes", opening})), name(prove(viewOf(key), {"name"})) {}

bool JoinHandshake::hear(Link& socket, size_t total) {
  while (heard_.size() < total) {
    std::array<char, sizeof(Request)> bytes;
    const size_t got = socket.receive(bytes.data(), std::min(bytes.size(), total - heard_.size()));
    if (got == 0) {
      return false;
    }
    heard_.append(bytes.data(), got);
  }
  return true;
}

Proof JoinHandshake::proofBy(std::string_view role, const LinkKey& key) const {
  return prove(viewOf(key.key), {role, viewOf(request_), viewOf(challenge_)});
}

void JoinHandshake::check(std::string_view role, const LinkKey& key) const {
  Proof proof;
  heard_.copy(proof.data(), proof.size(), heard_.size() - proof.size());
  if (!sameProof(proof, proofBy(role, key))) {
    throw gloo::IoException("it does not belong to the link");
  }
}

bool JoinHandshake::join(Link& socket, const LinkKey& key, uint32_t place) {
  if (said_ == 0) {
    request_ = {{kMark}, place, key.name, randomNonce()};
    if (!trySay(socket, viewOf(request_))) {
      return false;
    }
    said_++;
  }
  if (said_ == 1 && hear(socket, sizeof(Nonce))) {
    heard_.copy(challenge_.data(), challenge_.size());
    say(socket, viewOf(proofBy("dialler", key)));
    said_++;
  }
  if (said_ == 1 || !hear(socket, sizeof(Nonce) + sizeof(Proof))) {
    return false;
  }
  check("acceptor", key);
  return true;
}

bool JoinHandshake::hearRequest(Link& socket) {
  if (!hear(socket, sizeof request_)) {
    return false;
  }
  std::memcpy(&request_, heard_.data(), sizeof request_);
  return true;
}

bool JoinHandshake::examine(Link& socket, const LinkKey& key) {
  if (said_ == 0) {
    challenge_ = randomNonce();
    say(socket, viewOf(challenge_));
    said_++;
  }
  if (!hear(socket, sizeof request_ + sizeof(Proof))) {
    return false;
  }
  check("dialler", key);
  return true;
}

void JoinHandshake::welcome(Link& socket, const LinkKey& key) const {
  say(socket, viewOf(proofBy("acceptor", key)));
}

}  // namespace regloo::striped
