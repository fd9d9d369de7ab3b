# shellcheck shell=bash
# The assertions of every shell test. A command's output is kept in the files out and err of the current folder.

fail() {
    echo "FAILED: $*" >&2
    tail -n 40 out err >&2 2>/dev/null || true
    exit 1
}

skip() {
    echo "skipped: $*"
    exit 77
}

need() {
    command -v "$1" >/dev/null || skip "$1 is not installed"
}

# expect STATUS COMMAND...
expect() {
    local wanted=$1 status=0
    shift
    "$@" >out 2>err || status=$?
    [ "$status" = "$wanted" ] || fail "status $status, not $wanted: $*"
}

# Both streams of the last command.
output() { cat out err; }

same() { [ "$1" = "$2" ] || fail "got '$1', not '$2'"; }
silent() { same "$(cat err)" ""; }

# within SECONDS COMMAND...: waits until the command succeeds, and says whether it did.
within() {
    local deadline=$((SECONDS + $1))
    until "${@:2}"; do
        ((SECONDS <= deadline)) || return 1
        sleep "${poll_seconds:-0.02}"
    done
}

eventually() {
    within 30 "$@" || fail "never true: $*"
}
