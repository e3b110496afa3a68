#include "gloo/connect.h"

#include <unistd.h>

#include "api/device.h"
#include "common/errors.h"
#include "common/settings.h"
#include "gloo/rendezvous/context.h"
#include "gloo/rendezvous/file_store.h"
#include "gloo/rendezvous/hash_store.h"
#include "gloo/rendezvous/prefix_store.h"
#include "rendezvous/store_url.h"

GLOO_NAMESPACE_BEGIN
namespace {

using regloo::Setting;

constexpr Setting kRank{"RANK", "this process's rank, from 0"};
constexpr Setting kWorldSize{"WORLD_SIZE", "the number of ranks, at least 1"};

[[noreturn]] void reportMissing(const Setting& setting) {
  regloo::throwBadArgument(
      MakeString("gloo::connect() needs ", setting.name, ", which is not set. ",
                 "Start the program with `regloo run -n N -- PROGRAM`, or set it"
                 " to ",
                 setting.allowed, "."));
}

int numberFrom(int given, const Setting& setting) {
  const auto number = given != -1 ? given : regloo::readNumber(setting);
  if (!number) {
    reportMissing(setting);
  }
  return *number;
}

// Only after success: until then, another rank may need the record to learn what went wrong.
void removeOwnRecord(rendezvous::Store& store) {
  if (auto* const files = dynamic_cast<rendezvous::FileStore*>(&store)) {
    for (const std::string& path : files->getAllKeyFilePaths()) {
      ::unlink(path.c_str());
    }
  }
}

std::shared_ptr<rendezvous::Store> storeFor(const std::string& given, int size) {
  const auto url = !given.empty() ? given : regloo::readText(regloo::kStoreSetting);
  if (url) {
    return regloo::openStore(*url);
  }
  if (size > 1) {
    reportMissing(regloo::kStoreSetting);
  }
  return std::make_shared<rendezvous::HashStore>();
}

}  // namespace

std::shared_ptr<Context> connect(const ConnectOptions& options) {
  const int rank = numberFrom(options.rank, kRank);
  const int size = numberFrom(options.size, kWorldSize);
  if (options.size == -1 && size == 0) {
    regloo::rejectSetting(kWorldSize);
  }
  if (options.rank == -1 && size > 0 && rank >= size) {
    const std::string allowed = MakeString("from 0 to ", size - 1, ", as the size is ", size);
    regloo::rejectSetting({kRank.name, allowed.c_str()});
  }
  auto context = std::make_shared<rendezvous::Context>(rank, size);
  context->setTimeout(options.timeout);
  context->setRunId(options.runId);
  auto device = regloo::makeDevice({}, options.transport);
  const auto store = storeFor(options.store, size);
  context->connectFullMesh(std::make_shared<rendezvous::PrefixStore>("world", store), device);
  removeOwnRecord(*store);
  context->barrier();  // Past this, no record of ours can mislead the next connection.
  return context;
}

GLOO_NAMESPACE_END
