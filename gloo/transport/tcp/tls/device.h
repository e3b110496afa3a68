#pragma once

#include <memory>
#include <string>
#include <utility>

#include "gloo/transport/tcp/device.h"

GLOO_NAMESPACE_BEGIN
namespace transport {
namespace tcp {
namespace tls {

/// A device that uses TLS 1.3 to every peer, also within a host. Both sides verify the other's
/// certificate against `ca_file` and `ca_path`, of which one may be empty. The files are PEM.
/// Throws EnforceNotMet, naming the file, if one cannot be used.
GLOO_API std::shared_ptr<::gloo::transport::Device> CreateDevice(const struct attr& src,
                                                                 std::string pkey_file,
                                                                 std::string cert_file,
                                                                 std::string ca_file,
                                                                 std::string ca_path);

/// What CreateDevice returns.
class GLOO_API Device : public tcp::Device {
 public:
  Device(const struct attr& src, std::string pkey_file, std::string cert_file, std::string ca_file,
         std::string ca_path);

  const std::string& getPKeyFile() const { return keyFile_; }
  const std::string& getCertFile() const { return certFile_; }
  const std::string& getCAFile() const { return caFile_; }
  const std::string& getCAPath() const { return caPath_; }

 private:
  std::string keyFile_;
  std::string certFile_;
  std::string caFile_;
  std::string caPath_;
};

}  // namespace tls
}  // namespace tcp
}  // namespace transport
GLOO_NAMESPACE_END
