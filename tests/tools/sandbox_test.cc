// Ranks under a filter of system calls, as hardened services run.

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <cstddef>

#include "gloo/common/string.h"
#include "tests/support/hosts.h"
#include "tests/support/ranks.h"
#include "tests/tools/shell.h"

namespace regloo::tools {
namespace {

using test::Hosts;

// For this process and its children.
bool refuseSockets(uint32_t family, uint32_t error) {
  std::array<sock_filter, 6> code{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                   BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 3),
                                   BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
                                   BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, family, 0, 1),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{code.size(), code.data()};
  return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

class Sandbox : public testing::TestWithParam<int> {};

// Ranks 0 and 1 share a host, but only one of them is confined.
TEST_P(Sandbox, RanksDoWithoutAKindOfSocket) {
  REGLOO_SKIP_WITHOUT_HOSTS();
  const Hosts hosts(2);
  if (std::filesystem::exists("/proc/net/if_inet6")) {
    hosts.configure(0, "address add fd77::1/64 dev eth0 nodad");
  }
  test::Processes ranks(3, [&](int rank) {
    hosts.enter(rank / 2);
    ASSERT_TRUE(rank == 1 || refuseSockets(GetParam(), rank == 0 ? EPERM : EAFNOSUPPORT));
    const Outcome outcome = shell(gloo::MakeString(
        "RANK=", rank, " WORLD_SIZE=3 MASTER_PORT=29500 MASTER_ADDR=", Hosts::name(0),
        " regloo bench -e 8 -i 1"));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  });
  for (int rank = 0; rank < 3; rank++) {
    EXPECT_EQ(ranks.wait(rank), 0) << "rank " << rank;
  }
}

INSTANTIATE_TEST_SUITE_P(Refusing, Sandbox, testing::Values(AF_NETLINK, AF_INET6, AF_UNIX));

}  // namespace
}  // namespace regloo::tools
