#include "engine/handshake.h"

#include "common/settings.h"

namespace regloo {
namespace {

void checkVersion(uint32_t version) {
  if (version != kProtocolVersion) {
    throw Refusal(gloo::MakeString("it has protocol version ", version, " and this rank has ",
                                   kProtocolVersion, "; run one regloo release on all ranks"));
  }
}

[[noreturn]] void refuseProof() {
  throw Refusal(gloo::MakeString("it does not know this rank's secret; give all ranks the same ",
                                 kSecretSetting.name));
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

Proof Handshake::proofBy(Role role, Role own, const Credentials& acceptor, uint64_t credit) const {
  const bool dialled = own == Role::Dialler;
  return prove(std::string(viewOf(acceptor.key)) + acceptor.secret,
               {viewOf(role), viewOf(dialled ? hello_ : heard_.hello),
                viewOf(dialled ? heard_.hello : hello_), viewOf(credit)});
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

bool Handshake::convince(const Credentials& remote, size_t credit) {
  if (saying_.size() == sizeof(Hello)) {
    saying_ += viewOf(Answer{proofBy(Role::Dialler, Role::Dialler, remote, credit), credit});
  }
  speak();
  if (!hear(sizeof heard_)) {
    return false;
  }
  const Proof expected = proofBy(Role::Acceptor, Role::Dialler, remote, heard_.answer.credit);
  if (!sameProof(heard_.answer.proof, expected)) {
    refuseProof();
  }
  return proven_ = true;
}

bool Handshake::examine(const Credentials& own) {
  if (proven_ || !hear(sizeof(Hello))) {
    return proven_;
  }
  if (heard_.hello.magic != kMagic) {
    throw gloo::IoException("it does not speak this protocol");
  }
  // Even a caller who wants another endpoint is answered, so that it can try its next address.
  sayHello(own.id, heard_.hello.from);
  const bool meant = heard_.hello.to == own.id && heard_.hello.from != own.id;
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
  const Proof expected = proofBy(Role::Dialler, Role::Acceptor, own, heard_.answer.credit);
  if (!sameProof(heard_.answer.proof, expected)) {
    saying_ += viewOf(Answer{});  // Tells a refusal from a crash, and gives nothing away.
    speak();
    refuseProof();
  }
  return proven_ = true;
}

Handshake::Answer Handshake::welcome(const Credentials& own, size_t credit) const {
  return {proofBy(Role::Acceptor, Role::Acceptor, own, credit), credit};
}

}  // namespace regloo
