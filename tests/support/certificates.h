#pragma once

#include <cstdlib>
#include <stdexcept>
#include <string>

#include "tests/support/temp_directory.h"
#include "transport/tls/credentials.h"

namespace regloo::test {

/// A new certificate authority, and one certificate that it has issued.
class Certificates {
 public:
  Certificates() {
    const std::string make =
        "openssl req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    run("mkdir authorities && " + make + " -subj /CN=authority -keyout ca.key -out ca.pem && " +
        make + " -subj /CN=rank -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key && " +
        "cp ca.pem authorities && openssl rehash authorities");
  }

  std::string path(const std::string& name) const { return directory_.path() / name; }
  tls::Files files() const { return {path("key.pem"), path("cert.pem"), path("ca.pem"), ""}; }

  /// Has this process's devices use TLS.
  void choose() const {
    ::setenv("REGLOO_TRANSPORT", "tls", 1);
    ::setenv("REGLOO_TLS_KEY", path("key.pem").c_str(), 1);
    ::setenv("REGLOO_TLS_CERT", path("cert.pem").c_str(), 1);
    ::setenv("REGLOO_TLS_CA_FILE", path("ca.pem").c_str(), 1);
  }

  /// Runs shell commands among the files.
  void run(const std::string& commands) const {
    if (std::system(("cd '" + path("") + "' && (" + commands + ") 2>/dev/null").c_str()) != 0) {
      throw std::runtime_error("This needs the `openssl` program, and failed: " + commands);
    }
  }

 private:
  TempDirectory directory_;
};

}  // namespace regloo::test
