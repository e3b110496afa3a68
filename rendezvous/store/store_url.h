#pragma once

#include <string>
#include <string_view>

#include "gloo/rendezvous/open_store.h"

namespace regloo {

using gloo::rendezvous::openStore;
using gloo::rendezvous::StoreOptions;

struct StoreUrl {
  enum class Scheme { File, Redis, Tcp };

  Scheme scheme = Scheme::File;
  std::string path{};  ///< As written: a file URL has no escapes.
  std::string host{};  ///< Without brackets.
  int port = 0;
  std::string user{};
  std::string password{};
  int database = 0;
};

/// A pure function. Throws gloo::EnforceNotMet, which never quotes a password.
StoreUrl parseStoreUrl(std::string_view url);

/// For showing a URL, well formed or not.
std::string withoutPassword(std::string_view url);

}  // namespace regloo
