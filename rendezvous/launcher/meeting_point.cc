#include "rendezvous/launcher/meeting_point.h"

#include <unistd.h>

#include "common/errors.h"
#include "common/hash.h"
#include "gloo/common/string.h"
#include "os/net/host_name.h"
#include "os/net/socket_address.h"
#include "rendezvous/launcher/host_store.h"
#include "rendezvous/launcher/secret.h"
#include "rendezvous/launcher/slurm_address.h"
#include "rendezvous/store/store_url.h"
#include "rendezvous/store/torch_store.h"

namespace regloo {
namespace {

using gloo::MakeString;
using tcp_store::Hosting;

constexpr Setting kMasterZone{
    "MASTER_ADDR", "an address whose zone is an interface of this host, as in fe80::1%eth0"};
constexpr Setting kMasterPort{"MASTER_PORT", "a port, from 1 to 65535"};
constexpr Setting kAgentStore{"TORCHELASTIC_USE_AGENT_STORE", "True or False"};
constexpr Setting kTemporaryDirectory{"TMPDIR", "a directory"};
constexpr Setting kSlurmNodes{"SLURM_STEP_NODELIST", "a list of nodes, such as node[01-04]"};
constexpr Setting kSlurmNode{"SLURMD_NODENAME", "this node's name"};
constexpr Setting kSlurmLocalRank{"SLURM_LOCALID", "this task's place on its node, from 0"};

// Below Linux's ephemeral ports, and below PyTorch's customary 29400 and 29500.
constexpr int kFirstDerivedPort = 20000;
constexpr int kDerivedPorts = 9000;

// As in "mpirun -x REGLOO_STORE=tcp://HOST:PORT ...".
std::string howToPassStore(const Launcher& launcher) {
  switch (launcher.kind) {
    case Launcher::Kind::OpenMpi: return "mpirun -x REGLOO_STORE=tcp://HOST:PORT ...";
    case Launcher::Kind::Mpich: return "mpirun -genv REGLOO_STORE tcp://HOST:PORT ...";
    case Launcher::Kind::Slurm: return "srun --export=ALL,REGLOO_STORE=tcp://HOST:PORT ...";
    default: return "export REGLOO_STORE=tcp://HOST:PORT";
  }
}

std::string adviceFor(const Launcher& launcher, const std::string& reason) {
  const Secret secret = findSecret();
  return reason + " To meet elsewhere, name a free port of rank 0's host: `" +
         howToPassStore(launcher) + "`." +
         (secret.text.empty() ? "" : " If the ranks' secrets differ, " + secret.remedy + ".");
}

int derivedPort(const Launcher& launcher) {
  return kFirstDerivedPort + static_cast<int>(Hash().add(launcher.job).value() % kDerivedPorts);
}

std::string masterHost() {
  std::string host = readText(kMasterAddress).value_or("");
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  }
  if (!isHostName(host)) {
    rejectSetting(kMasterAddress);
  }
  if (lacksZone(host)) {
    rejectSetting(kMasterZone);
  }
  return host;
}

Hosting hostingAtMaster(const std::string& host, int rank) {
  if (rank != 0) {
    return Hosting::None;
  }
  return namesLoopback(host) ? Hosting::AtName : Hosting::Everywhere;
}

MeetingPoint onThisHost(const Launcher& launcher, int rank) {
  const std::string parent = readText(kTemporaryDirectory).value_or("/tmp");
  MeetingPoint point{
      MeetingPoint::Kind::PrivateDirectory,
      MakeString(parent, "/regloo-", ::geteuid(), "-", Hash().add(launcher.job).value())};
  std::string reason = "All ranks are on this host, so they meet in " + point.place;
  if (readText(kMasterAddress)) {
    point.spareHost = launcher.keepsToHost() ? "127.0.0.1" : masterHost();
    point.port = derivedPort(launcher);  // MASTER_PORT is usually PyTorch's.
    point.hosting = hostingAtMaster(point.spareHost, rank);
    reason += ", or else at " + hostAndPort(point.spareHost, point.port) + ".";
  } else {
    reason += ", which each must see. If each has its own, set MASTER_ADDR=localhost.";
  }
  point.advice = adviceFor(launcher, reason);
  return point;
}

std::string reachOfMaster(const std::string& host, bool oneHost) {
  if (oneHost) {
    return "Rank 0 listens on loopback only, as the launcher says that all ranks are on one host. "
           "If they are not, set REGLOO_ADVERTISE to each host's address.";
  }
  if (namesLoopback(host)) {
    return "That is a loopback address, so rank 0 listens on loopback only. For ranks on other "
           "hosts, give every rank, rank 0 too, a MASTER_ADDR by which they know its host.";
  }
  return "Rank 0 listens on all interfaces, unless its own MASTER_ADDR is a loopback address.";
}

MeetingPoint atMaster(const Launcher& launcher, int rank, bool oneHost) {
  const std::string host = masterHost();
  const int port = readNumber(kMasterPort).value_or(0);
  if (port < 1 || port > UINT16_MAX) {
    rejectSetting(kMasterPort);
  }

  const std::string where =
      "The ranks meet at MASTER_ADDR and MASTER_PORT (" + hostAndPort(host, port) + "), ";
  if (readWord(kAgentStore) == "true") {
    return {
        MeetingPoint::Kind::TorchrunStore, host, port, Hosting::None,
        adviceFor(launcher, where + "in torchrun's own store. That needs PyTorch 2.2 or later.")};
  }
  const std::string dialled = oneHost ? "localhost" : host;
  return {MeetingPoint::Kind::TcpStore, dialled, port, hostingAtMaster(dialled, rank),
          adviceFor(launcher, where +
                                  "which must be on rank 0's host and not held by anything "
                                  "else, such as torch.distributed. " +
                                  reachOfMaster(host, oneHost))};
}

// Neither rank 0 nor SLURM_NODEID shows which node is first: --distribution can put that rank
// anywhere, and a heterogeneous step numbers its nodes in another order than it lists them.
Hosting hostingOnSlurmNode(const std::string& first) {
  if (readNumber(kSlurmLocalRank) != 0) {
    return Hosting::None;
  }
  if (const auto own = readText(kSlurmNode)) {
    return *own == first ? hostingAtMaster(first, 0) : Hosting::None;
  }
  return Hosting::AtName;  // Every node tries, and only the first has the address.
}

MeetingPoint onFirstSlurmNode(const Launcher& launcher) {
  const std::string node = firstSlurmNode(readText(kSlurmNodes).value_or(""));
  if (!isHostName(node)) {
    rejectSetting(kSlurmNodes);
  }
  const int port = derivedPort(launcher);
  return {MeetingPoint::Kind::SlurmNode, node, port, hostingOnSlurmNode(node),
          adviceFor(launcher,
                    "The ranks meet on the step's first node, at a port derived from the "
                    "job (" +
                        hostAndPort(node, port) + ").")};
}

}  // namespace

