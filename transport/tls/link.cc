#include "transport/tls/link.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <array>

#include "common/aligned_buffer.h"
#include "transport/tls/wire.h"

namespace regloo::tls {
namespace {

using gloo::transport::ByteSpan;
using gloo::transport::Link;

constexpr size_t kRecordBytes = SSL3_RT_MAX_PLAIN_LENGTH;
constexpr size_t kPieceBytes = 8 * kRecordBytes;
// AES-GCM is safe for some millions of records under one key, and OpenSSL does not count them.
constexpr uint64_t kRecordsPerKey = 4096;
constexpr uint64_t kRecordsPerPruning = 256;

bool isCertificateAlert(int reason) {
  const int alert = reason - SSL_AD_REASON_OFFSET;
  return alert == SSL_AD_UNKNOWN_CA || alert == SSL_AD_DECRYPT_ERROR ||
         (alert >= SSL_AD_BAD_CERTIFICATE && alert <= SSL_AD_CERTIFICATE_UNKNOWN);
}

class TlsLink final : public Link {
 public:
  TlsLink(std::unique_ptr<Link> plain, const Credentials& credentials, Role role,
          DistrustHandler onDistrust)
      : wire_(std::move(plain)),
        session_(SSL_new(credentials.get()), SSL_free),
        role_(role),
        onDistrust_(std::move(onDistrust)) {
    if (!session_) {
      throw gloo::IoException("OpenSSL cannot start a session: " + takeOpenSslError());
    }
    BIO* const bio = wire_.makeBio();
    SSL_set_bio(session_.get(), bio, bio);
    if (role == Role::Client) {
      SSL_set_connect_state(session_.get());
      shakeHands();
    } else {
      SSL_set_accept_state(session_.get());
    }
  }

  size_t send(ByteSpan head, ByteSpan body, uint64_t /*bodyId*/) override {
    if (!isOpen()) {
      rethrow(failure_);
      return 0;
    }
    const bool hasRoom = wire_.push();
    rethrow(wire_.writeFailure());
    if (!hasRoom) {
      return 0;
    }
    const uint64_t start = taken_;
    // A head shares its record with the start of the body.
    if (head.size > 0 && head.size < kRecordBytes) {
      std::array<char, kRecordBytes> joined;
      const size_t part = std::min(body.size, kRecordBytes - head.size);
      std::copy_n(body.data, part, std::copy_n(head.data, head.size, joined.data()));
      encrypt({joined.data(), head.size + part});
      body = {body.data + part, body.size - part};
    } else {
      encrypt(head);
    }
    if (head.size <= kPieceBytes) {
      encrypt(body);
    }
    wire_.push();
    return taken_ - start;
  }

  ByteSpan peek(size_t wanted) override {
    if (arrived_.size == 0 && hasInput(wanted)) {
      const size_t size = wanted > kRecordBytes ? kPieceBytes + kRecordBytes : kRecordBytes;
      char* const start = buffer_.reserve(size);
      arrived_ = {start, decrypt(start, std::min(wanted, size), size)};
    }
    return arrived_;
  }

  void release(size_t size) override { arrived_ = {arrived_.data + size, arrived_.size - size}; }

  size_t receive(char* destination, size_t size) override {
    if (arrived_.size > 0 || size < kRecordBytes) {
      return Link::receive(destination, size);
    }
    return hasInput(size) ? decrypt(destination, size, size) : 0;
  }

  void flush() override { wire_.push(); }

  // A record that has left only in part is of no use to the peer.
  size_t unsent() override {
    wire_.push();
    forgetDeparted();
    return records_.empty() ? 0 : taken_ - records_.front().plainStart;
  }

  // Records are longer than their contents, and one that has arrived in part counts for nothing.
  size_t unacknowledged() override {
    const size_t inHost = unsent();
    const size_t onWire = wire_.link().unacknowledged();
    return inHost + (onWire > 0 ? onWire + kRecordBytes : 0);
  }

  std::string trouble() override { return wire_.link().trouble(); }

  // RFC 9266.
  std::string channelBinding() override {
    constexpr std::string_view kLabel = "EXPORTER-Channel-Binding";
    std::string binding(32, '\0');
    if (SSL_export_keying_material(session_.get(), reinterpret_cast<unsigned char*>(binding.data()),
                                   binding.size(), kLabel.data(), kLabel.size(), nullptr, 0,
                                   0) != 1) {
      throw gloo::IoException("the TLS session has no keys: " + takeOpenSslError());
    }
    return binding;
  }

  // Until the link is open, only the peer's answer brings room. If the caller's last look took that
  // answer from the socket, nothing would end the sleep; so the handshake waits for `disarm`.
  pollfd arm(bool sending) override {
    armed_ = true;
    return wire_.link().arm(wire_.hasQueued() || (sending && open_));
  }

  void disarm(bool signalled) override {
    armed_ = false;
    wire_.link().disarm(signalled);
  }

