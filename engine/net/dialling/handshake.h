#pragma once

#include <memory>
#include <span>
#include <string>

#include "engine/net/dialling/resumable_link.h"
#include "engine/wire/frame.h"
#include "os/proof.h"
#include "rendezvous/launcher/secret.h"

namespace regloo {

using gloo::transport::Refusal;

/// `Resume` is to carry on a ResumableLink. The answer has credit only if it may.
enum class LinkUse : uint64_t { Frames, Lifeline, Resume };

/// The exchange that opens a link. No frame is read until both ends have proved that they know one
/// of the acceptor's keys, and the job's secret if it has one:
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
  struct Terms {
    uint64_t keyName;  ///< Tells which key is used, and gives nothing of it away.
    LinkUse use;
    uint64_t credit;
    Tally tally;
  };
  struct Answer {
    Proof proof;
    Terms terms;
  };

  Handshake(std::unique_ptr<gloo::transport::Link> link, const Secret& secret)
      : link(std::move(link)), secret_(secret) {}

  // The dialler's steps.
  bool greet(uint64_t ownId, uint64_t remoteId);
  bool convince(const Nonce& key, LinkUse use, size_t credit, const Tally& tally = {});

  // The acceptor's steps. Once it has chosen to take the call, it sends the welcome itself or has
  // `sayWelcome` do so.
  bool examine(uint64_t ownId, std::span<const Nonce> keys);
  Answer welcome(size_t credit, const Tally& tally = {}) const;
  bool sayWelcome();

  bool sending() const { return said_ < saying_.size(); }
  /// Whether the link has carried anything in either direction.
  bool established() const { return said_ > 0 || heardBytes_ > 0; }
  bool greeted() const { return heardBytes_ >= sizeof(Hello); }
  bool welcomed() const { return saying_.size() > sizeof(Hello); }
  bool proven() const { return proven_; }
  /// Grows with every byte that moves.
  size_t progress() const { return said_ + heardBytes_; }

  // Once it is proven.
  uint64_t remoteId() const { return heard_.hello.from; }
  const Terms& remoteTerms() const { return heard_.answer.terms; }
  const Nonce& key() const { return key_; }

  std::unique_ptr<gloo::transport::Link> link;

 private:
  enum class Role : uint8_t { Dialler, Acceptor };

  void sayHello(uint64_t from, uint64_t to);
  void speak();
  bool hear(size_t total);
  Answer answerBy(Role role, Role own, const Terms& terms) const;
  [[noreturn]] void refuseProof() const;

  const Secret& secret_;
  Nonce key_{};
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