std::shared_ptr<gloo::rendezvous::Store> MeetingPoint::open(
    std::chrono::milliseconds timeout) const {
  if (kind == MeetingPoint::Kind::TorchrunStore) {
    return std::make_shared<TorchStore>(place, port, timeout);
  }
  const StoreOptions options{.timeout = timeout, .secret = findSecret().text};
  if (kind == MeetingPoint::Kind::PrivateDirectory) {
    return openHostStore(*this, options);
  }
  return tcp_store::open(kind == MeetingPoint::Kind::SlurmNode ? slurmAddressOf(place) : place,
                         port, hosting, options);
}

std::vector<int> storePorts(const std::string& url) {
  std::vector<int> ports;
  try {
    if (const auto given = url.empty() ? readText(kStoreSetting) : url) {
      ports.push_back(parseStoreUrl(*given).port);
    } else if (const Launcher launcher = findLauncher(); !launcher.job.empty()) {
      ports.push_back(derivedPort(launcher));
    }
    ports.push_back(readNumber(kMasterPort, UINT16_MAX).value_or(0));
  } catch (const gloo::EnforceNotMet&) {  // NOLINT(bugprone-empty-catch)
    // Whoever opens the store reports it.
  }
  std::erase(ports, 0);
  return ports;
}

MeetingPoint findMeetingPoint(const Launcher& launcher, int rank, int size) {
  const bool wholeJob = launcher.started(size);
  // Ahead of MASTER_PORT, which a program under mpirun or srun usually sets for PyTorch.
  if (wholeJob && launcher.oneHost && !launcher.job.empty() &&
      launcher.kind != Launcher::Kind::Torchrun) {
    return onThisHost(launcher, rank);
  }
  const bool hasAddress = readText(kMasterAddress).has_value();
  const bool hasPort = readText(kMasterPort).has_value();
  if (hasAddress && hasPort) {
    return atMaster(launcher, rank, wholeJob && launcher.keepsToHost());
  }
  if (wholeJob && launcher.kind == Launcher::Kind::Slurm) {
    return onFirstSlurmNode(launcher);
  }
  if (hasAddress || hasPort) {
    const Setting& missing = hasAddress ? kMasterPort : kMasterAddress;
    throwBadArgument(MakeString("gloo::connect() needs ", missing.name, " as well as ",
                                (hasAddress ? kMasterAddress : kMasterPort).name, ". Set it to ",
                                missing.allowed, "."));
  }
  throwBadArgument(MakeString("gloo::connect() needs REGLOO_STORE, since nothing says where the ",
                              size, " ranks can meet. Name a free port of rank 0's host, as in `",
                              howToPassStore(launcher),
                              "`, or a directory that all ranks share, as file:///DIR."));
}

}  // namespace regloo
