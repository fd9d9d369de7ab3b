# shellcheck shell=bash
# What the tests that start a launcher share. After each, the launcher must have left no temporary file, and no
# process whose id the test wrote to a file named pid.*.

# The launcher, kept away from this machine's GPUs.
run() { "$RUN" --no-mps "$@"; }

says() {
    same "$(wc -l <err)" 1
    grep -q "^farside-run: .*$1" err || fail "the message lacks '$1'"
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
    [ -z "$(ls -A "${work:?}/tmp")" ]
}

after_test() {
    nothing_left || fail "a process or a temporary file was left behind"
}

mkdir tmp
export TMPDIR=${work:?}/tmp LC_ALL=C
# PMIx and MPI leak in their clients. The launcher's own memory errors are still caught.
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0
ulimit -c 0
