#include "engine/membership/bootstrap_tree.h"

#include <algorithm>

namespace regloo {
namespace {

enum MessageKind : uint64_t {
  kJoin = kAbsent + 1,  // To the parent, with the sender's record.
  kAsk,                 // To anybody, with a record that may claim the addressee's rank.
  kPresent,             // Answers both, with the sender's trouble.
  kAllPresent,          // Likewise, and so is the sender's subtree.
  kRecords,             // Part of a subtree going up, or of the table going down.
  kRecordsEnd,
  kRetract,  // The subtree that was reported has lost a rank.
  kExpire,
  kFail,  // With the cause.
};

}  // namespace

BootstrapTree::BootstrapTree(Dispatcher& dispatcher, Record own, bool holds)
    : dispatcher_(dispatcher),
      own_(std::move(own)),
      encoded_(encode(own_)),
      public_(own_),
      holds_(holds) {
  report();
  public_.endpoint.key = dispatcher_.connector().issueStartUpKey();
}

BootstrapTree::~BootstrapTree() {
  dispatcher_.connector().withdrawStartUpKey(public_.endpoint.key);
  if (!concluded_ && failure_.empty()) {
    dispatcher_.net().oom.cleanUp([&] {
      if (parent_) {
        parent_->send(kAbsent);
      }
      for (auto& [rank, child] : children_) {
        child.send(kAbsent);
      }
    });
  }
}

std::vector<int> BootstrapTree::childrenOf(int rank, int size) {
  std::vector<int> children;
  for (int64_t bit = 1; (rank & bit) == 0 && rank + bit < size; bit *= 2) {
    children.push_back(static_cast<int>(rank + bit));
  }
  return children;
}

void BootstrapTree::join(const Record& parent) {
  if (parent_) {
    earlierObstacle_ = parent_->record.sameOwner(parent) ? parent_->obstacle() : "";
    parent_->send(kAbsent);
    parent_.reset();
  }
  Connector& connector = dispatcher_.connector();
  parent_.emplace(connector, connector.reach(parent.endpoint), FrameKind::Bootstrap, own_, parent);
  parent_->send(kJoin, encoded_);
  table_.clear();
  reported_ = false;
  report();
}

const BootstrapTree::Asked& BootstrapTree::ask(const Record& record) {
  Connector& connector = dispatcher_.connector();
  asked_
      .emplace_back(connector, connector.reach(record.endpoint), FrameKind::Bootstrap, own_, record)
      .send(kAsk, encode(public_));
  return asked_.back();
}

bool BootstrapTree::childComplete(int rank) const {
  const auto child = children_.find(rank);
  return child != children_.end() && child->second.complete;
}

bool BootstrapTree::subtreeComplete() const {
  return std::ranges::all_of(childrenOf(own_.rank, own_.size),
                             [&](int rank) { return childComplete(rank); });
}

std::string BootstrapTree::trouble() const {
  if (!parent_ || parent_->peer.connected()) {
    return {};
  }
  return gloo::MakeString(own_.name(), " cannot connect to ", parent_->record.name(), ": ",
                          earlierObstacle_.empty() ? parent_->obstacle() : earlierObstacle_, ".");
}

// Brings the parent up to date with the subtree.
void BootstrapTree::report() {
  const bool complete = subtreeComplete();
  if (complete == reported_ || !failure_.empty() || (own_.rank != 0 && !parent_)) {
    return;
  }
  reported_ = complete;
  if (!complete) {
    return own_.rank == 0 ? heldSince_.reset() : parent_->send(kRetract);
  }
  std::string records = encoded_;
  for (const auto& [rank, child] : children_) {
    records += child.records;
  }
  if (own_.rank == 0) {
    table_ = std::move(records);
    return holds_ ? void(heldSince_ = Clock::now()) : conclude();
  }
  parent_->sendInParts(kRecords, records);
  parent_->send(kRecordsEnd);
}

void BootstrapTree::conclude() {
  concluded_ = true;
  heldSince_.reset();
  std::set<uint64_t> callers;
  // The largest subtree first, as it has the furthest to go.
  // NOLINTNEXTLINE(modernize-loop-convert): Clang 14 cannot compile the views of libstdc++ 12.
  for (auto child = children_.rbegin(); child != children_.rend(); ++child) {
    child->second.sendInParts(kRecords, table_);
    child->second.send(kRecordsEnd);
    callers.insert(child->second.peer.id());
  }
  dispatcher_.connector().dropAdmittedBy(public_.endpoint.key, callers);
}

std::vector<Record> BootstrapTree::table() const {
  std::vector<Record> records;
  records.reserve(own_.size);
  std::string_view rest = table_;
  for (int rank = 0; rank < own_.size; rank++) {
    records.push_back(takeRecord(rest, rank));
  }
  if (!records[own_.rank].sameOwner(own_)) {
    throw gloo::IoException(gloo::MakeString(
        own_.name(), " came too late: the others began with an earlier process as rank ", own_.rank,
        ". Start all ranks again."));
  }
  return records;
}

void BootstrapTree::expire() {
  if (joined()) {
    parent_->send(kExpire);
  } else {
    expired_ = true;
  }
}

void BootstrapTree::fail(const Cause& cause) {
  foundFailure_ |= failure_.empty();
  spread(cause);
  for (Asked& asked : asked_) {
    if (std::exchange(asked.present, false)) {
      asked.send(kFail, failure_.encode());
      asked.absent = true;
    }
  }
}

void BootstrapTree::spread(const Cause& cause) {
  if (!failure_.empty()) {
    return;
  }
  failure_ = cause;
  if (parent_) {
    parent_->send(kFail, cause.encode());
  }
  for (auto& [rank, child] : children_) {
    child.send(kFail, cause.encode());
  }
}

void BootstrapTree::hear(Peer& peer, const FrameHeader& header, const std::string& payload) {
  const uint64_t message = header.tag;
  if (message == kJoin || message == kAsk) {
    const Record record = decodeRecord(payload, static_cast<int>(header.source));
    if (concluded_) {
      return peer.sendControl(replyTo(header, kAbsent));
    }
    if (record.rank == own_.rank) {
      fail({ErrorCode::Mismatch,
            {own_.rank},
            gloo::MakeString("Two live processes claim to be rank ", own_.rank, ": one on ",
                             own_.endpoint.hostName, " and one on ", record.endpoint.hostName,
                             ". Give each process a rank of its own, and each job that shares the"
                             " store its own REGLOO_RUN_ID.")});
    } else if (const std::string difference = disagreement(own_, record); !difference.empty()) {
      fail({ErrorCode::Mismatch, {own_.rank, record.rank}, difference});
    }
    if (!failure_.empty()) {
      return peer.sendControl(replyTo(header, kFail), failure_.encode());
    }
    peer.sendControl(replyTo(header, subtreeComplete() ? kAllPresent : kPresent), trouble());
    if (message == kJoin) {
      adopt(peer, record);
    }
    return;
  }
  if (concluded_) {
    return;
  }
  if (message == kFail) {
    const Cause cause = Cause::decode(payload);
    return spread(cause.empty() ? Cause(ErrorCode::Other, {}, "Another rank gave up.") : cause);
  }
  const auto note = [&](Asked& asked) {
    if (asked.sent(peer, header) &&
        (message == kAbsent || message == kPresent || message == kAllPresent)) {
      asked.absent = message == kAbsent;
      asked.present = !asked.absent;
      asked.complete = message == kAllPresent;
      asked.trouble = payload;
    }
  };
  std::ranges::for_each(asked_, note);
  if (parent_ && parent_->sent(peer, header)) {
    note(*parent_);
    hearParent(message, payload);
  } else if (const auto child = children_.find(static_cast<int>(header.source));
             child != children_.end() && child->second.sent(peer, header)) {
    hearChild(child->second, message, payload);
  }
}

void BootstrapTree::adopt(Peer& peer, const Record& record) {
  const int rank = record.rank;
  if (rank <= 0 || rank >= own_.size || parentOf(rank) != own_.rank) {
    throw gloo::IoException(gloo::MakeString("it claims to be rank ", rank));
  }
  // The newcomer wins, as the other may be on a host that has vanished. If not, it will object.
  if (const auto earlier = children_.find(rank); earlier != children_.end()) {
    if (const Record& incumbent = earlier->second.record; !incumbent.sameOwner(record)) {
      Record rival = record;
      rival.group = own_.group;
      rival.endpoint.key = {};
      ControlExchange(dispatcher_.connector(), earlier->second.peer, FrameKind::Bootstrap, rival,
                      incumbent)
          .send(kAsk, encode(rival));
    }
    children_.erase(earlier);
  }
  children_.try_emplace(rank, dispatcher_.connector(), peer, FrameKind::Bootstrap, own_, record);
  report();
}

void BootstrapTree::collect(std::string& records, const std::string& part) const {
  if (records.size() + part.size() > own_.size * kMostRecordBytes) {
    throw gloo::IoException("it sent more records than there are ranks");
  }
  records += part;
}

void BootstrapTree::hearParent(uint64_t message, const std::string& payload) {
  if (message == kRecords) {
    collect(table_, payload);
  } else if (message == kRecordsEnd && failure_.empty()) {
    conclude();
  }
}

void BootstrapTree::hearChild(Child& child, uint64_t message, const std::string& payload) {
  switch (message) {
    case kRecords: return collect(child.records, payload);
    case kExpire: return expire();
    case kRecordsEnd: child.complete = true; break;
    case kRetract:
      child.complete = false;
      child.records.clear();
      break;
    case kAbsent: children_.erase(int{child.record.rank}); break;
    default: return;
  }
  report();
}

void BootstrapTree::onPeerLost() {
  if (!concluded_) {
    std::erase_if(children_, [](const auto& entry) { return entry.second.peer.lost(); });
    report();
  }
}

}  // namespace regloo
