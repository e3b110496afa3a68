// Bounces a message between two processes over a libfabric link, from one's buffer to the other's,
// and prints the microseconds that one way takes. It counts as fi_pingpong does.

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <iostream>

#include "os/descriptor.h"
#include "transport/rdma/libfabric/rails.h"
#include "transport/rdma/transport.h"
#include "transport/tcp/transport.h"

namespace {

using gloo::transport::Link;
using gloo::transport::Transport;
using Bytes = std::vector<char>;

void send(Link& link, const Bytes& message) {
  for (size_t sent = 0; sent < message.size(); link.flush()) {
    sent += link.send({}, {message.data() + sent, message.size() - sent}, 0);
  }
  while (link.unsent() > 0) {
  }
}

void receive(Link& link, Bytes& message) {
  for (size_t received = 0; received < message.size(); link.flush()) {
    received += link.receive(message.data() + received, message.size() - received);
  }
}

std::unique_ptr<Link> meet(Transport& transport, bool first, int socket) {
  Bytes address = transport.address();
  address.resize(first ? size_t{Transport::kMaxAddressBytes} : address.size());
  const ssize_t size = first ? ::read(socket, address.data(), address.size())
                             : ::write(socket, address.data(), address.size());
  if (size <= 0) {
    throw std::runtime_error("The other process has ended.");
  }
  address.resize(size);
  auto link = first ? transport.dial(transport.routes(address, true).at(0).address) : nullptr;
  while (!link) {
    link = transport.accept();
  }
  return link;
}

double bounce(Link& link, bool first, size_t size, int rounds) {
  const Bytes out(size, first ? 'a' : 'b');
  Bytes in(size);
  const auto start = std::chrono::steady_clock::now();
  for (int round = 0; round < rounds; round++) {
    if (first) {
      send(link, out);
    }
    receive(link, in);
    if (!first) {
      send(link, out);
    }
  }
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  if (in != Bytes(size, first ? 'b' : 'a')) {
    throw std::runtime_error("A message has arrived damaged.");
  }
  return time.count() / rounds / 2;
}

double play(const std::string& provider, bool first, int socket, size_t size, int rounds) {
  regloo::tcp::Attr where;
  where.iface = "lo";
  const auto transport = regloo::rdma::makeTransport(
      "libfabric", regloo::tcp::makeTransport(regloo::tcp::chooseAddress(where)),
      regloo::libfabric::openRails({provider}, where.iface));
  const auto link = meet(*transport, first, socket);
  bounce(*link, first, 1, 1);  // Connects.
  return bounce(*link, first, size, rounds);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4 || std::stoi(argv[2]) < 1 || std::stoi(argv[3]) < 1) {
    throw std::invalid_argument("Usage: link_pingpong PROVIDER BYTES ROUNDS");
  }
  int sockets[2];
  const pid_t child = ::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0 ? ::fork() : -1;
  if (child < 0) {
    regloo::throwSystemError("fork");
  }
  const bool first = child > 0;
  if (!first) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  }
  ::close(sockets[first ? 1 : 0]);
  const double time =
      play(argv[1], first, sockets[first ? 0 : 1], std::stoi(argv[2]), std::stoi(argv[3]));
  if (int status = 0; first) {
    ::waitpid(child, &status, 0);
    std::cout << time << '\n';
    return status == 0 ? 0 : 1;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
