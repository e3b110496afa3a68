#include "engine/ops/matcher.h"

#include "common/limits.h"

namespace regloo {
namespace {

constexpr int kAnyRank = -1;

// A message's serial number plays no part in matching.
StreamName envelopeOf(Space space, uint64_t tag, int rank) {
  return {{space, 0, tag}, rank};
}

}  // namespace

void Matcher::post(Operation& operation) {
  switch (operation.kind) {
    case Operation::Kind::Collective: return post(static_cast<Collective&>(operation));
    case Operation::Kind::Receive: return post(static_cast<Receive&>(operation));
    case Operation::Kind::Send:
      return sends_.insert(operation.entry, static_cast<Send&>(operation).outbox().name());
    case Operation::Kind::Rma: return;
  }
}

void Matcher::post(Collective& collective) {
  const StreamName name(collective.key(), kAnyRank);
  collectives_.insert(collective.entry, name);
  for (auto stream = unexpected_.lower_bound(name);
       stream != unexpected_.end() && stream->second.inbox->first().key() == collective.key();
       stream = unexpected_.erase(stream)) {
    stream->second.inbox->source().unexpected--;
    collective.adopt(stream->second.inbox);
  }
}

void Matcher::post(Receive& receive) {
  const Message& message = receive.message();
  auto earliest = unexpected_.end();
  for (const int rank : unexpected_.empty() ? std::vector<int>() : receive.sources()) {
    const StreamName envelope = envelopeOf(message.space, message.tag, rank);
    if (const auto stream = unexpected_.lower_bound(envelope);
        stream != unexpected_.end() && stream->first == envelope &&
        (earliest == unexpected_.end() || stream->second.arrival < earliest->second.arrival)) {
      earliest = stream;
    }
  }
  if (earliest != unexpected_.end()) {
    earliest->second.inbox->source().unexpected--;
    return match(receive, std::move(unexpected_.extract(earliest).mapped().inbox));
  }
  receive.posting = events_++;
  unmatched_.insert(receive.entry, envelopeOf(message.space, message.tag,
                                              receive.soleSource().value_or(kAnyRank)));
}

void Matcher::match(Receive& receive, std::unique_ptr<Inbox> stream) {
  const Message& message = receive.message();
  matched_.insert(receive.entry, envelopeOf(message.space, message.tag, stream->source().rank));
  receive.adopt(std::move(stream));
}

Receive* Matcher::findReceive(const FrameHeader& first) const {
  const auto source = static_cast<int>(first.source);
  const auto accepts = [&](Operation& next) { return static_cast<Receive&>(next).accepts(source); };
  auto* const named =
      static_cast<Receive*>(unmatched_.find(envelopeOf(first.space, first.tag, source)));
  auto* const any =
      static_cast<Receive*>(unmatched_.find(envelopeOf(first.space, first.tag, kAnyRank), accepts));
  return any == nullptr || (named != nullptr && named->posting < any->posting) ? named : any;
}

Inbox& Matcher::open(Member& source, const FrameHeader& header) {
  if (!spare_) {
    spare_ = std::make_unique<Inbox>(net_);
  }
  // Beyond what a rank can have in flight, it can open only the few that its credit pays for.
  if (source.unexpected >= 2 * kMostInFlight) {
    throw gloo::IoException("it has sent too many messages that no call has asked for");
  }
  Inbox& inbox = *spare_;
  inbox.open(source, header);
  inboxes_.insert(inbox.entry, header.stream());
  if (!header.key().isCollective()) {
    if (Receive* const receive = findReceive(header)) {
      match(*receive, std::move(spare_));
    } else {
      keepUnexpected(envelopeOf(header.space, header.tag, source.rank));
    }
  } else if (Collective* const collective = findCollective(header.key())) {
    collective->adopt(spare_);
  } else {
    keepUnexpected(header.stream());
  }
  return inbox;
}

void Matcher::keepUnexpected(const StreamName& name) {
  spare_->source().unexpected++;
  unexpected_.emplace(name, Unexpected{std::move(spare_), events_++});
}

Outbox* Matcher::outboxFor(const FrameHeader& header) const {
  if (header.key().isCollective()) {
    Collective* const collective = findCollective(header.key());
    return collective != nullptr ? collective->outboxTo(static_cast<int>(header.source)) : nullptr;
  }
  auto* const send = static_cast<Send*>(sends_.find(header.stream()));
  return send != nullptr ? &send->outbox() : nullptr;
}

Collective* Matcher::findCollective(const Key& key) const {
  return static_cast<Collective*>(collectives_.find({key, kAnyRank}));
}

Collective* Matcher::findCollectiveFrom(const Key& key) const {
  auto* const next = static_cast<Collective*>(collectives_.firstFrom({key, kAnyRank}));
  return next != nullptr && next->key().space == key.space && next->key().tag == key.tag ? next
                                                                                         : nullptr;
}

bool Matcher::receiving(const Message& message, int rank) const {
  const StreamName envelope = envelopeOf(message.space, message.tag, rank);
  return unmatched_.find(envelope) != nullptr || matched_.find(envelope, [](const Operation& next) {
    return !next.abandoned();
  }) != nullptr;
}

}  // namespace regloo
