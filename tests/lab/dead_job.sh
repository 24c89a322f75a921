# shellcheck shell=bash
# Runs in the guest. A real job under Slurm loses a cable, and its hosts have only node_exporter.
PATH=$LAB:$PATH
trap 'kill -KILL $(jobs -p) 2>/dev/null' EXIT
ethernet up 4
hostname controller
run=$(mktemp -d) && chmod 755 "$run" && cd "$run" && mkdir spool h0 h1 h2 h3 || exit
export SLURM_CONF=$run/slurm.conf
cat >slurm.conf <<CONFIG
ClusterName=lab
SlurmctldHost=controller(198.51.100.1)
SlurmUser=root
AuthInfo=socket=$run/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MessageTimeout=60
StateSaveLocation=$run/spool
SlurmdSpoolDir=$run/%n
SlurmctldPidFile=$run/slurmctld.pid
SlurmdPidFile=$run/%n.pid
NodeName=h[0,2] CPUs=2 CoresPerSocket=2
PartitionName=all Nodes=h[0,2] Default=YES
CONFIG
echo CgroupPlugin=cgroup/v1 >cgroup.conf
head -c 128 /dev/urandom >key && chmod 600 key
munged -F -f --key-file key --socket "$run/munge.socket" --pid-file munge.pid --seed-file munge.seed 2>munge.log &
eventually test -S munge.socket
slurmctld -D >slurmctld.log 2>&1 &

for number in 0 2; do
  ethernet on h$number slurmd -D -N h$number >h$number.log 2>&1 &
  # Debian's node_exporter fails on a port without `counters`, as soft RoCE's is. So it gets the kernel's files and an empty folder.
  for adapter in rxe${number}0 rxe${number}1; do
    own=sys$number/class/infiniband/$adapter
    mkdir -p "$own/ports/1/counters" && touch "$own"/{fw_ver,board_id,hca_type}
    ln -s "/sys/class/infiniband/$adapter/ports/1/"{state,phys_state,rate,link_layer} "$own/ports/1"
  done
  ethernet on h$number prometheus-node-exporter --path.sysfs="sys$number" --web.disable-exporter-metrics \
    --collector.disable-defaults --collector.{infiniband,uname,stat} 2>"exporter$number.log" &
done
cat >prometheus.yml <<CONFIG
global: { scrape_interval: 3s }
scrape_configs: [{ job_name: node, static_configs: [{ targets: ["198.51.100.10:9100", "198.51.100.12:9100"] }] }]
CONFIG
prometheus --config.file prometheus.yml --storage.tsdb.path data --web.listen-address 127.0.0.1:9090 2>prometheus.log &
has() { curl -sS 127.0.0.1:9090/api/v1/query --data-urlencode "query=$1" | grep -q '"value"'; }
eventually has 'count(count_over_time(node_infiniband_state_id[1m]) > 2) == 4'
are_idle() { [ "$(sinfo -h -t idle -o %D)" = 2 ]; }
eventually are_idle

cat >job <<'JOB'
#!/bin/bash
srun --label bash -c '
  test="ib_write_bw -d rxe${SLURMD_NODENAME#h}1 --duration 100 --qp-timeout 16 --size 4096 --tx-depth 4"
  [ "$SLURMD_NODENAME" = h0 ] || exec $test
  until ip netns exec h2 ss --listening --tcp --numeric | grep -q 18515; do sleep 0.5; done
  LD_PRELOAD=$OUT/retries.so $test h2'
JOB
job=$(sbatch --parsable --nodes 2 job)
is_sending() { [ "$(cat /sys/class/infiniband/rxe21/ports/1/hw_counters/rcvd_pkts)" -gt 100 ]; }
eventually is_sending
ip -n leaf3 link set h2 down
has_failed() { scontrol show job "$job" | grep -q JobState=FAILED; }
eventually has_failed
sleep 3
ip -n leaf3 link set h2 up
sleep 10
keep why "$R" why --json --job "$job" --prometheus 127.0.0.1:9090
