#include "rendezvous/launcher/meeting_point.h"

#include <unistd.h>

#include <algorithm>

#include "common/errors.h"
#include "common/hash.h"
#include "gloo/common/string.h"
#include "gloo/rendezvous/file_store.h"
#include "os/net/socket_address.h"
#include "rendezvous/launcher/private_directory.h"
#include "rendezvous/launcher/secret.h"
#include "rendezvous/store/store_url.h"
#include "rendezvous/store/torch_store.h"

namespace regloo {
namespace {

using gloo::MakeString;
using Kind = MeetingPoint::Kind;

constexpr Setting kMasterAddress{"MASTER_ADDR", "the name or address of rank 0's host"};
constexpr Setting kMasterPort{"MASTER_PORT", "a port, from 1 to 65535"};
constexpr Setting kAgentStore{"TORCHELASTIC_USE_AGENT_STORE", "True or False"};
constexpr Setting kTemporaryDirectory{"TMPDIR", "a directory"};
constexpr Setting kSlurmNodes{"SLURM_STEP_NODELIST", "a list of nodes, such as node[01-04]"};
constexpr Setting kSlurmNode{"SLURM_NODEID", "this node's place in the step, from 0"};
constexpr Setting kSlurmLocalRank{"SLURM_LOCALID", "this task's place on its node, from 0"};

// Below Linux's ephemeral ports, and below PyTorch's customary 29400 and 29500.
constexpr int kFirstSlurmPort = 20000;
constexpr int kSlurmPorts = 9000;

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

MeetingPoint onThisHost(const Launcher& launcher) {
  const std::string parent = readText(kTemporaryDirectory).value_or("/tmp");
  const std::string path =
      MakeString(parent, "/regloo-", ::geteuid(), "-", Hash().add(launcher.job).value());
  return {.kind = Kind::PrivateDirectory,
          .place = path,
          .advice = adviceFor(launcher, "All ranks are on this host, so they meet in " + path +
                                            ", which each must see.")};
}

MeetingPoint atMaster(const Launcher& launcher, int rank, bool oneHost) {
  std::string host = readText(kMasterAddress).value_or("");
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  }
  const bool hasPort = std::ranges::count(host, ':') == 1;
  if (host.empty() || hasPort || host.find_first_of(" /@[]") != std::string::npos) {
    rejectSetting(kMasterAddress);
  }
  const int port = readNumber(kMasterPort).value_or(0);
  if (port < 1 || port > UINT16_MAX) {
    rejectSetting(kMasterPort);
  }

  const std::string where =
      "The ranks meet at MASTER_ADDR and MASTER_PORT (" + hostAndPort(host, port) + "), ";
  if (readWord(kAgentStore) == "true") {
    return {Kind::TorchrunStore, host, port, /*hostedHere=*/false,
            adviceFor(launcher, where + "in torchrun's own store.")};
  }
  return {Kind::TcpStore, oneHost ? "localhost" : host, port, /*hostedHere=*/rank == 0,
          adviceFor(launcher, where + "which must be on rank 0's host and not held by anything "
                                      "else, such as torch.distributed.")};
}

MeetingPoint onFirstSlurmNode(const Launcher& launcher) {
  const std::string node = firstSlurmNode(readText(kSlurmNodes).value_or(""));
  if (node.empty()) {
    rejectSetting(kSlurmNodes);
  }
  const int port =
      kFirstSlurmPort + static_cast<int>(Hash().add(launcher.job).value() % kSlurmPorts);
  // Not rank 0, which --distribution can put on any node.
  const bool first = readNumber(kSlurmNode) == 0 && readNumber(kSlurmLocalRank) == 0;
  return {Kind::TcpStore, node, port, first,
          adviceFor(launcher,
                    "The ranks meet on the step's first node, at a port derived from the "
                    "job (" +
                        hostAndPort(node, port) + ").")};
}

// FileStore itself, and no subclass, so that it offers its ReusableKeys.
std::shared_ptr<gloo::rendezvous::Store> openPrivateStore(const std::string& path) {
  struct Parts {
    explicit Parts(const std::string& path) : directory(path), store(path) {}
    PrivateDirectory directory;
    gloo::rendezvous::FileStore store;
  };
  const auto parts = std::make_shared<Parts>(path);
  return {parts, &parts->store};
}

}  // namespace

std::shared_ptr<gloo::rendezvous::Store> MeetingPoint::open(
    std::chrono::milliseconds timeout) const {
  if (kind == Kind::PrivateDirectory) {
    return openPrivateStore(place);
  }
  if (kind == Kind::TorchrunStore) {
    return std::make_shared<TorchStore>(place, port, timeout);
  }
  return openStore("tcp://" + hostAndPort(place, port), {hostedHere, timeout, findSecret().text});
}

MeetingPoint findMeetingPoint(const Launcher& launcher, int rank, int size) {
  const bool wholeJob = launcher.started(size);
  // Ahead of MASTER_PORT, which a program under mpirun or srun usually sets for PyTorch.
  if (wholeJob && launcher.oneHost && !launcher.job.empty() &&
      launcher.kind != Launcher::Kind::Torchrun) {
    return onThisHost(launcher);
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
