#include "engine/net/dialling/handshake.h"

#include <algorithm>

namespace regloo {
namespace {

void checkVersion(uint32_t version) {
  if (version != kProtocolVersion) {
    throw Refusal(gloo::MakeString("it has protocol version ", version, " and this rank has ",
                                   kProtocolVersion, "; run one regloo release on all ranks"));
  }
}

uint64_t nameOf(const Nonce& key) {
  return ByteReader(viewOf(prove(viewOf(key), {"name"}))).value<uint64_t>();
}

}  // namespace

void Handshake::sayHello(uint64_t from, uint64_t to) {
  if (saying_.empty()) {
    hello_ = {kMagic, kProtocolVersion, from, to, randomNonce()};
    saying_ = viewOf(hello_);
  }
  speak();
}

void Handshake::speak() {
  if (sending()) {
    said_ += link->send({saying_.data() + said_, saying_.size() - said_}, {}, 0);
    link->flush();
  }
}

bool Handshake::hear(size_t total) {
  while (heardBytes_ < total) {
    const size_t got =
        link->receive(reinterpret_cast<char*>(&heard_) + heardBytes_, total - heardBytes_);
    link->flush();
    if (got == 0) {
      return false;
    }
    heardBytes_ += got;
  }
  return true;
}

Handshake::Answer Handshake::answerBy(Role role, Role own, const Terms& terms) const {
  const bool dialled = own == Role::Dialler;
  return {prove(std::string(viewOf(key_)) + secret_.text,
                {viewOf(role), viewOf(dialled ? hello_ : heard_.hello),
                 viewOf(dialled ? heard_.hello : hello_), viewOf(terms), link->channelBinding()}),
          terms};
}

void Handshake::refuseProof() const {
  throw Refusal(
      "it does not know this rank's secret" +
      std::string(link->channelBinding().empty() ? "" : ", or a proxy decrypts the link") + "; " +
      secret_.remedy);
}

bool Handshake::greet(uint64_t ownId, uint64_t remoteId) {
  sayHello(ownId, remoteId);
  if (!hear(sizeof(Hello))) {
    return false;
  }
  if (heard_.hello.magic != kMagic || heard_.hello.from != remoteId) {
    throw gloo::IoException(
        "another process answers there; name the right interface in REGLOO_IFNAME");
  }
  checkVersion(heard_.hello.version);
  return true;
}

bool Handshake::convince(const Nonce& key, LinkUse use, size_t credit, const Tally& tally) {
  if (saying_.size() == sizeof(Hello)) {
    key_ = key;
    saying_ += viewOf(answerBy(Role::Dialler, Role::Dialler, {nameOf(key), use, credit, tally}));
  }
  speak();
  if (!hear(sizeof heard_)) {
    return false;
  }
  if (remoteTerms().keyName != nameOf(key)) {
    throw Refusal("it is not joining, and takes that key no longer");
  }
  if (!sameProof(heard_.answer.proof,
                 answerBy(Role::Acceptor, Role::Dialler, remoteTerms()).proof)) {
    refuseProof();
  }
  return proven_ = true;
}

bool Handshake::examine(uint64_t ownId, std::span<const Nonce> keys) {
  if (proven_ || !hear(sizeof(Hello))) {
    return proven_;
  }
  if (heard_.hello.magic != kMagic) {
    throw gloo::IoException("it does not speak this protocol");
  }
  // Even a caller who wants another endpoint is answered, so that it can try its next address.
  sayHello(ownId, heard_.hello.from);
  const bool meant = heard_.hello.to == ownId && heard_.hello.from != ownId;
  if (sending()) {
    return false;
  }
  if (!meant) {
    throw gloo::IoException("it wants another process");
  }
  checkVersion(heard_.hello.version);
  if (!hear(sizeof heard_)) {
    return false;
  }
  // An answer with no proof tells a refusal from a crash.
  const auto turnAway = [&](uint64_t keyName) {
    saying_ += viewOf(Answer{{}, {keyName, {}, 0, {}}});
    speak();
  };
  const auto key = std::ranges::find(keys, remoteTerms().keyName, nameOf);
  if (key == keys.end()) {
    turnAway(0);
    throw gloo::IoException("it has none of this device's keys");
  }
  key_ = *key;
  if (!sameProof(heard_.answer.proof,
                 answerBy(Role::Dialler, Role::Acceptor, remoteTerms()).proof)) {
    turnAway(remoteTerms().keyName);
    refuseProof();
  }
  return proven_ = true;
}

Handshake::Answer Handshake::welcome(size_t credit, const Tally& tally) const {
  return answerBy(Role::Acceptor, Role::Acceptor,
                  {remoteTerms().keyName, remoteTerms().use, credit, tally});
}

bool Handshake::sayWelcome() {
  if (saying_.size() == sizeof(Hello)) {
    saying_ += viewOf(welcome(0));
  }
  speak();
  return !sending() && link->unsent() == 0;
}

}  // namespace regloo
