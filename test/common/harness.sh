#!/bin/bash
# harness.sh SCRIPT PROMISE: runs the function test_PROMISE of SCRIPT in an empty folder, which $work names.
# If the script defines after_test, that runs next.
set -eu
# shellcheck source=test/common/assertions.sh
source "${BASH_SOURCE[0]%/*}/assertions.sh"

script=$(realpath "$1")
# Not under TMPDIR, since the path of a socket in it must be short.
work=$(mktemp -d /tmp/farside-test-XXXXXX)
trap 'jobs -p | xargs -r kill -KILL 2>/dev/null || true; rm -rf "$work"' EXIT
cd "$work"
after_test() { :; }
# shellcheck source=/dev/null
source "$script"
"test_$2"
after_test
