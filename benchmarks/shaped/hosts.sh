# shellcheck shell=bash
# Four test hosts on a bridge. They are network namespaces with no way out, and vanish with the script.

readonly build_dir=${BUILD_DIR:-$PWD/build-bench} hosts=4

# build_for_hosts TARGET...
build_for_hosts() {
  install_packages "${BUILD_PACKAGES[@]}" iperf3 iproute2
  [[ -f $build_dir/CMakeCache.txt ]] || configure_project "$build_dir" -DBUILD_TESTING=OFF >&2
  build_project "$build_dir" -- "$@" >&2
}

# isolated COMMAND...: replaces the script with this, where it may make hosts.
isolated() {
  local isolate=(unshare --map-root-user --net --mount --pid --fork --kill-child --mount-proc)
  "${isolate[@]}" true || die "test hosts need the privilege to make namespaces"
  SHAPED_ISOLATED=1 exec "${isolate[@]}" "$@"
}

address_of() {
  echo "10.77.0.$(($1 + 1))"
}

make_hosts() {
  local host
  mount -t tmpfs none /run # For the names of the hosts, and the stores.
  ip link add bridge0 up type bridge
  for ((host = 0; host < hosts; host++)); do
    ip netns add "host$host"
    ip link add "port$host" up master bridge0 type veth peer name eth0 netns "host$host"
    ip -n "host$host" address add "$(address_of $host)/24" dev eth0
    ip -n "host$host" link set lo up
    ip -n "host$host" link set eth0 up
  done
}

shape_links() {
  # The burst holds two of the kernel's largest packets, and is a millisecond of traffic.
  local host shaping=(tbf rate 1gbit burst 128kb latency 50ms)
  for ((host = 0; host < hosts; host++)); do
    tc -n "host$host" qdisc add dev eth0 root "${shaping[@]}"
    tc qdisc add dev "port$host" root "${shaping[@]}"
  done
}

# Prints the bytes a second that the receiver of one stream gets.
measure_stream() {
  local server
  ip netns exec host0 iperf3 --server --one-off --bind "$(address_of 0)" >/dev/null &
  server=$!
  until [[ $(ss -N host0 -Hltn) ]]; do
    kill -0 $server 2>/dev/null || die "iperf3 did not start"
    sleep 0.02
  done
  ip netns exec host1 iperf3 --client "$(address_of 0)" --time 3 --format k |
    awk '/receiver/ { print $(NF - 2) * 1000 / 8 }' OFMT=%.0f
  wait $server
}
