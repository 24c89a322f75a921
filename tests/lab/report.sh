# shellcheck shell=bash
# Opens a report in Chromium, searches it, and keeps the page as it then stands.
echo '0xa088c20300171000 "<img src=x onerror=alert(1)>"' >names
"$R" report demo --node-name-map names -o report.html
echo '<script>search.value = "SPINE1"; search.dispatchEvent(new Event("input"))</script>' >>report.html
flags=(--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync)
[ "$(id -u)" != 0 ] || flags+=(--no-sandbox)
keep page chromium "${flags[@]}" --user-data-dir="$OUT/profile" --dump-dom report.html
