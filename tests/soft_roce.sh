#!/bin/bash
# Usage: scripts/rdma-vm tests/soft_roce.sh PROGRAM...
#
# Runs the tests that need a NIC. Each program is started once, as that is slow in the guest. So
# within a program, the LibfabricVerbs tests that fork ranks must come before those that use threads.
set -uo pipefail

# The guest is emulated, and these take long for what they add to their runs on other fabrics.
left_out='Trainer.*/LibfabricVerbs:Diagnosis.*'

status=0
for program; do
  "$program" --gtest_filter="*Ibverbs*:*LibfabricVerbs*-$left_out" --gtest_color=no 2>&1 |
    tee "$TMPDIR/output" || status=1
  if grep -E '^\[  SKIPPED \] .*Ibverbs|needs libfabric and its verbs' "$TMPDIR/output"; then
    echo "$0: these were skipped, although the guest has a NIC." >&2
    status=1
  fi
done
exit $status
