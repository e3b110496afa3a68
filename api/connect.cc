#include "gloo/connect.h"

#include <atomic>
#include <fstream>

#include "api/device.h"
#include "api/nics.h"
#include "api/transport_context.h"
#include "common/errors.h"
#include "common/settings.h"
#include "gloo/rendezvous/context.h"
#include "gloo/rendezvous/hash_store.h"
#include "gloo/rendezvous/prefix_store.h"
#include "rendezvous/launcher/meeting_point.h"
#include "rendezvous/store/store_url.h"

GLOO_NAMESPACE_BEGIN
namespace {

using regloo::Setting;

// `regloo run --restart` names files that are to exist once the job has started, and once a
// restarted rank is in it.
constexpr Setting kLaunchStarted{"REGLOO_LAUNCH_STARTED", "a path"};
constexpr Setting kLaunchAdmission{"REGLOO_LAUNCH_ADMISSION", "a path"};

void tellLauncher() {
  for (const Setting& setting : {kLaunchStarted, kLaunchAdmission}) {
    if (const auto file = regloo::readText(setting)) {
      std::ofstream(*file).flush();
    }
  }
}

// A rank that failed before the job had started is still awaited under its old number.
bool isToJoin() {
  const auto started = regloo::readText(kLaunchStarted);
  return regloo::readSwitch(regloo::kJoinSetting).value_or(false) &&
         (!started || std::ifstream(*started).is_open());
}

[[noreturn]] void reportMissing(const Setting& setting) {
  regloo::throwBadArgument(
      MakeString("gloo::connect() needs ", setting.name, ", which is not set. ",
                 "Start the program with `regloo run -n N -- PROGRAM`, torchrun, mpirun or srun, "
                 "or set it to ",
                 setting.allowed, "."));
}

int numberFrom(int given, const Setting& setting) {
  const auto number = given != -1 ? given : regloo::readNumber(setting);
  if (!number) {
    reportMissing(setting);
  }
  return *number;
}

void connectThrough(const std::shared_ptr<rendezvous::Store>& store, rendezvous::Context& context,
                    std::shared_ptr<transport::Device>& device) {
  context.connectFullMesh(std::make_shared<rendezvous::PrefixStore>("world", store), device);
}

// The user did not choose this store, so a failure must say what it was.
void connectAt(const regloo::MeetingPoint& point, rendezvous::Context& context,
               std::shared_ptr<transport::Device>& device) {
  try {
    connectThrough(point.open(context.getTimeout()), context, device);
  } catch (const StoreUnreachable& error) {
    throw StoreUnreachable(MakeString(error.what(), "\n", point.advice));
  } catch (const IoException& error) {
    throw IoException(MakeString(error.what(), "\n", point.advice));
  }
}

void reportRanksWithoutNics(const Context& context) {
  for (const char* transport : {"ibverbs", "libfabric"}) {
    if (const auto lacking = detail::ContextAccess::communicator(context).firstWithout(transport)) {
      regloo::warnOfFallback(transport, *lacking + " does not have it");
    }
  }
}

std::optional<std::string> storeUrl(const ConnectOptions& options) {
  return !options.store.empty() ? options.store : regloo::readText(regloo::kStoreSetting);
}

// No store is kept open for a job that never grows.
regloo::JobStore jobStoreOf(const ConnectOptions& options,
                            const std::shared_ptr<rendezvous::Store>& given,
                            const regloo::Launcher& launcher, int size) {
  const auto open = [=, url = storeUrl(options), isGiven = given != nullptr,
                     kept = std::weak_ptr(given)](bool hosts) {
    std::shared_ptr<rendezvous::Store> store = kept.lock();
    if (isGiven && !store) {
      regloo::throwBadArgument(
          "The store given to connectWithStore has been destroyed. Keep it, for newcomers.");
    }
    if (!store && url) {
      store = regloo::openStore(*url, {hosts, options.timeout});
    } else if (!store) {
      regloo::MeetingPoint point = regloo::findMeetingPoint(launcher, hosts ? 0 : 1, size);
      point.hosting = hosts ? point.hosting : regloo::tcp_store::Hosting::None;
      store = point.open(options.timeout);
    }
    return std::make_shared<rendezvous::PrefixStore>("newcomers", store);
  };
  return {open, regloo::runIdFor(options.runId, size)};
}

std::shared_ptr<Context> enter(const ConnectOptions& options,
                               const std::shared_ptr<rendezvous::Store>& store) {
  const regloo::Launcher launcher = regloo::findLauncher();
  // One that its launcher has started again finds the job as it did at first.
  const int size = std::max(regloo::readNumber(launcher.size).value_or(0), 1);
  if (size == 1 && !store && !storeUrl(options) && !regloo::readText(regloo::kMasterAddress)) {
    regloo::throwBadArgument(
        "gloo::join() needs the store at which the job met. Give its URL in the options, or in "
        "REGLOO_STORE.");
  }
  const bool oneHost = size > 1 && launcher.keepsToHost();
  auto context = detail::ContextAccess::join(
      regloo::makeDevice({}, options.transport, regloo::JobShape{size + 1, oneHost, options.store}),
      jobStoreOf(options, store, launcher, size), options.timeout);
  tellLauncher();
  return context;
}

std::shared_ptr<rendezvous::Store> required(const std::shared_ptr<rendezvous::Store>& store,
                                            const char* function) {
  if (!store) {
    regloo::throwBadArgument(MakeString("The store given to ", function, " is null."));
  }
  return store;
}

std::shared_ptr<Context> meet(const ConnectOptions& options,
                              const std::shared_ptr<rendezvous::Store>& store) {
  const regloo::Launcher launcher = regloo::findLauncher();
  const int rank = numberFrom(options.rank, launcher.rank);
  const int size = numberFrom(options.size, launcher.size);
  if (options.size == -1 && size == 0) {
    regloo::rejectSetting(launcher.size);
  }
  if (options.rank == -1 && size > 0 && rank >= size) {
    const std::string allowed = MakeString("from 0 to ", size - 1, ", as the size is ", size);
    regloo::rejectSetting({launcher.rank.name, allowed.c_str()});
  }
  auto context = std::make_shared<rendezvous::Context>(rank, size);
  context->setTimeout(options.timeout);
  context->setRunId(options.runId);
  if (options.rank == -1 && options.size == -1 && launcher.keepsToHost()) {
    detail::ContextAccess::assumeOneHost(*context);
  }
  auto device = regloo::makeDevice(
      {}, options.transport,
      regloo::JobShape{size, regloo::launchedOnOneHost(rank, size), options.store});

  const auto url = storeUrl(options);
  if (store) {
    context->connectFullMesh(store, device);
  } else if (url) {
    connectThrough(regloo::openStore(*url, {rank == 0, options.timeout}), *context, device);
  } else if (size == 1) {
    connectThrough(std::make_shared<rendezvous::HashStore>(), *context, device);
  } else {
    connectAt(regloo::findMeetingPoint(launcher, rank, size), *context, device);
  }
  reportRanksWithoutNics(*context);
  regloo::JobStore job = jobStoreOf(options, store, launcher, size);
  // A store that the user has chosen, or a server, may bring newcomers from other hosts.
  job.oneHost = detail::ContextAccess::communicator(*context).startUp().oneHost && !store &&
                options.store.empty() && (!url || url->starts_with("file:"));
  detail::ContextAccess::allowGrowing(context, std::move(job));
  tellLauncher();
  return context;
}

}  // namespace

std::shared_ptr<Context> connect(const ConnectOptions& options) {
  // Once a restarted rank is in, its later calls are those that all ranks make.
  static std::atomic<bool> isIn;
  const bool joins = !isIn && isToJoin();
  auto context = joins ? enter(options, nullptr) : meet(options, nullptr);
  isIn = isIn || joins || regloo::readText(kLaunchAdmission);
  return context;
}

std::shared_ptr<Context> connectWithStore(const std::shared_ptr<rendezvous::Store>& store,
                                          const ConnectOptions& options) {
  return meet(options, required(store, "connectWithStore"));
}

std::shared_ptr<Context> join(const ConnectOptions& options) {
  return enter(options, nullptr);
}

std::shared_ptr<Context> joinWithStore(const std::shared_ptr<rendezvous::Store>& store,
                                       const ConnectOptions& options) {
  return enter(options, required(store, "joinWithStore"));
}

GLOO_NAMESPACE_END
