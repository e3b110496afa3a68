// An engine that is in the middle of everything, and hears the input from its peer. Three bytes
// come first: how many bytes arrive at once, when the second half of its work begins, and the end.

#include <cstring>
#include <functional>
#include <set>

#include "engine/pack/payload.h"
#include "tests/fuzz/site.h"
#include "tests/fuzz/targets.h"

namespace regloo::fuzz {
namespace {

enum Ending : uint8_t { kTimesOut = 1, kHangsUp = 2, kAbandons = 4 };

void begin(Site& victim) {
  for (const Work work :
       {Work::Allreduce, Work::Alltoallv, Work::Messages, Work::LongMessages, Work::Writes}) {
    victim.post(kWorking, work);
  }
  victim.shrink(kFollowing);
  victim.shrink(kLeading);
  victim.group(kDestroyed, Site::victimIn(kDestroyed))
      .failure()
      .fail({ErrorCode::Other, {}, "it failed long ago"});
  victim.destroy(kDestroyed);
  victim.meet();
  victim.settle();
}

// What has come for these so far has been buffered.
void goOn(Site& victim) {
  victim.post(kWorking, Work::Broadcast);
  try {
    victim.learnMembers();
  } catch (const gloo::IoException&) {
    return victim.destroy(kProvisional);
  }
  victim.post(kProvisional, Work::Broadcast);
  victim.post(kProvisional, Work::Messages);
  victim.settle();
}

bool run(std::string_view input) {
  const size_t bytesAtOnce = takeByte(input) + 1;
  const size_t firstHalf = takeByte(input) * sizeof(FrameHeader);
  const uint8_t ending = takeByte(input);
  Wire in;
  Wire out;
  Site victim(Site::Role::Victim, in, out);
  const auto feed = [&](std::string_view bytes) {
    for (size_t at = 0; at < bytes.size() && victim.connected(); at += bytesAtOnce) {
      in.bytes += bytes.substr(at, bytesAtOnce);
      victim.settle();
    }
  };
  begin(victim);
  feed(input.substr(0, firstHalf));
  goOn(victim);
  if ((ending & kAbandons) != 0) {
    victim.abandon(kWorking);
  }
  feed(input.substr(std::min(firstHalf, input.size())));
  const bool accepted = victim.connected();
  // The blame for a lost peer waits by the real clock.
  if (accepted && (ending & kTimesOut) != 0) {
    victim.timeOut();
  }
  in.ended = (ending & kHangsUp) != 0;
  victim.settle();
  try {
    victim.readOutcomes();
  } catch (const gloo::IoException&) {
    return false;
  }
  return accepted;
}

/// Has a real engine play the other ranks, and keeps what it says.
class Recorder {
 public:
  using Script = std::function<void(Site& others)>;

  /// The scripts run in turn, each once the two sites have fallen silent.
  void record(Team team, std::initializer_list<Script> scripts) {
    Wire in;
    Wire out;
    Site victim(Site::Role::Victim, in, out);
    Site others(Site::Role::Others, out, in);
    begin(victim);
    for (const Script& script : scripts) {
      script(others);
      do {
        others.settle();
        victim.settle();
      } while (out.read < out.bytes.size());
    }
    keep(team, in.bytes);
  }

  void keep(Team team, std::string_view stream) {
    const std::string frames = framesFor(team, stream);
    seeds_.push_back(std::string{'\xff', '\xff', kTimesOut} + frames);
    seeds_.push_back(std::string{6, 3, kHangsUp | kAbandons} + frames);
  }

  Inputs seeds() const {
    // The kinds that are not control exchanges, and the messages of a BootstrapTree and of a
    // ShrinkAgreement.
    constexpr size_t kKindsOfFrame = static_cast<size_t>(FrameKind::Bootstrap) + 10 + 8;
    require(heard_.size() == kKindsOfFrame, "the seeds hold every kind of frame and of message");
    return seeds_;
  }

 private:
  std::string framesFor(Team team, std::string_view stream) {
    std::string kept;
    while (!stream.empty()) {
      FrameHeader header{};
      std::memcpy(&header, stream.data(), sizeof header);
      const std::string_view frame = stream.substr(0, sizeof header + header.length);
      stream.remove_prefix(frame.size());
      if (header.group == team || header.kind == FrameKind::Credit) {
        heard_.emplace(header.kind, header.kind >= FrameKind::Bootstrap ? header.tag : 0);
        kept += frame;
      }
    }
    return kept;
  }

