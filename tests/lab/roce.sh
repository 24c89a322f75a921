# shellcheck shell=bash
# Runs once on four hosts of the lab's RoCE fabric. roce.rs and traffic.rs judge what it keeps.
# shellcheck source=tests/lab/traffic.sh
. "$LAB/traffic.sh"
ethernet up 4 && insmod "$NIC_MODULE"
cp "$R" /run/rdmascope && R=/run/rdmascope

# One cable loses packets one way. Nobody is root, and h1 runs beside another program's queue pair.
chmod 666 /run/ethernet/*/dev/uverbs* && chmod 777 /run/tmp
for host in h0 h1 h2 h3; do
  environment[$host]="RDMASCOPE_SECRET=shared setpriv --reuid=65534 --regid=65534 --clear-groups"
done
tc -n leaf0 qdisc add dev spine1 root netem loss 5%
ethernet on h1 ibv_rc_pingpong -d rxe11 -g 1 >/dev/null &
other_job=$!
on_hosts lossy 4 --json --deadline 2m -o /run/tmp/lossy.capture
kill $other_job
cp /run/tmp/lossy.capture "$OUT"
tc -n leaf0 qdisc del dev spine1 root
flow=$(jq -r 'first(.pairs[] | select(.from.adapter == "rxe00" and .to.host == "h2" and .to.adapter == "rxe20")).udp_port' "$OUT/lossy-h0.out")
keep traceroute ethernet on h0 traceroute -nU -q 1 -p 4791 --sport="$flow" -s 10.0.0.2 -m 3 10.2.2.2

# The first leaf announces PFC on priority 3 and small frames. h0 has PFC on 3 and 4, and maps RoCE past them.
mkdir -p /run/lldpd
ip netns exec leaf0 unshare --uts bash -c 'hostname leaf0; lldpd -u /run/leaf0.socket -p /run/leaf0.pid -I "h*"'
ethernet on h0 lldpd -r -I 'eth*'
eventually lldpcli -u /run/leaf0.socket configure lldp tx-interval 1
lldpcli -u /run/leaf0.socket configure lldp custom-tlv oui 00,80,c2 subtype 11 oui-info 08,08 >/dev/null
lldpcli -u /run/leaf0.socket configure lldp custom-tlv add oui 00,12,0f subtype 4 oui-info 05,ee >/dev/null
ip netns exec h0 dcb pfc set dev eth00 prio-pfc 3:on 4:on
ip netns exec h0 dcb app add dev eth00 dscp-prio 26:2 48:6
has_heard() { lldpcli -f json0 show neighbors details | grep -q mfs; }
eventually has_heard
keep lldpcli lldpcli -f keyvalue show neighbors details
keep dcb-pfc ip netns exec h0 dcb -j pfc show dev eth00
keep dcb-app ip netns exec h0 dcb -j -N app show dev eth00
keep by-lldpd ethernet on h0 "$R" capture --lldp-wait 3s -o "$OUT/lldpd.capture"
kill "$(cat /run/lldpd.pid)"
keep by-listening ethernet on h0 "$R" status --json --lldp-wait 10s rxe00

# Both ports of h1 go into one subnet, behind a bridge from which arping asks for the second.
ip netns add asker
ip -n asker link add bridge up type bridge
ip -n asker address add 10.9.9.1/24 dev bridge
for rail in 0 1; do
  ip -n "leaf$rail" link set h1 netns asker name "to$rail"
  ip -n asker link set "to$rail" master bridge up
  ip -n h1 address flush dev "eth1$rail"
  ip -n h1 address add "10.9.9.1$rail/24" dev "eth1$rail"
  ip netns exec h1 cat "/sys/class/net/eth1$rail/address" >"$OUT/eth1$rail.mac"
done
ask_for_second() {
  keep "$1-arping" ip netns exec asker arping -b -w 1 -I bridge 10.9.9.11
  keep "$1" ethernet on h1 "$R" capture -o "$OUT/$1.capture"
}
ip netns exec h1 sysctl -q net.ipv4.conf.{all,eth10,eth11}.{arp_ignore,rp_filter}=0
ask_for_second defaults
ip netns exec h1 sysctl -q net.ipv4.conf.all.rp_filter=1
ask_for_second strict
ip netns exec h1 sysctl -q net.ipv4.conf.all.arp_ignore=1
ask_for_second deaf
ip -n h1 route add 10.9.9.0/24 dev eth11 table 9
ip -n h1 rule add from 10.9.9.11 table 9
ask_for_second routed
