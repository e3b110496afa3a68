#include "rendezvous/store_url.h"

#include <string_view>

#include "common/errors.h"
#include "gloo/rendezvous/file_store.h"

namespace regloo {

std::shared_ptr<gloo::rendezvous::Store> openStore(const std::string& url) {
  if (url.starts_with("file:///")) {
    return std::make_shared<gloo::rendezvous::FileStore>(
        url.substr(std::string_view("file://").size()));
  }
  throwBadArgument("\"" + url +
                   "\" is not a store URL. The allowed form is file:///DIR, with the absolute path "
                   "of a directory that all ranks share.");
}

}  // namespace regloo