  Inputs seeds_;
  std::set<std::pair<FrameKind, uint64_t>> heard_;
};

Recorder::Script posting(Team team, Work work) {
  return [=](Site& others) { others.post(team, work); };
}

void recordWork(Recorder& recorder) {
  for (const Work work : {Work::Allreduce, Work::Broadcast, Work::Alltoallv, Work::Messages,
                          Work::LongMessages, Work::Writes}) {
    recorder.record(kWorking, {posting(kWorking, work)});
  }
  recorder.record(kProvisional,
                  {posting(kProvisional, Work::Broadcast), posting(kProvisional, Work::Messages)});
  recorder.record(kDestroyed, {posting(kDestroyed, Work::Messages)});
}

void recordFailures(Recorder& recorder) {
  const auto enterAlone = [](Site& others) { others.post(kWorking, Work::Barrier, 0); };
  const auto stall = [](Site& others) { others.age(std::chrono::seconds(1)); };
  const auto timeOut = [](Site& others) { others.timeOut(); };
  const auto close = [](Site& others) { others.group(kWorking, 1).failure().close(); };
  recorder.record(kWorking, {enterAlone, timeOut});
  recorder.record(kWorking, {enterAlone, stall, close});
  recorder.record(kWorking, {[](Site& others) {
                    others.group(kWorking, 3).failure().abort({ErrorCode::Aborted, {3}, "enough"});
                  }});
}

void recordExchanges(Recorder& recorder) {
  for (const Team team : {kFollowing, kLeading}) {
    recorder.record(team, {[](Site& /*others*/) {}});
    recorder.record(team, {[=](Site& others) { others.shrink(team); }});
    recorder.record(team, {[=](Site& others) { others.destroy(team); }});
  }
  recorder.record(kMeeting, {[](Site& others) { others.meet(); }});
  const auto allButOne = [](Site& others) {
    others.meet();
    others.leaveMeeting(3);
  };
  const auto falter = [](Site& others) {
    others.meeting(2).ask(Site::recordOf(kMeeting, Site::victimIn(kMeeting)));
    others.meeting(5).expire();
    others.leaveMeeting(7);
  };
  const auto giveUp = [](Site& others) { others.leaveMeeting(5); };
  const auto fail = [](Site& others) {
    others.meeting(0).fail({ErrorCode::Timeout, {3}, "rank 3 is missing"});
  };
  recorder.record(kMeeting, {allButOne, falter, giveUp, fail});
}

// An engine makes offers only for messages that are too large to be seeds.
std::string directMessage() {
  constexpr size_t kBytes = 1024;
  std::string frames;
  const auto add = [&](FrameKind kind, uint8_t flags) {
    frames += viewOf(FrameHeader{kind,
                                 flags,
                                 Space::Message,
                                 {},
                                 0,
                                 kWorking,
                                 1,
                                 0,
                                 0,
                                 static_cast<uint64_t>(Work::LongMessages),
                                 kBytes});
  };
  add(FrameKind::Data, kFirst);
  add(FrameKind::Offer, kLast);
  // The victim must have answered before the rest arrives.
  while (frames.size() <= UINT8_MAX) {
    add(FrameKind::Credit, 0);
  }
  add(FrameKind::Placed, 0);
  add(FrameKind::Target, 0);
  add(FrameKind::Accept, 0);
  add(FrameKind::Export, 0);
  add(FrameKind::Unexport, 0);
  return frames;
}

std::string referredMessage() {
  const Reference reference{.lease = 1, .size = 1024, .source = 64, .result = 0};
  FrameHeader header{FrameKind::Reference,
                     kFirst | kLast,
                     Space::Message,
                     {},
                     0,
                     kWorking,
                     1,
                     0,
                     0,
                     static_cast<uint64_t>(Work::LongMessages),
                     reference.size};
  header.length = sizeof reference;
  return std::string(viewOf(header)).append(viewOf(reference));
}

std::string packedMessage() {
  const std::vector<float> plain(256, 1);
  const size_t bytes = plain.size() * sizeof(float);
  FrameHeader header{};
  header.flags = kFirst | kLast;
  header.packing = packingFor(gloo::DataType::Float32, gloo::Compression::Auto);
  header.group = kWorking;
  header.source = 1;
  header.tag = static_cast<uint64_t>(Work::LongMessages);
  header.word = bytes;
  AlignedBuffer room;
  const ByteSpan payload = packPayload(
      header.packing, {reinterpret_cast<const char*>(plain.data()), bytes}, room, nullptr);
  header.length = payload.size;
  return std::string(viewOf(header)).append(payload.data, payload.size);
}

std::string frame(FrameKind kind, Team team, int source, uint64_t tag,
                  const std::string& payload = {}) {
  FrameHeader header{};
  header.kind = kind;
  header.flags = kind == FrameKind::Data ? kFirst : 0;
  header.length = payload.size();
  header.group = team;
  header.source = source;
  header.ordinal = Site::recordOf(team, source).group;
  header.tag = tag;
  return std::string(viewOf(header)) + payload;
}

Inputs seeds() {
  Recorder recorder;
  recorder.keep(kWorking, directMessage());
  recorder.keep(kWorking, referredMessage() + frame(FrameKind::Release, kWorking, 1, 0));
  recorder.keep(kWorking, packedMessage() + frame(FrameKind::Pace, kWorking, 1, 0));
  // These are sent only after real time has passed.
  constexpr uint64_t kNoQuorum = 6;
  recorder.keep(kWorking, frame(FrameKind::Attach, kWorking, 1, 0) +
                              frame(FrameKind::Progress, kWorking, 1, 0));
  recorder.keep(kFollowing, frame(FrameKind::Shrink, kFollowing, 0, kNoQuorum, "too few"));
  recorder.keep(kFollowing, frame(FrameKind::Shrink, kFollowing, 0, kNoQuorum + 1));
  recordWork(recorder);
  recordFailures(recorder);
  recordExchanges(recorder);
  return recorder.seeds();
}

Inputs regressions() {
  const std::string atOnce{'\xff', '\xff', 0};
  // A provisional roster has a place for this rank, which the group turns out not to have.
  const auto dataFrom = [&](int rank) {
    return atOnce + frame(FrameKind::Attach, kProvisional, rank, 0) +
           frame(FrameKind::Data, kProvisional, rank, 0, "early");
  };
  const auto deciding = [&](const std::string& decision) {
    constexpr uint64_t kDecision = 4;
    return atOnce + frame(FrameKind::Shrink, kFollowing, 0, kDecision, decision) +
           frame(FrameKind::Shrink, kFollowing, 0, kDecision + 1);
  };
  const std::string survivor(viewOf(ShrinkAgreement::Verdict{2, 102}));
  return {dataFrom(Site::kSize + 5), deciding("odd"), deciding(survivor + survivor)};
}

}  // namespace

const Target kFrames{"frames", run, seeds, regressions};

}  // namespace regloo::fuzz
