#pragma once

#include <string>

#include "gloo/transport/link.h"
#include "os/proof.h"

namespace regloo::striped {

/// What only the two ends of a link know.
struct LinkKey {
  /// `opening` is what the dialler said before it was trusted: its nonce and its proof.
  LinkKey(std::string_view secret, std::string_view opening);

  Proof key;
  Proof name;  ///< May be told to anyone.
};

/// The exchange by which a further socket joins a link. Both ends prove that they have its key:
///
///     dialler -> Request,  acceptor -> Nonce,  dialler -> Proof,  acceptor -> Proof
///
/// The methods never block. They return false until their step is done, and throw if it cannot be.
class JoinHandshake {
 public:
  /// No handshake begins with this byte.
  static constexpr char kMark = 'S';

  struct Request {
    std::array<char, 4> mark;
    uint32_t place;
    Proof name;
    Nonce nonce;
  };

  // The dialler's step.
  bool join(gloo::transport::Link& socket, const LinkKey& key, uint32_t place);

  // The acceptor's steps.
  bool hearRequest(gloo::transport::Link& socket);
  const Request& request() const { return request_; }
  bool examine(gloo::transport::Link& socket, const LinkKey& key);
  void welcome(gloo::transport::Link& socket, const LinkKey& key) const;

 private:
  bool hear(gloo::transport::Link& socket, size_t total);
  Proof proofBy(std::string_view role, const LinkKey& key) const;
  void check(std::string_view role, const LinkKey& key) const;

  Request request_{};
  Nonce challenge_{};
  std::string heard_;
  int said_ = 0;
};

}  // namespace regloo::striped
