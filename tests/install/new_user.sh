#!/bin/bash
# Usage: new_user.sh FUNCTION
#
# What scripts/test-bare does inside its roots.
set -euo pipefail

# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"
[[ -v IN_BARE_ROOT ]] || die "this removes packages. Run scripts/test-bare, which gives it a root."
readonly checkout=$PWD
readonly library_packages=(cmake make libboost-dev libssl-dev)
cd ~
export DEBIAN_FRONTEND=noninteractive REGLOO_IFNAME=lo

# expect TEXT COMMAND...: the command must succeed, and print the text.
expect() {
  local output
  output=$("${@:2}" 2>&1) || die "'${*:2}' failed: $output"
  [[ $output == *"$1"* ]] || die "'${*:2}' did not print '$1': $output"
  echo "ok: ${*:2}"
}

fails() {
  ! "$@"
}

start_two_ranks() {
  local store
  store=file://$(mktemp -d)
  RANK=1 WORLD_SIZE=2 REGLOO_STORE=$store "$1" &
  RANK=0 WORLD_SIZE=2 REGLOO_STORE=$store "$1" && wait $!
}

# The program checks the results of its allreduces.
run_trainer() {
  expect "rank 1 of 2" "$@"
}

# write_project NAME CMAKE_LINE...: a user's project, which gets regloo by those lines.
write_project() {
  mkdir -p "$1"
  cp "$checkout/examples/first.cc" "$1/trainer.cc"
  printf '%s\n' 'cmake_minimum_required(VERSION 3.22)' 'project(trainer LANGUAGES CXX)' "${@:2}" \
    'add_executable(trainer trainer.cc)' 'target_link_libraries(trainer PRIVATE regloo::regloo)' \
    >"$1/CMakeLists.txt"
}

# build_trainer NAME [CMAKE_ARGUMENT...]
build_trainer() {
  cmake -S "$1" -B "$1/build" "${@:2}"
  cmake --build "$1/build"
}

# Links an installed regloo in both ways, and runs the programs with its command.
use_installed() {
  rm -rf "$1"
  write_project "$1" 'find_package(regloo REQUIRED)'
  build_trainer "$1"
  run_trainer regloo run -n 2 -- "$1/build/trainer"
  # shellcheck disable=SC2046
  c++ "$1/trainer.cc" -o "$1/trainer" $(pkg-config --cflags --libs regloo)
  run_trainer regloo run -n 2 -- "$1/trainer"
}

# use_embedded NAME [CMAKE_ARGUMENT...]: the second build only links the same objects again.
use_embedded() {
  build_trainer "$@" -DBUILD_SHARED_LIBS=OFF
  [[ $(ldd "$1/build/trainer") != *libregloo* ]] || die "the library is not static"
  run_trainer start_two_ranks "$1/build/trainer"
  build_trainer "$@" -DBUILD_SHARED_LIBS=ON
  expect libregloo.so ldd "$1/build/trainer"
  run_trainer start_two_ranks "$1/build/trainer"
}

try_bench() {
  "$checkout/scripts/bench"
}

build_tests() {
  "$checkout/scripts/test" --build-only
}

run_tests() {
  env -u REGLOO_IFNAME "$checkout/scripts/test"
}

# rebuild PREFIX: the library and the command, in the folder of scripts/bench.
rebuild() {
  install_packages "${BUILD_PACKAGES[@]}" make pkg-config
  (cd "$checkout" && build_project build-bench -DBUILD_TESTING=OFF "-DCMAKE_INSTALL_PREFIX=$1")
}

try_prefix() {
  rebuild /usr/local
  rm -rf prefix
  cmake --install "$checkout/build-bench" --prefix ~/prefix >/dev/null
  CMAKE_PREFIX_PATH=~/prefix PKG_CONFIG_PATH=~/prefix/lib/pkgconfig PATH=~/prefix/bin:$PATH \
    use_installed by-prefix
}

# Leaves the package, and a program that needs it, in shipped/.
make_deb() {
  install_packages dpkg-dev file libgloo-dev # The last must not be in the package's way.
  rebuild /usr
  rm -rf shipped
  cpack --config "$checkout/build-bench/CPackConfig.cmake" -B shipped
  dpkg-deb --info shipped/*.deb
  apt-get -qq install ./shipped/*.deb
  use_installed by-deb
  cp by-deb/build/trainer shipped/
  apt-get -qq purge regloo
}

list_files() {
  find /etc /opt /usr | sort
}

try_deb() {
  apt-get -qq update
  list_files >files-before
  apt-get -qq install ./shipped/*.deb
  expect libregloo.so ldconfig --print-cache
  run_trainer regloo run -n 2 -- shipped/trainer
  expect "2 ranks" regloo bench allreduce -n 2 -e 1K
  apt-get -qq purge --autoremove regloo
  list_files | diff files-before - || die "removing the package has left changes"
}

# The cache serves build_minimal, which compiles the library in the same way.
try_subdirectory() {
  install_packages "${library_packages[@]}" clang ccache
  write_project by-subdirectory "add_subdirectory($checkout regloo)"
  use_embedded by-subdirectory -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_COMPILER_LAUNCHER=ccache
}

try_fetch() {
  install_packages "${library_packages[@]}" g++ git python3
  write_project by-fetch 'include(FetchContent)' \
    "FetchContent_Declare(regloo GIT_REPOSITORY file://$checkout GIT_TAG origin/main)" \
    'FetchContent_MakeAvailable(regloo)'
  use_embedded by-fetch -DCMAKE_CXX_COMPILER=g++ -DREGLOO_LTO=OFF
}

# build_unoptimised [CMAKE_ARGUMENT...] [-- TARGET...]
build_unoptimised() {
  (cd "$checkout" && CXX=clang++ build_project build -DCMAKE_BUILD_TYPE=None \
    -DREGLOO_PRECOMPILE=tests "$@")
}

build_minimal() {
  install_packages "${library_packages[@]}" clang ccache ninja-build libcli11-dev \
    nlohmann-json3-dev libgtest-dev libgmock-dev dpkg-dev file iproute2 openssl pkg-config python3
  build_unoptimised -DBUILD_SHARED_LIBS=OFF
}

run_minimal() {
  local bench=("$checkout/build/bin/regloo" bench allreduce -n 2 -e 1K)
  expect "2 ranks" "${bench[@]}"
  expect "CUDA is not in this build" fails "${bench[@]}" --device cuda
  expect "built without ibverbs" fails "${bench[@]}" -t ibverbs
  expect "built without libfabric" fails "${bench[@]}" -t libfabric
  expect "Redis is not in this build" \
    fails env RANK=0 WORLD_SIZE=2 REGLOO_STORE=redis://127.0.0.1 "$checkout/build/bin/rank_sum"
  env -u REGLOO_IFNAME ctest --test-dir "$checkout/build" --output-on-failure --no-tests=error \
    --parallel $((2 * $(job_count))) \
    -R 'Cuda|Doctor|Ibverbs|Libfabric|Redis|Install\.(pkg_config|find_package|deb|command)'
}

"$1"
