#include "gloo/rendezvous/open_store.h"

#include "gloo/rendezvous/file_store.h"
#include "gloo/rendezvous/redis_store.h"
#include "gloo/rendezvous/tcp_store.h"
#include "rendezvous/store/store_url.h"

GLOO_NAMESPACE_BEGIN
namespace rendezvous {

std::shared_ptr<Store> openStore(const std::string& url, const StoreOptions& options) {
  using Scheme = regloo::StoreUrl::Scheme;
  const regloo::StoreUrl parsed = regloo::parseStoreUrl(url);
  if (parsed.scheme == Scheme::Tcp) {
    return std::make_shared<TcpStore>(parsed.host, parsed.port, options);
  }
  if (parsed.scheme == Scheme::Redis) {
    const RedisOptions redis{parsed.user, parsed.password, parsed.database, options.timeout};
    return std::make_shared<RedisStore>(parsed.host, parsed.port, redis);
  }
  return std::make_shared<FileStore>(parsed.path);
}

}  // namespace rendezvous
GLOO_NAMESPACE_END
