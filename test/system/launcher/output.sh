# The standard streams.
# shellcheck shell=bash disable=SC2016 # the PEs expand quoted variables
# shellcheck source=test/system/launcher/helpers.sh
source "${BASH_SOURCE[0]%/*}/helpers.sh"

test_keeps_lines_whole() {
    # awk's stdio cuts these lines at the end of each block.
    expect 0 run -n 4 awk 'BEGIN { r = ENVIRON["PMIX_RANK"]; for (i = 0; i < 50000; i++) print r, "abcdefghijk", r }'
    same "$(sort out | uniq -c | awk '{ printf "%s ", $1 }')" "50000 50000 50000 50000 "
    expect 0 run -n 3 bash -c 'printf "%0200000d\n" $PMIX_RANK >line$PMIX_RANK; cat line$PMIX_RANK'
    sort out | cmp - <(cat line?)
}

test_keeps_streams_apart_and_unchanged() {
    head -c 3000000 /dev/urandom >data
    expect 0 run -n 1 bash -c 'cat data; printf oops >&2'
    cmp data out
    same "$(cat err)" oops
}

test_shows_a_partial_line() {
    start 2 'echo $$ >pid.$PMIX_RANK
             [ $PMIX_RANK = 0 ] && printf "ready? "
             until [ -e go ]; do sleep 0.02; done
             [ $PMIX_RANK = 0 ] || echo other'
    eventually grep -q ready out
    touch go
    ends_with 0
    same "$(cat out)" $'ready? \nother'
}

test_reports_a_failure_after_its_output() {
    run -n 1 bash -c 'echo why; exit 3' >out 2>&1 || true
    same "$(cut -c 1-11 out)" $'why\nfarside-run'
}

test_waits_for_a_slow_reader() {
    same "$(run -n 2 seq 12000 | (sleep 0.7 && wc -l))" 24000
}

test_ends_when_the_reader_leaves() {
    run -n 2 bash -c 'echo $$ >pid.$PMIX_RANK; exec yes' 2>err | head -n 1 >out
    same "${PIPESTATUS[0]}" 141 && silent
}

test_obeys_signals_while_the_reader_stalls() {
    mkfifo stalled
    exec 7<>stalled
    start 1 'echo $$ >pid.0; exec "$RUN" --no-mps -n 2 yes >stalled'
    sleep 0.3
    kill -TERM "$launcher"
    ends_with 143
}

test_reports_a_full_disk() {
    expect 1 bash -c '"$RUN" --no-mps -n 2 echo lost >/dev/full'
    says "No space"
}

test_gives_stdin_to_pe_0() {
    expect 0 run -n 3 bash -c 'echo "$PMIX_RANK:$(cat)"' <<<hello
    same "$(sort out)" $'0:hello\n1:\n2:'
    expect 0 run -n 2 cat <&-
}

test_works_from_a_terminal() {
    command -v script >/dev/null || skip "no script(1)"
    echo 'echo $$ >pid.$PMIX_RANK; [ -t 1 ] && read -r word && echo "PE $PMIX_RANK got $word"; exec sleep 100' >pe
    touch out
    expect 130 env SHELL=/bin/sh script -qec 'exec "$RUN" --no-mps -n 2 bash pe' /dev/null < <(
        echo hello
        eventually grep -q "PE 0 got hello" out
        printf '\003'
    )
    grep -q "PE 0 got hello" out
}
