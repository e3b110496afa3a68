#pragma once

#include <map>
#include <memory>

#include "engine/ops/collective.h"
#include "engine/ops/messages.h"

namespace regloo {

/// Brings the streams that arrive for a group together with its operations, whichever comes first.
/// Messages match in the order of their arrival, and receives in the order of their posting.
class Matcher {
 public:
  explicit Matcher(NetState& net) : net_(net) {}

  /// The operation leaves when it retires or is destroyed.
  void post(Operation& operation);

  /// For the first frame of a stream. Throws if its sender has too many that are unexpected.
  Inbox& open(Member& source, const FrameHeader& header);
  // Null if the stream has ended.
  Inbox* inboxFor(const FrameHeader& header) const { return inboxes_.find(header.stream()); }
  Outbox* outboxFor(const FrameHeader& header) const;

  Collective* findCollective(const Key& key) const;
  /// The first collective in flight that has this key, or its tag and a later ordinal.
  Collective* findCollectiveFrom(const Key& key) const;
  /// Whether a receive from just this rank is posted, and has not been abandoned.
  bool receiving(const Message& message, int rank) const;
  bool hasReceives() const { return !unmatched_.empty() || !matched_.empty(); }
  bool hasUnexpected() const { return !unexpected_.empty(); }
  void dropUnexpected() { unexpected_.clear(); }

 private:
  struct Unexpected {
    std::unique_ptr<Inbox> inbox;
    uint64_t arrival;
  };

  void post(Collective& collective);
  void post(Receive& receive);
  Receive* findReceive(const FrameHeader& first) const;
  void keepUnexpected(const StreamName& name);
  void match(Receive& receive, std::unique_ptr<Inbox> stream);

  NetState& net_;
  OperationIndex collectives_;
  OperationIndex sends_;
  OperationIndex unmatched_;  // Receives.
  OperationIndex matched_;
  Index<StreamName, Inbox> inboxes_;  // All that are open.
  std::multimap<StreamName, Unexpected> unexpected_;
  std::unique_ptr<Inbox> spare_;
  uint64_t events_ = 0;  // Postings and arrivals.
};

}  // namespace regloo
