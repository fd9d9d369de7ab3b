# The command line, and what a PE finds when it starts.
# shellcheck shell=bash disable=SC2016 # the PEs expand quoted variables
# shellcheck source=test/system/launcher/helpers.sh
source "${BASH_SOURCE[0]%/*}/helpers.sh"

test_prints_help_and_version() {
    expect 0 run --help
    grep -q '^Usage: farside-run' out
    expect 0 run --version
    grep -Eq '^farside-run [0-9]+\.[0-9]+' out
}

test_refuses_bad_options() {
    for count in 0 -1 two 2x '' 99999999999999999999; do
        expect 2 run -n "$count" true
        says "number of PEs"
    done
    expect 2 run -n && says "number of PEs"
    expect 2 run true && says "-n N"
    expect 2 run -n 2 && says "no program"
    expect 2 run -n 2 --bogus true && says "unknown option --bogus"
}

test_reports_a_bad_program_once() {
    touch plain
    echo junk >junk
    echo '#!/no/such/shell' >orphan
    chmod +x junk orphan
    expect 127 run -n 4 no-such-program && says no-such-program
    expect 127 run -n 4 ./missing && says missing
    expect 126 run -n 4 junk && says "format"
    expect 127 run -n 4 ./orphan && says interpreter
    expect 126 run -n 4 ./plain && says "Permission denied"
    expect 126 run -n 4 ./tmp && says "directory"
    expect 126 run -n 4 ./junk && says "format"
}

test_runs_plain_programs() {
    expect 0 run -np 2 -- printf '%s|%s\n' -n 'a b' && silent
    same "$(cat out)" $'-n|a b\n-n|a b'
}

test_serves_pmix_clients() {
    expect 0 run -n 3 "$CLIENT" && silent
    same "$(sort out)" $'0 of 3\n1 of 3\n2 of 3'
}

test_runs_inside_another_job() {
    expect 0 run -n 2 "$RUN" --no-mps -n 3 "$CLIENT" && silent
    same "$(grep -c 'of 3' out)" 6
}

test_listens_on_loopback_only() {
    expect 0 run -n 1 bash -c 'ls -l /proc/$PPID/fd >open; cat /proc/net/tcp*'
    local address inode found=0
    while read -r address inode; do
        grep -q "socket:\[$inode\]" open || continue
        same "${address%:*}" 0100007F
        found=1
    done < <(awk '$4 == "0A" { print $2, $10 }' out)
    same $found 1
}

# Any user of the host can learn the server's port and the launcher's process id, but not the job's name.
test_admits_no_client_that_guesses_the_jobs_name() {
    expect 0 run -n 1 bash -c 'for guess in "farside.$PPID" "${PMIX_SERVER_URI4%.*;*}" "${PMIX_NAMESPACE%?}"; do
        ! PMIX_NAMESPACE=$guess timeout 20 "$CLIENT" || exit 1
    done; echo "$PMIX_NAMESPACE" >name; exec "$CLIENT"'
    same "$(cat out)" "0 of 1"
    grep -Eq '^farside\.[0-9a-f]{32}$' name || fail "the name is $(cat name)"
    expect 0 run -n 1 printenv PMIX_NAMESPACE
    ! cmp -s out name || fail "two jobs had one name"
}

test_lets_no_tool_end_the_job() {
    expect 0 run -n 1 bash -c 'env -i ASAN_OPTIONS="$ASAN_OPTIONS" timeout 20 "$TOOL" "$PMIX_SERVER_URI4"; exec "$CLIENT"'
    same "$(tail -n 1 out)" "0 of 1"
}

test_hangs_up_on_other_users() {
    setpriv --reuid 65534 true 2>/dev/null || skip "only root can act as another user"
    cat >outsiders <<'END'
env -i ASAN_OPTIONS="$ASAN_OPTIONS" timeout 20 "$TOOL" "$PMIX_SERVER_URI4" 65534
# One that says nothing would hold up the server.
timeout 20 setpriv --reuid 65534 bash -c 'cat </dev/tcp/127.0.0.1/$0' "${PMIX_SERVER_URI4##*:}" || exit
exec "$CLIENT"
END
    expect 0 run -n 1 bash outsiders
    same "$(cat out)" "0 of 1"
}

# labels: not_asan
test_runs_256_pes() {
    ulimit -Sn 256
    expect 0 run -n 256 "$CLIENT" && silent
    same "$(sort -u out | wc -l)" 256
    expect 0 run -n 1 bash -c 'ulimit -Sn'
    same "$(cat out)" 256
    ulimit -n 256
    expect 1 run -n 256 true && says "open files"
}

test_passes_on_only_the_users_files() {
    exec 7</dev/null
    bash -c 'ls /proc/self/fd' >wanted
    expect 0 run -n 24 bash -c 'ls /proc/self/fd | cmp - wanted && exec "$CLIENT"'
}

test_runs_open_mpi_programs() {
    [ -n "${MPI_CLIENT:-}" ] || skip "no Open MPI"
    export OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1 OMPI_MCA_oob_tcp_if_include=lo UCX_NET_DEVICES=lo
    export HWLOC_COMPONENTS=-gl
    expect 0 run -n 3 "$MPI_CLIENT"
    same "$(cat out)" "sum 3, 3 on this node"
    expect 9 run -n 2 "$MPI_CLIENT" abort
}