  size_t pieceBytes() const override { return kPieceBytes; }

 private:
  struct Record {
    uint64_t plainStart;
    uint64_t wireEnd;
  };

  static void rethrow(const std::exception_ptr& failure) {
    if (failure) {
      std::rethrow_exception(failure);
    }
  }

  bool isOpen() {
    if (!open_ && !armed_ && !failure_ && (wire_.push(), wire_.hasInput(1))) {
      shakeHands();
    }
    return open_;
  }

  // In TLS 1.3 a client is done before the server has judged it. Ours waits for one byte of
  // welcome, so that a refusal reaches it as an alert with a reason and not as a failed write.
  void shakeHands() {
    SSL* const session = session_.get();
    char welcome = 0;
    ERR_clear_error();
    const int result =
        role_ == Role::Client ? SSL_read(session, &welcome, 1) : SSL_write(session, &welcome, 1);
    open_ = result == 1;
    if (!open_) {
      noteFailure(result);
    }
    wire_.push();
  }

  bool hasInput(size_t wanted) {
    const bool readable = isOpen();
    rethrow(failure_);
    return readable && (SSL_pending(session_.get()) > 0 || wire_.hasInput(wanted));
  }

  // Reads records until there are `wanted` bytes, or no more. A failure waits for the next call.
  size_t decrypt(char* destination, size_t wanted, size_t room) {
    size_t got = 0;
    ERR_clear_error();
    do {
      const int result = SSL_read(session_.get(), destination + got,
                                  static_cast<int>(std::min(room - got, kRecordBytes)));
      if (result <= 0) {
        noteFailure(result);
        break;
      }
      got += result;
    } while (got < wanted);
    if (got == 0) {
      rethrow(failure_);
    }
    return got;
  }

  // Takes up to a piece.
  void encrypt(ByteSpan plain) {
    const size_t end = std::min(plain.size, kPieceBytes);
    for (size_t offset = 0; offset < end; offset += kRecordBytes) {
      if (++recordCount_ % kRecordsPerKey == 0) {
        SSL_key_update(session_.get(), SSL_KEY_UPDATE_NOT_REQUESTED);
      }
      if (recordCount_ % kRecordsPerPruning == 0) {
        forgetDeparted();
      }
      const int size = static_cast<int>(std::min(end - offset, kRecordBytes));
      if (SSL_write(session_.get(), plain.data + offset, size) != size) {
        throw gloo::IoException("cannot encrypt: " + takeOpenSslError());
      }
      records_.push_back({taken_, wire_.written()});
      taken_ += size;
    }
  }

  void forgetDeparted() {
    if (!records_.empty()) {
      records_.erase(records_.begin(),
                     std::ranges::upper_bound(records_, wire_.departed(), {}, &Record::wireEnd));
    }
  }

  void noteFailure(int result) {
    switch (SSL_get_error(session_.get(), result)) {
      case SSL_ERROR_WANT_READ: failure_ = wire_.readFailure(); break;
      case SSL_ERROR_ZERO_RETURN: fail("it hung up"); break;
      default: explainFailure();
    }
  }

  void explainFailure() {
    const bool wasRefused = isCertificateAlert(ERR_GET_REASON(ERR_peek_error()));
    const std::string cause = takeOpenSslError();
    if (const long verdict = SSL_get_verify_result(session_.get()); verdict != X509_V_OK) {
      distrust(gloo::MakeString("its certificate is not trusted here (",
                                X509_verify_cert_error_string(verdict), ")"));
    } else if (wasRefused && !open_) {
      distrust("it does not trust our certificate (" + cause + ")");
    } else {
      fail((open_ ? "the encrypted stream broke: " : "the TLS handshake failed: ") + cause);
    }
  }

  void distrust(std::string why) {
    why += "; each rank needs a valid certificate from an authority in the others' CA file or path";
    if (onDistrust_) {
      onDistrust_(why);
    }
    failure_ = std::make_exception_ptr(gloo::transport::Refusal(why));
  }

  void fail(const std::string& why) { failure_ = std::make_exception_ptr(gloo::IoException(why)); }

  Wire wire_;
  std::unique_ptr<SSL, void (*)(SSL*)> session_;
  Role role_;
  DistrustHandler onDistrust_;
  bool open_ = false;
  bool armed_ = false;
  std::exception_ptr failure_;  // Of the handshake, or of reading.

  AlignedBuffer buffer_;
  ByteSpan arrived_{};

  uint64_t taken_ = 0;
  uint64_t recordCount_ = 0;
  std::vector<Record> records_;  // Those that may not have left yet.
};

}  // namespace

std::unique_ptr<Link> makeLink(std::unique_ptr<Link> plain, const Credentials& credentials,
                               Role role, DistrustHandler onDistrust) {
  return std::make_unique<TlsLink>(std::move(plain), credentials, role, std::move(onDistrust));
}

}  // namespace regloo::tls
