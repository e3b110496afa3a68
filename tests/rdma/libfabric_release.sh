#!/bin/bash
# Usage: libfabric_release.sh REGLOO RELEASE
# Runs allreduce under another release of libfabric than the one that REGLOO was built against.
set -euo pipefail

readonly regloo=$1 release=$2
readonly folder=$HOME/.cache/regloo/libfabric-$release/lib
if [[ ! -e $folder/libfabric.so.1 ]]; then
  echo "There is no libfabric in $folder; scripts/test installs it."
  exit 77
fi

for provider in tcp shm; do
  # It exits with 1 if an element is wrong.
  output=$(LD_LIBRARY_PATH=$folder FI_PROVIDER=$provider REGLOO_LOG=info REGLOO_IFNAME=lo \
    "$regloo" bench allreduce -n 2 -t libfabric -b 8 -e 2M -f 512 -w 0 -i 2 2>&1) || status=$?
  echo "$output"
  ((${status:-0} == 0))
  grep -qE "Built with libfabric [0-9.]+; loaded libfabric ${release}[0-9.]* from $folder/" <<<"$output"
  grep -qE "asking for interface 1.(18|19|20)" <<<"$output"
  grep -q "uses provider $provider" <<<"$output"
done
