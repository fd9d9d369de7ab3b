#!/bin/bash
# harness.sh SCRIPT PROMISE runs test_PROMISE in an empty folder. Afterwards the launcher must have left
# no temporary file, and no process whose id the test wrote to a file named pid.*.
set -eu

fail() {
    echo "FAILED: $*" >&2
    tail -n 20 out err >&2 || true
    exit 1
}

skip() {
    echo "skipped: $*"
    exit 77
}

# The launcher, kept away from this machine's GPUs.
run() { "$RUN" --no-mps "$@"; }

# expect STATUS COMMAND...: leaves the command's output in the files out and err.
expect() {
    local wanted=$1 status=0
    shift
    "$@" >out 2>err || status=$?
    [ "$status" = "$wanted" ] || fail "status $status, not $wanted: $*"
}

same() { [ "$1" = "$2" ] || fail "got '$1', not '$2'"; }
silent() { same "$(cat err)" ""; }

says() {
    same "$(wc -l <err)" 1
    grep -q "^farside-run: .*$1" err || fail "the message lacks '$1'"
}

eventually() {
    for _ in $(seq 1000); do
        if "$@"; then return; fi
        sleep 0.02
    done
    fail "never true: $*"
}

started() { [ "$(cat pid.[0-9]* 2>/dev/null | wc -l)" = "$1" ]; }

# start N SCRIPT: runs a shell script as N PEs in the background. Each must write pid.$PMIX_RANK when ready.
start() {
    "$RUN" --no-mps -n "$1" bash -c "$2" >out 2>err &
    launcher=$!
    eventually started "$1"
}

ends_with() {
    local status=0
    wait "$launcher" || status=$?
    same "$status" "$1"
}

state_of() { sed 's/.*) \(.\).*/\1/' "/proc/$1/stat" 2>/dev/null || echo Z; }

nothing_left() {
    local pid
    while read -r pid; do
        [ "$(state_of "$pid")" = Z ] || return 1
    done < <(cat pid.* 2>/dev/null)
    [ -z "$(ls -A "$work/tmp")" ]
}

work=$(mktemp -d /tmp/launcher-test-XXXXXX)
trap 'jobs -p | xargs -r kill -KILL 2>/dev/null; rm -rf "$work"' EXIT
# shellcheck source=/dev/null
source "$1"
cd "$work"
mkdir tmp
export TMPDIR=$work/tmp LC_ALL=C
# PMIx and MPI leak in their clients. The launcher's own memory errors are still caught.
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0
ulimit -c 0
"test_$2"
nothing_left || fail "a process or a temporary file was left behind"
