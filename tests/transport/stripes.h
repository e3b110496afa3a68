#pragma once

#include <list>

#include "tests/support/eventually.h"
#include "tests/support/flow.h"
#include "transport/striped/stream.h"
#include "transport/tcp/transport.h"

namespace regloo::test {

inline std::unique_ptr<Transport> makeStripedTcpWith(const std::string& secret) {
  return tcp::makeTransport(tcp::chooseAddress("127.0.0.1"),
                            {4, false, /*withinHost=*/true, secret});
}

inline std::unique_ptr<Transport> makeStripedTcp() {
  return makeStripedTcpWith("");
}

inline bool isStriped(const Link& link) {
  return dynamic_cast<const striped::Stream&>(link).hasOpenControl();
}

/// Stands in for the handshake, which no two links have alike.
inline void trust(const Connection& connection) {
  static size_t links = 0;
  Flow(connection.dialled.get(), connection.accepted.get(), ++links).transfer(32);
  connection.dialled->trust();
  connection.accepted->trust();
}

/// Sends `bytes` of bulk data from the dialler or to it, and answers further calls as the library
/// does. Returns how many there were.
inline int sendBulk(const Connection& connection, Transport& acceptor, size_t bytes,
                    bool fromDialler = true) {
  Link* const near = connection.dialled.get();
  Link* const far = connection.accepted.get();
  Flow flow(fromDialler ? near : far, fromDialler ? far : near);
  std::list<std::unique_ptr<Link>> calls;
  int count = 0;
  while (flow.sent < bytes || !calls.empty()) {
    flow.transfer(size_t{128} << 10);
    for (; auto call = acceptor.accept(); count++) {
      calls.push_back(std::move(call));
    }
    calls.remove_if([](const auto& call) {
      try {
        return call->peek(1), false;
      } catch (const gloo::IoException&) {
        return true;
      }
    });
  }
  return count;
}

/// Makes a new connection take further sockets, and use them in both directions.
inline void stripe(const Connection& connection, Transport& acceptor) {
  trust(connection);
  eventually("the link is striped", [&] {
    sendBulk(connection, acceptor, size_t{1} << 20);
    Flow(connection.dialled.get(), connection.accepted.get()).transfer(1);
    return isStriped(*connection.accepted);
  });
  // The last stripes join, and each end reads all that the other has to say about them.
  sendBulk(connection, acceptor, size_t{1} << 20);
  Flow(connection.dialled.get(), connection.accepted.get()).transfer(1);
  Flow(connection.accepted.get(), connection.dialled.get()).transfer(1);
}

}  // namespace regloo::test
