#include "engine/membership/lobby.h"

#include <algorithm>

#include "common/bytes.h"

namespace regloo {

Lobby::Lobby(Dispatcher& dispatcher, const Record& own, bool oneHost)
    : dispatcher_(dispatcher), own_(own) {
  Connector& connector = dispatcher.connector();
  if (!oneHost) {
    opening_.emplace(connector);
  }
  own_.group = 0;
  own_.endpoint = connector.endpoint();
  own_.endpoint.key = connector.issueStartUpKey();
}

Lobby::~Lobby() {
  Connector& connector = dispatcher_.connector();
  connector.withdrawStartUpKey(own_.endpoint.key);
  connector.dropAdmittedBy(own_.endpoint.key, {});
}

void Lobby::offer(int size, int count) {
  serial_++;
  offered_ = count;
  int rank = size;
  for (Guest& guest : guests_) {
    guest.answer.reset();
    guest.rank = rank < size + count ? rank++ : -1;
    if (guest.rank >= 0) {
      const Seat seat{serial_, guest.rank, size + count, opening_ ? 0 : 1};
      guest.send(kOffer, std::string(viewOf(seat)));
    }
  }
}

bool Lobby::allSeated() const {
  return std::ranges::count_if(guests_, [](const Guest& guest) { return guest.rank >= 0; }) ==
         offered_;
}

bool Lobby::settled() const {
  return !allSeated() || std::ranges::all_of(guests_, [](const Guest& guest) {
    return guest.rank < 0 || guest.answer;
  });
}

std::vector<Record> Lobby::takeAnswers() {
  std::vector<Record> records;
  if (!allSeated()) {
    return records;
  }
  guests_.remove_if([&](Guest& guest) {
    if (guest.answer) {
      records.push_back(*guest.answer);
    } else if (guest.rank >= 0) {
      guest.send(kAbsent);  // If it wakes up, it knocks again.
      return true;
    }
    return false;
  });
  records.resize(std::ssize(records) == offered_ ? offered_ : 0);
  return records;
}

void Lobby::welcome(int oldSize, const std::vector<Record>& table) {
  std::string bytes(viewOf(oldSize));
  for (const Record& record : table) {
    bytes += encode(record);
  }
  guests_.remove_if([&](Guest& guest) {
    if (guest.answer) {
      guest.peer.admittedBy.reset();
      guest.sendInParts(kTable, bytes);
      guest.send(kTableEnd);
    }
    return guest.answer.has_value();
  });
}

void Lobby::hear(Peer& peer, const FrameHeader& header, const std::string& payload) {
  const auto guest =
      std::ranges::find_if(guests_, [&](const Guest& next) { return &next.peer == &peer; });
  if (guest == guests_.end()) {
    if (header.tag == kKnock) {
      guests_.emplace_back(dispatcher_.connector(), peer, FrameKind::Join, own_, Record());
    }
  } else if (header.tag == kAbsent) {
    guests_.erase(guest);
  } else if (ByteReader in(payload);
             header.tag == kAccept && in.value<uint32_t>() == serial_ && guest->rank >= 0) {
    guest->answer = decodeRecord(in.rest(), guest->rank);
  }
}

void Lobby::onPeerLost() {
  guests_.remove_if([](const Guest& guest) { return guest.peer.lost(); });
}

}  // namespace regloo
