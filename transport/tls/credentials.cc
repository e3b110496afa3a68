#include "transport/tls/credentials.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <filesystem>

#include "common/errors.h"
#include "common/settings.h"
#include "gloo/common/error.h"
#include "gloo/common/utils.h"

namespace regloo::tls {
namespace {

[[noreturn]] void reject(const char* role, const std::string& path, const std::string& cause,
                         const std::string& remedy) {
  throwBadArgument(gloo::MakeString("The TLS ", role, " \"", path, "\" cannot be used on ",
                                    gloo::getHostname(), ": ", cause, ". Give ", remedy, "."));
}

void requireAllFiles(const Files& files) {
  const char* const missing =
      files.key.empty() ? "a private key (REGLOO_TLS_KEY or GLOO_DEVICE_TRANSPORT_TCP_TLS_PKEY)"
      : files.certificate.empty()
          ? "a certificate (REGLOO_TLS_CERT or GLOO_DEVICE_TRANSPORT_TCP_TLS_CERT)"
      : files.caFile.empty() && files.caPath.empty()
          ? "a CA file or directory (REGLOO_TLS_CA_FILE, REGLOO_TLS_CA_PATH, or"
            " GLOO_DEVICE_TRANSPORT_TCP_TLS_CA_FILE or _CA_PATH)"
          : nullptr;
  if (missing != nullptr) {
    throwBadArgument(gloo::MakeString("TLS needs ", missing, ", but none was given."));
  }
}

void loadIdentity(SSL_CTX* context, const Files& files) {
  // By default OpenSSL would ask the terminal for the passphrase of an encrypted key.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
  if (SSL_CTX_use_PrivateKey_file(context, files.key.c_str(), SSL_FILETYPE_PEM) != 1) {
    reject("private key", files.key, takeOpenSslError(), "a readable PEM key with no passphrase");
  }
  if (SSL_CTX_use_certificate_chain_file(context, files.certificate.c_str()) != 1) {
    reject("certificate", files.certificate, takeOpenSslError(), "a readable PEM certificate");
  }
  if (SSL_CTX_check_private_key(context) != 1) {
    ERR_clear_error();
    reject("private key", files.key, "it does not match \"" + files.certificate + "\"",
           "the key that this certificate was issued for");
  }
}

void loadAuthorities(SSL_CTX* context, const Files& files) {
  if (!files.caFile.empty() &&
      SSL_CTX_load_verify_locations(context, files.caFile.c_str(), nullptr) != 1) {
    reject("CA file", files.caFile, takeOpenSslError(), "a readable file of PEM certificates");
  }
  if (files.caPath.empty()) {
    return;
  }
  // OpenSSL would not look at the directory before the first handshake.
  std::error_code error;
  const std::filesystem::directory_iterator entries(files.caPath, error);
  if (error || SSL_CTX_load_verify_locations(context, nullptr, files.caPath.c_str()) != 1) {
    reject("CA directory", files.caPath, error ? error.message() : takeOpenSslError(),
           "a directory of certificates that `openssl rehash` has indexed");
  }
}

}  // namespace

Files Files::fromSettings() {
  const auto read = [](const Setting& setting, const char* inPyTorch) {
    return readText(setting).value_or(readText({inPyTorch, setting.allowed}).value_or(""));
  };
  return {read(kTlsKeySetting, "GLOO_DEVICE_TRANSPORT_TCP_TLS_PKEY"),
          read(kTlsCertSetting, "GLOO_DEVICE_TRANSPORT_TCP_TLS_CERT"),
          read(kTlsCaFileSetting, "GLOO_DEVICE_TRANSPORT_TCP_TLS_CA_FILE"),
          read(kTlsCaPathSetting, "GLOO_DEVICE_TRANSPORT_TCP_TLS_CA_PATH")};
}

Credentials loadCredentials(const Files& files) {
  requireAllFiles(files);
  // A device may outlive the exit handlers, of which OpenSSL's would free what its links use.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  ERR_clear_error();
  Credentials credentials(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  SSL_CTX* const context = credentials.get();
  if (context == nullptr || SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) != 1) {
    throw gloo::IoException("OpenSSL cannot provide TLS 1.3: " + takeOpenSslError());
  }
  // Level 2 refuses keys weaker than RSA's 2048 bits.
  SSL_CTX_set_security_level(context, std::max(SSL_CTX_get_security_level(context), 2));
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
  loadIdentity(context, files);
  loadAuthorities(context, files);
  return credentials;
}

std::string takeOpenSslError() {
  const unsigned long error = ERR_get_error();
  ERR_clear_error();
  if (ERR_GET_LIB(error) == ERR_LIB_SYS) {
    return errnoText(ERR_GET_REASON(error));
  }
  const char* const reason = ERR_reason_error_string(error);
  return reason != nullptr ? reason : "OpenSSL gives no reason";
}

}  // namespace regloo::tls
