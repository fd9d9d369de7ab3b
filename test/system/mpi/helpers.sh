# What the tests under other launchers share. WITH_OPENMPI and WITH_MPICH are orders.c built with each MPI, and
# CHECKS is a program without one.
# shellcheck shell=bash
# shellcheck source=test/system/launcher/helpers.sh
source "${BASH_SOURCE[0]%/*}/../launcher/helpers.sh"

need_programs() {
    local variable
    for variable in "$@"; do
        [[ -x ${!variable:-} ]] || skip "no $variable: install openmpi-bin, libopenmpi-dev, mpich and libmpich-dev"
    done
}

limited() { timeout -k 2 40 "$@" </dev/null; }
open_mpi() { limited "$OPENMPI_RUN" --allow-run-as-root --oversubscribe --bind-to none "$@"; }
mpiexec=("${MPICH_RUN:-}" -launcher fork -iface lo -localhost 127.0.0.1)
# Its input never ends: Hydra dies of SIGPIPE if it passes the end on to a job that has just finished.
hydra() { timeout -k 2 40 "${mpiexec[@]}" "$@" <> <(:); }

# follows LAUNCHER PROGRAM ORDER...: see orders.c for the letters.
follows() {
    local order
    for order in "${@:3}"; do
        expect 0 "$1" -n 3 "$2" 3 "$order" && silent
    done
}

# refused WORDS COMMAND...
refused() {
    ! "${@:2}" >out 2>err || fail "it ran: ${*:2}"
    grep -q "^farside: .*$1" err || fail "the message lacks '$1'"
}
