# shellcheck shell=bash
# One fabric with errors on a path, as a sweep sees it and as each standard tool writes it.

console 'PerformanceSet "leaf0-0"[3] PortCounters.SymbolErrorCounter=7700' \
  'PerformanceSet "n1-0-1"[1] PortCounters.LinkDownedCounter=3'
rerouted 'Unlink "leaf2-1"[4]'
sim ibnetdiscover >ibnetdiscover.txt
sim iblinkinfo >iblinkinfo.txt
sim iblinkinfo -l >iblinkinfo-l.txt
sim ibqueryerrors >ibqueryerrors.txt
sim ibqueryerrors -r >ibqueryerrors-r.txt
sim dump_fts >dump_fts.txt
for lid in $(sim ibswitches | sed 's/.* lid \([0-9]*\) .*/\1/'); do sim ibroute "$lid"; done >ibroute.txt
mkdir opensm && cp "${FABRIC_LOG%/*}"/opensm{-subnet.lst,.fdbs,-lfts.dump} opensm/ && cp opensm/* .
gzip -k opensm-subnet.lst

# ask NAME SOURCE...: the same questions of one source.
ask() {
  local name=$1 pair
  keep "$name-links" sim "$R" fabric links --json "${@:2}"
  keep "$name-errors" sim "$R" fabric errors --json "${@:2}"
  keep "$name-check" sim "$R" fabric check --json "${@:2}"
  for pair in 'n0-0-1 n2-1-2' 'n1-0-1 n3-1-1' 'n2-0-1 n2-1-1'; do
    # shellcheck disable=SC2086
    sim "$R" fabric trace $pair --json "${@:2}"
  done >"$name-traces"
}

ask live
ask topology --from ibnetdiscover.txt --from ibqueryerrors.txt --from dump_fts.txt
ask blocks --from iblinkinfo.txt --from ibqueryerrors-r.txt --from ibroute.txt
ask lines --from ibqueryerrors.txt --from opensm-lfts.dump --from iblinkinfo-l.txt
ask list --from opensm-subnet.lst.gz --from ibqueryerrors.txt --from opensm.fdbs
ask folder --from opensm --from ibqueryerrors.txt

keep plan sim "$R" fabric links --format csv
keep planned sim "$R" fabric check --json --plan plan.out
keep replanned sim "$R" fabric check --json --plan net
