#include "tools/doctor/probe.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <random>

namespace regloo::tools::doctor {

namespace {

using Words = std::vector<uint32_t>;

constexpr size_t kRoundTrips = 15;
// Both span several packets. The second is large enough for one-sided moves, where there are any.
constexpr std::array<size_t, 2> kMessageBytes{size_t{24} << 10, size_t{1} << 20};

Words messageFrom(int rank, size_t bytes) {
  Words words(bytes / sizeof(uint32_t));
  std::ranges::generate(words, std::minstd_rand(rank + bytes));
  return words;
}

// The lower rank goes first.
void exchange(gloo::Context& context, int peer, const Words& outgoing, Words& incoming) {
  if (context.rank < peer) {
    context.send(outgoing.data(), outgoing.size(), peer);
  }
  context.recv(incoming.data(), incoming.size(), peer);
  if (context.rank > peer) {
    context.send(outgoing.data(), outgoing.size(), peer);
  }
}

double medianRoundTrip(gloo::Context& context, int peer) {
  Words word(1);
  std::array<double, kRoundTrips> times{};
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    exchange(context, peer, word, word);
    time =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  return times[kRoundTrips / 2];
}

Probe probe(gloo::Context& context, int peer) {
  Probe result{peer};
  const auto fail = [&](const std::string& cause) {
    result.status = Status::Problem;
    result.cause = cause;
  };
  try {
    result.transport = context.linkTo(peer);
    result.roundTripMicroseconds = medianRoundTrip(context, peer);
    for (const size_t bytes : kMessageBytes) {
      const Words expected = messageFrom(peer, bytes);
      Words incoming(expected.size());
      exchange(context, peer, messageFrom(context.rank, bytes), incoming);
      if (incoming != expected) {
        fail(gloo::MakeString("A message of ", bytes,
                              " bytes arrived changed. Check the NICs and the memory of both "
                              "hosts, and try another transport"));
      }
    }
  } catch (const gloo::Exception& error) {
    fail(error.what());
  }
  return result;
}

}  // namespace

std::vector<Probe> probeNeighbours(gloo::Context& context) {
  std::vector<Probe> probes;
  for (int distance = 1; distance < context.size; distance *= 2) {
    // Blocks of `distance` ranks look up and down in turn, so both ends come to a link together.
    const int step = context.rank / distance % 2 == 0 ? distance : -distance;
    for (const int peer : {context.rank + step, context.rank - step}) {
      if (peer >= 0 && peer < context.size) {
        probes.push_back(probe(context, peer));
      }
    }
  }
  return probes;
}

}  // namespace regloo::tools::doctor
