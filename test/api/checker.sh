#!/bin/bash
# Runs a job and compares how it ended with what its PEs announced on stdout (see check.h):
#   status: N | failure    text: PART OF STDERR    messages: N    skip: REASON
#   group: NAME, which allows one message for each name
# With no announcement the job must succeed in silence. No job may leave a file behind.
set -u
# shellcheck source=test/common/assertions.sh
source "${BASH_SOURCE[0]%/*}/../common/assertions.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/tmp"
(cd "$work/tmp" && TMPDIR=$work/tmp exec "$@") >"$work/out" 2>"$work/err" </dev/null
status=$?
cat "$work/out" "$work/err"

announced() {
    sed -n "s/^$1: //p" "$work/out" | sort -u
}

[[ -z $(announced skip) ]] || skip "$(announced skip)"
! grep -qE 'FAILED|Sanitizer|runtime error' "$work/err" || fail "a check failed"

wanted=$(announced status)
if [[ $wanted == failure ]]; then
    ((status > 0 && status < 126)) || fail "status $status, but an orderly failure was expected"
else
    ((status == ${wanted:-0})) || fail "status $status, but ${wanted:-0} was expected"
fi

texts=$(announced text)
[[ -n $wanted$texts || ! -s $work/err ]] || fail "stderr is not empty"
while IFS= read -r text; do
    [[ -z $text ]] || grep -qF -- "$text" "$work/err" || fail "stderr lacks '$text'"
done <<<"$texts"

wanted=$(announced messages)
found=$(grep -c '^farside: ' "$work/err")
[[ -z $wanted || $found == "$wanted" ]] || fail "$found messages, but $wanted was expected"
groups=$(announced group | wc -l)
((groups == 0 || (found >= 1 && found <= groups))) || fail "$found messages from $groups groups of near PEs"

left=$(ls -A "$work/tmp")
[[ -z $left ]] || fail "left behind: $left"
