#pragma once

#include <memory>
#include <string>

struct ssl_ctx_st;

namespace regloo::tls {

/// PEM files. One of `caFile` and `caPath` may be empty.
struct Files {
  /// REGLOO_TLS_KEY and its like, or else the variables of PyTorch's gloo backend.
  static Files fromSettings();

  std::string key;
  std::string certificate;
  std::string caFile;
  std::string caPath;
};

/// What a device shows to its peers, and whom it trusts.
using Credentials = std::shared_ptr<ssl_ctx_st>;

/// For TLS 1.3 with both sides verified. Throws EnforceNotMet, naming the file that is at fault.
Credentials loadCredentials(const Files& files);

/// The first of the errors that OpenSSL has queued for this thread. Empties the queue.
std::string takeOpenSslError();

}  // namespace regloo::tls
