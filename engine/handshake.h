#pragma once

#include <memory>
#include <string>

#include "common/proof.h"
#include "engine/frame.h"

namespace regloo {

using gloo::transport::Refusal;

/// What an endpoint's callers must know: the key in its record, and REGLOO_SECRET if that is set.
struct Credentials {
  uint64_t id;
  Nonce key;
  const std::string& secret;
};

/// The exchange that opens a link. No frame is read until both ends have proved that they know the
/// acceptor's credentials:
///
///     dialler -> Hello,  acceptor -> Hello,  dialler -> Answer,  acceptor -> Answer
///
/// The methods never block. They return false until their step is done, and throw if it cannot be.
class Handshake {
 public:
  /// Its layout is the same in every version, so that a mismatch can be named.
  struct Hello {
    uint32_t magic;
    uint32_t version;
    uint64_t from;
    uint64_t to;
    Nonce nonce;
  };
  struct Answer {
    Proof proof;
    uint64_t credit;
  };

  explicit Handshake(std::unique_ptr<gloo::transport::Link> link) : link(std::move(link)) {}

  // The dialler's steps.
  bool greet(uint64_t ownId, uint64_t remoteId);
  bool convince(const Credentials& remote, size_t credit);

  // The acceptor's steps. The caller sends the welcome, once it has chosen to take the call.
  bool examine(const Credentials& own);
  Answer welcome(const Credentials& own, size_t credit) const;

  bool sending() const { return said_ < saying_.size(); }
  /// Whether the link has carried anything in either direction.
  bool established() const { return said_ > 0 || heardBytes_ > 0; }
  bool greeted() const { return heardBytes_ >= sizeof(Hello); }
  bool proven() const { return proven_; }
  uint64_t remoteId() const { return heard_.hello.from; }
  size_t remoteCredit() const { return heard_.answer.credit; }
  /// Grows with every byte that moves.
  size_t progress() const { return said_ + heardBytes_; }

  std::unique_ptr<gloo::transport::Link> link;

 private:
  enum class Role : uint8_t { Dialler, Acceptor };

  void sayHello(uint64_t from, uint64_t to);
  void speak();
  bool hear(size_t total);
  Proof proofBy(Role role, Role own, const Credentials& acceptor, uint64_t credit) const;

  Hello hello_{};
  std::string saying_;
  size_t said_ = 0;
  struct {
    Hello hello;
    Answer answer;
  } heard_{};
  size_t heardBytes_ = 0;
  bool proven_ = false;
};

}  // namespace regloo
