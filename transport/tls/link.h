#pragma once

#include <functional>
#include <memory>
#include <string>

#include "gloo/transport/link.h"
#include "transport/tls/credentials.h"

namespace regloo::tls {

enum class Role { Client, Server };

/// Told why, when either side has refused the other's certificate.
using DistrustHandler = std::function<void(const std::string&)>;

/// Encrypts a plain link, which may still be connecting.
std::unique_ptr<gloo::transport::Link> makeLink(std::unique_ptr<gloo::transport::Link> plain,
                                                const Credentials& credentials, Role role,
                                                DistrustHandler onDistrust);

}  // namespace regloo::tls
