// The targets that are pure functions.

#include <algorithm>
#include <cstring>

#include "algorithms/catalog.h"
#include "engine/wire/fingerprint.h"
#include "engine/wire/record.h"
#include "gloo/common/logging.h"
#include "os/net/socket_address.h"
#include "rendezvous/launcher/launcher.h"
#include "rendezvous/store/store_url.h"
#include "rendezvous/store/tcp/protocol.h"
#include "rendezvous/store/torch_reply.h"
#include "tests/fuzz/targets.h"
#include "transport/tcp/candidates.h"

namespace regloo::fuzz {
namespace {

using namespace tcp_store;

constexpr int kRank = 3;

bool runRecord(std::string_view input) {
  const std::optional<Record> record = tryDecodeRecord(input, kRank);
  if (!record) {
    return false;
  }
  disagreement(Record{kRank, 8, 1, gloo::AlgorithmKind::Auto, {}}, *record);
  std::string_view rest = input;
  takeRecord(rest, kRank);
  input.remove_suffix(rest.size());
  require(record->complaint.size() > kMaxControlBytes || encode(*record, SIZE_MAX) == input,
          "a record encodes to what it was decoded from");
  return true;
}

Inputs recordSeeds() {
  Record record{kRank, 8, 1, gloo::AlgorithmKind::Ring, {}};
  const std::string bare = encode(record);
  record.endpoint.hostName = "node7";
  record.endpoint.addresses = {{"shm", {1, 2, 3}}, {"tcp", {2, 127, 0, 0, 1, 18, 103}}};
  record.complaint = "rank 4 cannot connect";
  return {bare, encode(record), encode(record) + bare};
}

struct Comparison {
  uint64_t first;
  uint64_t second;
  int64_t size;
};

bool runFingerprint(std::string_view input) {
  Comparison given{};
  std::copy_n(input.begin(), std::min(input.size(), sizeof given), reinterpret_cast<char*>(&given));
  const int size = std::clamp<int64_t>(given.size, 1, INT32_MAX);
  const Fingerprint first(given.first);
  const Fingerprint second(given.second);
  require(!first.describe(size, second).empty(), "any fingerprint can be described");
  require(first.agreesWith(second) == second.agreesWith(first), "agreement is mutual");
  return first.agreesWith(second);
}

Inputs fingerprintSeeds() {
  constexpr int kSize = 4;
  const std::array<size_t, kSize> counts{1, 2, 3, 4};
  Inputs inputs;
  for (int kind = 0; kind < kCollectiveKinds; kind++) {
    gloo::Call call;
    call.collective = static_cast<gloo::CollectiveKind>(kind);
    call.setElementType<float>();
    call.count = 1000;
    call.counts = counts.data();
    const uint64_t bits = Fingerprint(call, {}, kSize, true).bits();
    inputs.emplace_back(viewOf(Comparison{bits, bits, kSize}));
  }
  return inputs;
}

std::string encode(const Proof& proof) {
  return std::string(viewOf(proof));
}

/// Takes a message as a reader does that has only the bytes which the decoder has asked for.
template <typename Decode>
auto takeMessage(std::string_view& input, Decode decode) {
  auto decoded = decode(input.substr(0, 0));
  for (size_t have = 0; decoded.verdict == Verdict::Incomplete && decoded.size <= input.size();) {
    require(decoded.size > have, "an incomplete message asks for more bytes");
    have = decoded.size;
    decoded = decode(input.substr(0, have));
  }
  const Verdict atOnce = decode(input).verdict;
  require(decoded.verdict == atOnce ||
              (decoded.verdict == Verdict::Incomplete && atOnce != Verdict::Complete),
          "a verdict is the same however the bytes arrive");
  if (atOnce != Verdict::Complete) {
    return std::optional<decltype(decoded.message)>();
  }
  require(encode(decoded.message) == input.substr(0, decoded.size),
          "a message encodes to what it was decoded from");
  input.remove_prefix(decoded.size);
  return std::optional(decoded.message);
}

bool runStoreRequest(std::string_view input) {
  constexpr size_t kLimit = 1024;
  const auto decode = [](std::span<const char> bytes) {
    const Decoded<Request> decoded = decodeRequest(bytes, kLimit);
    require(decoded.size <= encode(Request()).size() + kMaxKeyBytes + kLimit,
            "the server is never asked to hold more than its limit");
    return decoded;
  };
  const auto hello = takeMessage(input, decodeHello);
  return hello && (!hello->hasSecret || takeMessage(input, decodeProof)) &&
         takeMessage(input, decode);
}

Inputs storeRequestSeeds() {
  Inputs inputs;
  for (const Verb verb : {Verb::Create, Verb::Replace, Verb::RemoveIf, Verb::Get, Verb::Await}) {
    const std::string request = encode(Request{verb, 250, "key", verb < Verb::Get ? "value" : ""});
    inputs.push_back(encode(Hello()) + request);
    inputs.push_back(encode(Hello{.hasSecret = true}) + encode(Proof()) + request);
  }
  return inputs;
}

bool runStoreReply(std::string_view input) {
  const auto hello = takeMessage(input, decodeHello);
  if (hello && hello->hasSecret) {
    auto welcome = takeMessage(input, decodeReply);
    if (!welcome || !takeMessage(welcome->value, decodeProof)) {
      return false;
    }
  }
  return hello && takeMessage(input, decodeReply);
}

Inputs storeReplySeeds() {
  const std::string welcome =
      encode(Hello{.hasSecret = true}) + encode(Reply{Status::Done, viewOf(Proof())});
  return {encode(Hello()) + encode(Reply{Status::Done, "value"}),
          encode(Hello()) + encode(Reply{Status::Full, "1024"}),
          welcome + encode(Reply{Status::Unset})};
}

bool runTorchReply(std::string_view input) {
  struct Connection {
    size_t receiveSome(std::span<char> room) {
      if (rest.empty()) {
        throw gloo::IoException("the input has ended");
      }
      const size_t size = rest.copy(room.data(), std::min<size_t>(room.size(), 5));
      rest.remove_prefix(size);
      return size;
    }
    std::string_view rest;
  } connection{input};
  try {
    const auto reply = receiveTorchReply(connection);
    input.remove_suffix(connection.rest.size());
    require(!reply || *reply == input.substr(sizeof(uint64_t)), "a reply is what follows its size");
    return reply.has_value();
  } catch (const gloo::IoException&) {
    return false;
  }
}

Inputs torchReplySeeds() {
  Inputs inputs;
  for (const std::string value : {"", "?", "=a record"}) {
    inputs.push_back(std::string(viewOf(uint64_t{value.size()})) + value);
  }
  return inputs;
}

bool runStoreUrl(std::string_view input) {
  StoreUrl url;
  try {
    url = parseStoreUrl(input);
  } catch (const gloo::EnforceNotMet&) {
    return false;
  }
  if (url.scheme == StoreUrl::Scheme::File) {
    require(url.path.starts_with('/'), "a path is absolute");
  } else if (url.host.find('%') == std::string::npos) {
    const StoreUrl again = parseStoreUrl("tcp://" + hostAndPort(url.host, url.port));
    require(again.host == url.host && again.port == url.port, "a server reads as it is written");
  }
  return true;
}

Inputs storeUrlSeeds() {
  return {"file:///shared/job", "tcp://" + hostAndPort("node0", 29500),
          "tcp://" + hostAndPort("fd00::1", 1), "redis://cache",
          "redis://user:p%40ss@[fe80::1%25eth0]:6380/2"};
}

bool runCandidates(std::string_view input) {
  const auto candidates = tcp::decodeCandidates(input);
  if (!candidates) {
    return false;
  }
  for (const SocketAddress& address : *candidates) {
    require(address.port != 0 && !address.text().empty(), "a candidate can be dialled");
  }
  require(tcp::decodeCandidates(tcp::encodeCandidates(*candidates)) == candidates,
          "candidates survive a round trip");
  return true;
}

Inputs candidateSeeds() {
  const SocketAddress four{AF_INET, {127, 0, 0, 1}, 4711};
  const SocketAddress six{AF_INET6, {0xfd, 0, 0, 1}, 4712};
  Inputs inputs;
  for (const SocketAddresses& list :
       std::vector<SocketAddresses>{{four}, {six}, {four, four, six, six, six, six, six}}) {
    const std::vector<char> bytes = tcp::encodeCandidates(list);
    inputs.emplace_back(bytes.begin(), bytes.end());
  }
  return inputs;
}

bool runSlurmNodes(std::string_view input) {
  const std::string node = firstSlurmNode(input);
  require(node.size() <= input.size() && node.find(',') == std::string::npos,
          "the result is one node of the list");
  return !node.empty();
}

Inputs slurmNodeSeeds() {
  return {"node1", "a,b", "node[01-04]", "rack[2-3]-n[08-11,15],spare"};
}

}  // namespace

const Target kRecord{"record", runRecord, recordSeeds};
const Target kFingerprint{"fingerprint", runFingerprint, fingerprintSeeds};
const Target kStoreRequest{"store_request", runStoreRequest, storeRequestSeeds};
const Target kStoreReply{"store_reply", runStoreReply, storeReplySeeds};
const Target kTorchReply{"torch_reply", runTorchReply, torchReplySeeds};
const Target kStoreUrl{"store_url", runStoreUrl, storeUrlSeeds};
const Target kCandidates{"candidates", runCandidates, candidateSeeds};
const Target kSlurmNodes{"slurm_nodes", runSlurmNodes, slurmNodeSeeds};

}  // namespace regloo::fuzz
