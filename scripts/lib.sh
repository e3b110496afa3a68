# shellcheck shell=bash
# Set-up that the scripts share. Sourcing it moves to the root of the repository.

# shellcheck disable=SC2034
CALLER_DIR=$PWD
SCRIPT=$(realpath -m -- "$0")
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# The Debian packages that the library and the regloo command are built with, and each check.
BUILD_PACKAGES=(g++ cmake ninja-build ccache libboost-dev libssl-dev libcli11-dev
  libfabric-dev libhiredis-dev libibverbs-dev nlohmann-json3-dev)
# shellcheck disable=SC2034
{
  TEST_PACKAGES=("${BUILD_PACKAGES[@]}" libgtest-dev libgmock-dev dpkg-dev file iproute2
    libgloo-dev libmpich-dev mpich openmpi-bin nftables openssl pkg-config python3 redis-server)
  SANITIZER_PACKAGES=(clang libclang-rt-dev llvm)
  VM_PACKAGES=(qemu-system-x86 busybox-static cpio kmod iproute2 ibverbs-providers)
  AARCH64_PACKAGES=(g++-aarch64-linux-gnu qemu-user googletest ccache)
}

# For what does not come from apt. The tests look here too.
CACHE_DIR=$HOME/.cache/regloo
TORCH_DIR=$CACHE_DIR/torch

die() {
  echo "$0: $*" >&2
  exit 1
}

# Prints the comment at the top of the script.
usage() {
  sed -n '2,/^set /s/^# \?//p' "$SCRIPT"
}

# from_caller PATH: the absolute form of a path that the user gave.
from_caller() {
  (cd "$CALLER_DIR" && realpath -m -- "$1")
}

# sanitized COMMAND...
# Clang 14's sanitizers cannot start where the kernel randomises more than 28 address bits.
sanitized() {
  ! setarch -R true 2>/dev/null || set -- setarch -R "$@"
  UBSAN_OPTIONS="print_stacktrace=1 ${UBSAN_OPTIONS:-}" "$@"
}

job_count() {
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}

# install_packages PACKAGE...
# Installs those of the Debian packages that are missing, unless REGLOO_INSTALL_PACKAGES is 0.
install_packages() {
  [[ ${REGLOO_INSTALL_PACKAGES:-1} != 0 ]] || return 0
  if ! command -v apt-get >/dev/null; then
    echo "$0: this system has no apt. If the build fails, install its equivalents of: $*" >&2
    return 0
  fi

  local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  for package; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  local remedy="Run 'apt-get install ${missing[*]}' as root,"
  remedy+=" or set REGLOO_INSTALL_PACKAGES=0 if you have them from elsewhere."
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "packages are missing, and so is sudo. $remedy"
    apt=(sudo "${apt[@]}")
  fi
  echo "Installing ${missing[*]}" >&2
  # One unreachable source fails the update, though the others may have all that is needed.
  "${apt[@]}" update >&2 || true
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2 ||
    die "could not install the missing packages. $remedy"
}

# install_from_conda NAME PACKAGE...
# Installs conda-forge's packages in a folder of CACHE_DIR. The tests that look there skip themselves
# without it.
install_from_conda() {
  local prefix=$CACHE_DIR/$1
  [[ ${REGLOO_INSTALL_PACKAGES:-1} != 0 && ! -e $prefix/complete ]] || return 0
  echo "Installing $2 in $prefix" >&2
  rm -rf "$prefix"
  # Compiling Python files would take longest.
  if command -v micromamba >/dev/null &&
    timeout 300 micromamba create --quiet --yes --no-pyc --prefix "$prefix" --override-channels \
      --channel conda-forge "${@:2}" >&2; then
    touch "$prefix/complete"
  else
    echo "$0: micromamba is missing or failed, so the tests that need $1 will be skipped." >&2
    rm -rf "$prefix"
  fi
}

# Fails if there is still no torch in TORCH_DIR. The tests and the linters may ask at once.
install_torch() {
  mkdir -p "$CACHE_DIR"
  {
    flock 9
    # With OpenBLAS in place of MKL the download is 200 MB.
    install_from_conda torch pytorch-cpu=2.13 'libblas=*=*openblas'
  } 9>"$CACHE_DIR/torch.lock"
  [[ -e $TORCH_DIR/complete ]]
}

install_libfabric_releases() {
  install_from_conda libfabric-1.22 libfabric=1.22
  install_from_conda libfabric-2 libfabric=2
}

# configure_project DIR [CMAKE_ARGUMENT...]
configure_project() {
  local dir=$1 defaults=()
  shift
  # A folder that is configured already keeps its generator.
  if [[ ! -f $dir/CMakeCache.txt ]]; then
    command -v ninja >/dev/null && defaults+=(-G Ninja)
    command -v ccache >/dev/null && defaults+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
  fi
  cmake -S . -B "$dir" --log-level=WARNING "${defaults[@]}" "$@"
}

# build_project DIR [CMAKE_ARGUMENT...] [-- TARGET...]
# Configures DIR and builds the targets, or everything. CMAKE_BUILD_PARALLEL_LEVEL limits the jobs.
build_project() {
  local dir=$1 arguments=() targets=(all)
  shift
  while (($#)) && [[ $1 != -- ]]; do
    arguments+=("$1")
    shift
  done
  (($# < 2)) || targets=("${@:2}")
  configure_project "$dir" "${arguments[@]}" &&
    cmake --build "$dir" --parallel "$(job_count)" --target "${targets[@]}"
}
