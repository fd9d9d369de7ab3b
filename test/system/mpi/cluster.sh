#!/bin/bash
# cluster.sh COMMAND...: runs the command with a Slurm of its own, whose two nodes are this machine. The daemons live
# in private namespaces, and the kernel ends every process there when this script ends.
set -eu
PATH=$PATH:/usr/sbin:/sbin
# shellcheck source=test/common/assertions.sh
source "${BASH_SOURCE[0]%/*}/../../common/assertions.sh"

if (($$ != 1)); then
    for program in slurmctld slurmd srun ip; do
        command -v $program >/dev/null || skip "no $program (install slurmctld, slurmd and iproute2)"
    done
    ((EUID == 0)) || skip "slurmd needs root"
    isolate=(unshare --net --mount --uts --pid --mount-proc --kill-child)
    reason=$("${isolate[@]}" ip link set lo up 2>&1) || skip "cannot make namespaces: $reason"
    exec "${isolate[@]}" bash "$0" "$@"
fi

mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /dev/shm
mount -t sysfs sysfs /sys # UCX finds its interfaces there
hostname localhost
ip link set lo up
ip address add 198.18.0.1/32 dev lo # Slurm resolves no name while 127.0.0.1 is the only address

unset "${!SLURM_@}"
state=/run/slurm
mkdir -p $state/{one,two}
export SLURM_CONF=$state/slurm.conf
echo CgroupPlugin=cgroup/v1 >$state/cgroup.conf
cat >$SLURM_CONF <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
MpiDefault=none
MailProg=/bin/true
StateSaveLocation=$state
SlurmdSpoolDir=$state/%n
SlurmdPidFile=$state/%n.pid
TmpFS=$state/%n
NodeName=one NodeHostname=localhost NodeAddr=127.0.0.1 Port=7001 CPUs=8
NodeName=two NodeHostname=localhost NodeAddr=127.0.0.1 Port=7002 CPUs=8
PartitionName=all Nodes=ALL Default=YES
END

poll_seconds=0.1
await() {
    within 30 "$@" >/dev/null 2>&1 || fail "Slurm did not start: $*"$'\n'"$(tail -n 20 $state/*.log)"
}

is_listening() { [[ $(ss -Hltn "sport = $1") ]]; }
are_nodes_idle() { [[ $(sinfo --noheader --format='%D %t') == '2 idle' ]]; }

slurmctld -D >$state/slurmctld.log 2>&1 &
await is_listening 6817 # a slurmd that finds nobody waits long before it tries again
for node in one two; do
    slurmd -D -N $node >$state/$node.log 2>&1 &
done
await are_nodes_idle
"$@"
