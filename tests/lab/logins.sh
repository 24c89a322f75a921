# shellcheck shell=bash
# A real Prometheus behind TLS, a login and a prefix. It has node_exporter's series of two invented hosts, of which one
# has a flap, and infiniband_exporter's of their two leaves, which lose an uplink and get a slower one that later corrupts packets.
# A third host has faults in series that only the settings can explain. The first two have dcgm-exporter's series too.
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
start=1780000000
for time in $(seq $((start - 90000)) 60 $((start + 7200))); do
  series() { echo "$1{job=\"a\",instance=\"$instance\"$2} $3 $time"; }
  age=$((time - start + 90000)) later=$((time > start + 1800))
  for host in 1 2; do
    instance=192.0.2.$host:9100 port=',device="mlx5_0",port="1"'
    series up '' 1
    series node_uname_info ",nodename=\"n$host\"" 1
    series node_infiniband_info ",device=\"mlx5_0\",firmware_version=\"28.4$((host == 1 && later)).1000\"" 1
    series node_infiniband_state_id "$port" 4
    series node_infiniband_link_downed_total "$port" $((host == 2 && time > start + 2400))
    series node_infiniband_port_data_transmitted_bytes_total "$port" $((age * 1000000))
    series node_infiniband_port_transmit_wait_total "$port" $((age * 100 + (host == 1 && later) * (time - start - 1800) * 9000))
    instance=192.0.2.$host:9400 gpu=',gpu="0",pci_bus_id="00000000:1B:00.0"'
    xid=$((time > start + 4500 ? (host == 1 ? 145 : 149) : 0))
    series up '' 1
    series DCGM_FI_DEV_XID_ERRORS "$gpu,err_code=\"$xid\"" $xid
    series DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL "$gpu" $((7 + (host == 1 && time > start + 3900)))
  done
  instance=n3:9100
  series up '' 1
  series node_infiniband_state_id "$port" 4
  series node_network_mtu_bytes ',device="ens1"' 9000
  series node_ethtool_received_prio3_pause_duration ',device="ens1"' $((age * 500000))
  instance=n3:9879
  series up '' 1
  series site_symbol_errors ',hca="mlx5_0"' $((later * 60000))
  instance=admin:9315
  series up '' 1
  link() {
    series infiniband_switch_uplink_info ",guid=\"0xa$1\",port=\"$2\",uplink=\"$3\",uplink_guid=\"$4\",uplink_port=\"$5\",uplink_type=\"$6\"" 1
    series infiniband_switch_port_rate_bytes_per_second ",guid=\"0xa$1\",port=\"$2\"" "${7:-5e10}"
    series infiniband_switch_port_symbol_error_total ",guid=\"0xa$1\",port=\"$2\"" $(($2 == 2 && time > start + 6300 ? (time - start - 6300) * 50 : 0))
  }
  for leaf in 1 2; do
    series infiniband_switch_info ",guid=\"0xa$leaf\",switch=\"leaf$leaf\"" 1
    link $leaf 1 "n$leaf mlx5_0" 0xb$leaf 1 CA
    link $leaf 2 leaf$((3 - leaf)) 0xa$((3 - leaf)) 2 SW $((later ? 12500000000 : 50000000000))
    [ $later = 1 ] || link $leaf 3 leaf$((3 - leaf)) 0xa$((3 - leaf)) 3 SW
  done
done >history
echo '# EOF' >>history
promtool tsdb create-blocks-from openmetrics history data --max-block-duration 100h >/dev/null

openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=lab -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout key -out cert 2>/dev/null
echo 'open sesame' >password
cat >web.yml <<CONFIG
tls_server_config: { cert_file: cert, key_file: key, client_ca_file: cert, client_auth_type: RequireAndVerifyClientCert }
basic_auth_users: { ada: "$(/usr/bin/python3 -W ignore -c 'import crypt; print(crypt.crypt("open sesame", crypt.mksalt(crypt.METHOD_BLOWFISH, rounds=16)))')" }
CONFIG
address=127.0.0.1:$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
url=https://$address/site/metrics
prometheus --config.file /dev/null --storage.tsdb.path data --storage.tsdb.retention.time 100y --web.listen-address "$address" \
  --web.config.file web.yml --web.external-url "$url" 2>prometheus.log &
eventually curl -f --cacert cert --cert cert --key key --user 'ada:open sesame' "$url/-/ready"
cat >settings <<CONFIG
[prometheus]
url = "$url"
user = "ada"
password_file = "password"
ca_file = "cert"
cert_file = "cert"
key_file = "key"
CONFIG

mkdir bin && cat >bin/sacct <<'SCRIPT' && chmod +x bin/sacct
#!/bin/sh
/usr/bin/tr '|' '\037' <table
SCRIPT
heading='JobID|JobIDRaw|State|Start|End|NodeList|StdOut|'
printf '%s\n' "$heading" "7|7|COMPLETED|$((start + 3000))|$((start + 6000))|n[1-2]|none|" >table
at() { date --utc --date "@$((start + $1))" '+%F %T UTC'; }
span=(--since "$(at 0)" --until "$(at 3600)")
keep slower env PATH="$PWD/bin" "$R" why --json --job 7 --since "$(at 0)" --settings settings
keep slower-text env PATH="$PWD/bin" "$R" why --job 7 --since "$(at 0)" --settings settings
echo "[$(at 4530 | cut -c1-19)] [rank0]: RuntimeError: CUDA error: unspecified launch failure" >8.out
printf '%s\n' "$heading" "8|8|FAILED|$((start + 3700))|$((start + 4600))|n[1-2]|$PWD/8.out|" >table
keep xid env PATH="$PWD/bin" TZ=UTC "$R" why --json --job 8 --settings settings
keep nvlink "$R" doctor --json --since "$(at 3700)" --until "$(at 4200)" --settings settings
printf '%s\n' "$heading" "1|1|FAILED|$start|$((start + 1))|other[1-200]|none|" >table
for job in 2 3 4 5 6; do
  echo "[$(at $((6300 + job * 150)) | cut -c1-19)] n1:7:7 [0] NCCL WARN NET/IB : Got completion from peer n2<4711> with status=12 opcode=0 len=0 vendor err 129 (Recv)" >$job.out
  echo "$job|$job|FAILED|$((start + 5000 + job))|$((start + 6300 + job * 150))|n[1-2]|$PWD/$job.out|" >>table
done
keep common env PATH="$PWD/bin" TZ=UTC "$R" why --jobs 3h --until "$(at 7200)" --settings settings
keep doctor "$R" doctor --json "${span[@]}" --settings settings
keep history "$R" history "${span[@]}" --settings settings
keep report "$R" report -o report.html "${span[@]}" --settings settings
keep capture "$R" capture --prometheus "$url" "${span[@]}" --settings settings -o saved/
keep replay "$R" doctor --json --from saved --since "$(at 0)"
keep odd-names "$R" doctor --json "${span[@]}" --settings settings --hosts 'n1,n9,x"}.*'
cat settings - >extended <<'CONFIG'
netdevs = { mlx5_0 = "ens1" }
host_series.site_symbol_errors = "{hca}/ports/1/counters/symbol_error"
CONFIG
keep added "$R" doctor --json "${span[@]}" --settings extended --hosts n3
keep too-old "$R" doctor --prometheus "$url" --since 1h --until 2020-01-01 --settings settings
keep wrong-password env RDMASCOPE_PROMETHEUS_PASSWORD=other "$R" history "${span[@]}" --settings settings
for key in ca_file cert_file; do
  grep -v $key settings >lacking
  keep "without-$key" "$R" history "${span[@]}" --settings lacking
done
zcat saved/* >unpacked
