#include "gloo/rendezvous/open_store.h"

#include "common/errors.h"
#include "gloo/rendezvous/file_store.h"
#include "rendezvous/store_url.h"

GLOO_NAMESPACE_BEGIN
namespace rendezvous {

std::shared_ptr<Store> openStore(const std::string& url, const StoreOptions& /*options*/) {
  const regloo::StoreUrl parsed = regloo::parseStoreUrl(url);
  if (parsed.scheme != regloo::StoreUrl::Scheme::File) {
    regloo::throwBadArgument("This build has only file:///DIR stores.");
  }
  return std::make_shared<FileStore>(parsed.path);
}

}  // namespace rendezvous
GLOO_NAMESPACE_END
