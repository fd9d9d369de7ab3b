# The command lines that job scripts give to Open MPI's oshrun and to nvshmrun, which is Hydra.
# shellcheck shell=bash disable=SC2016 # the PEs expand quoted variables
# shellcheck source=test/system/launcher/helpers.sh
source "${BASH_SOURCE[0]%/*}/helpers.sh"

named() {
    ln -sf "$RUN" "$1"
    "./$1" --no-mps "${@:2}"
}

# starts COUNT OPTIONS...
starts() {
    expect 0 named oshrun "${@:2}" echo here && silent
    same "$(wc -l <out)" "$1"
}

test_takes_an_oshrun_command() {
    expect 0 named oshrun --allow-run-as-root --oversubscribe --np 2 --bind-to none --map-by ppr:4:node:pe=2 \
        -H localhost:4 --mca btl self,vader -mca memory ^patcher --prtemca plm ssh -x PATH -x A=1=2 -x B= \
        sh -c 'echo "$OMPI_COMM_WORLD_LOCAL_RANK/$OMPI_COMM_WORLD_SIZE $A [${B-unset}] $OMPI_MCA_btl"' && silent
    same "$(sort out)" $'0/2 1=2 [] self,vader\n1/2 1=2 [] self,vader'
}

test_takes_an_nvshmrun_command() {
    mkdir there
    printf '#!/bin/sh\necho "$MPI_LOCALRANKID/$MPI_LOCALNRANKS ${PMI_SIZE:-}$A $B $C ${PWD##*/}"\n' >there/program
    chmod +x there/program
    expect 0 named nvshmrun -n 2 -ppn 2 -hosts localhost -launcher fork -genvall -genv A -1 -genv B=2 -env C 'x y' \
        -bind-to core -wdir there ./program && silent
    same "$(sort out)" $'0/2 -1 2 x y there\n1/2 -1 2 x y there'
}

test_counts_pes_as_other_launchers_do() {
    printf '# a comment\n\n  localhost slots=2 max_slots=9\n%s:2 # more\n127.0.0.1\n' "$(hostname)" >hosts
    starts 2 --np=2
    starts 2 -c 2
    starts 3 -ppn 3
    starts 2 -npernode 3 -np 2
    starts 3 --map-by ppr:3:node
    starts 3 --map-by ppr:1:socket -n 3
    starts 3 --host "localhost:2,$(hostname | tr '[:lower:]' '[:upper:]')"
    starts 2 --host localhost -n 2
    starts 5 --hostfile=hosts
}

# file_starts COUNT FORMAT
file_starts() {
    printf '%b' "$2" >hosts
    starts "$1" --hostfile hosts
}

test_reads_host_files_as_people_type_them() {
    file_starts 4 'localhost slots = 4\n'
    file_starts 4 'localhost max_slots=4'
    file_starts 3 'localhost\tmax-slots =4\tSLOTS= 3 // a comment\n'
    file_starts 5 'localhost cpu=2\nlocalhost count=3 port=22\n'
    file_starts 3 'someone@localhost slots=3\n'
    file_starts 3 'localhost:3 binding=user:0,1 ifhn=127.0.0.1 user=someone\n'
    file_starts 4 'localhost : 2, localhost slots=2,\n'
    file_starts 3 '\xef\xbb\xbflocalhost:1\r\n\r\nlocalhost:2\r\n'
    file_starts 3 '# old line ends\rlocalhost:1\rlocalhost:2\r'
    file_starts 2 "#$(printf '%05000d' 0)\nlocalhost:2\n"
    starts 5 -H ' localhost:2 , localhost:3,'
}

# line_is_refused LINE MESSAGE
line_is_refused() {
    printf 'localhost\r\n\n%s\n' "$1" >hosts
    expect 2 run -n 1 -f hosts true && says "hosts, line 3 ('$1'): .*$2"
    expect 2 run -n 1 -H "$1" true && says "$2"
}

test_names_the_line_of_a_host_file_that_it_cannot_follow() {
    line_is_refused 'localhost, elsewhere.invalid' "'elsewhere.invalid' is not this node"
    line_is_refused 'localhost elsewhere.invalid' "'elsewhere.invalid' cannot follow a host"
    line_is_refused 'localhost 4' "'4' cannot follow a host"
    line_is_refused 'localhost slot=4' "'slot' cannot follow a host"
    line_is_refused 'localhost slots=' "whole number above 0, not ''"
    line_is_refused 'localhost slots=2.5' "not '2.5'"
    line_is_refused 'localhost:2;elsewhere.invalid' "not '2;elsewhere.invalid'"
    line_is_refused 'localhost:2 slots=3' "both 2 and 3"
    line_is_refused 'localhost slots=5 max_slots=4' "more than the max_slots of 4"
    printf 'l\0o\0c\0' >hosts
    expect 2 run -n 1 -f hosts true && says UTF-16
    expect 2 run -n 1 -f tmp true && says "Is a directory"
    echo '# localhost' >hosts
    expect 2 run -f hosts true && says "names no host"
    echo localhost:4 >hosts
    expect 2 run -f hosts -H localhost:2 true && says "list has 2 slots, and the host file 4"
    expect 2 run -H localhost:70000 true && says "70000 slots"
}

test_refuses_other_hosts() {
    printf 'localhost\nelsewhere.invalid slots=2\n' >hosts
    local options
    for options in '-H localhost,elsewhere.invalid:2' '-hosts localhost2' '-f hosts' '-ppn 1' '--map-by ppr:1:node' \
        --pernode --nodes=2; do
        # shellcheck disable=SC2086 # several words
        expect 2 named nvshmrun -n 2 $options true && says "srun --mpi=pmix"
    done
    expect 2 named oshrun -n 1 true : -n 1 false && says "second program"
    expect 0 run -n 1 echo : && same "$(cat out)" :
}

test_warns_of_an_allocations_idle_nodes() {
    export SLURM_JOB_NUM_NODES=2
    expect 0 named oshrun -n 2 true && says "warning: the allocation has 2 nodes"
    expect 0 named nvshmrun -ppn 2 true && says warning
    starts 2 -n 2 -ppn 2
    starts 2 -n 2 --host localhost
    expect 0 run -n 2 true && silent
}

test_refuses_an_option_without_its_values() {
    expect 2 run -n 1 --mca btl && says "--mca needs a value"
    expect 2 run -n 1 -genv A && says "-genv needs a value"
    expect 2 run -n 1 -x =1 true && says "name of a variable"
    expect 2 run -n 1 -f missing true && says "host file missing"
    expect 2 run -H localhost:none true && says "slots"
    expect 2 run -n 1 -wdir missing true && says "cannot start the PEs in missing"
    expect 2 run -n 1 --timeout 1m true && says "whole seconds"
}

test_ends_a_job_at_its_timeout() {
    expect 124 run -n 2 --timeout 1 sh -c 'echo $$ >pid.$PMIX_RANK; exec sleep 50' && says "1 s of --timeout"
    expect 0 run -n 2 --timeout 50 true && silent
}
