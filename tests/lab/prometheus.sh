# shellcheck shell=bash
# Runs beside the simulated fabric. A real Prometheus scrapes the fabric exporter, and one that replays the demo.
# A program that ends after the simulator would wait for it for ever.
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
address() { eventually grep -q serving "$1" && sed -n 's|.*serving http.*//\(.*\)/metrics|\1|p' "$1"; }
sim "$R" serve --listen 127.0.0.1:0 --fabric --sweep-interval 500ms 2>fabric.log &
exporter=$!
"$R" serve --listen 127.0.0.1:0 --from demo 2>demo.log &
fabric=$(address fabric.log) demo=$(address demo.log)
# The shipped configuration, with the lab's addresses and pace.
cp "$LAB/../../deploy/prometheus/alerts.yml" .
echo 'global: { scrape_interval: 500ms, evaluation_interval: 500ms }' >prometheus.yml
sed "s/\"gpu001.*\"/\"$demo\"/; s/admin1:9684/$fabric/; s/30s/500ms/" "$LAB/../../deploy/prometheus/prometheus.yml" >>prometheus.yml
server=127.0.0.1:$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
prometheus --config.file prometheus.yml --storage.tsdb.path data --web.listen-address "$server" 2>prometheus.log &
has() { curl -sS "http://$server/api/v1/query" --data-urlencode "query=$1" | jq '.data.result | length > 0' | grep -q true; }

keep healthy eventually has "count_over_time(rdmascope_verdict{instance='$fabric'}[1m]) > 4 and rdmascope_verdict == 0"
keep both eventually has "count(up == 1) == 2"
keep false-alarm has "ALERTS{instance='$fabric',alertname='RdmaCritical'}"
console 'PerformanceSet "leaf0-0"[3] PortCounters.SymbolErrorCounter=7700'
keep alert eventually has "ALERTS{instance='$fabric',alertname='RdmaCritical',rule='link-errors',alertstate='firing'}"
keep recorded "$R" doctor --json --prometheus "$server" --since 1m
keep direct "$R" status --json --from demo
keep saved "$R" capture --prometheus "$server" --since 1s -o saved/
keep recorded-status "$R" status --json --from saved
curl -sS "http://$server/api/v1/alerts" |
  jq "[.data.alerts[] | select(.labels.instance == \"$fabric\" and .state == \"firing\")]" >alerts.json
curl -sS "http://$fabric/findings" >findings.json
jq -r '.panels[].targets[].expr' "$LAB/../../deploy/grafana/dashboard.json" | sed 's/[$]__rate_interval/1m/g; s/[$]instance/.*/g' >queries
while read -r query; do has "$query" >/dev/null || echo "$query"; done <queries >empty-queries
for target in "$fabric" "$demo"; do curl -sS --compressed "http://$target/metrics" | promtool check metrics || echo failed; done >lint 2>&1
keep unit-tests promtool test rules "$LAB/../../deploy/prometheus/alerts.test.yml"

pkill -KILL -f "^opensm" -P $PPID
keep no-manager eventually has "rdmascope_fabric_port_xmit_data_bytes_total and on (instance) rdmascope_source_age_seconds < 2"
kill $exporter
keep shutdown wait $exporter

openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=lab -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout key -out cert 2>/dev/null
"$R" serve --listen 127.0.0.1:0 --from demo --tls-cert cert --tls-key key --tls-client-ca cert 2>tls.log &
secure=https://$(address tls.log)/metrics
keep with-certificate curl -fsS --cacert cert --cert cert --key key "$secure"
keep without-certificate curl -fsS --cacert cert "$secure"
