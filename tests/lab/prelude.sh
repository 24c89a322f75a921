# shellcheck shell=bash
# Helpers for the scripts that the lab's tests run.

# keep NAME COMMAND...: saves a command's output and exit code.
keep() {
  local name=$1
  shift
  "$@" >"$OUT/$name.out" 2>"$OUT/$name.err"
  echo $? >"$OUT/$name.code"
}

eventually() {
  for _ in $(seq 150); do
    "$@" >/dev/null 2>&1 && return
    sleep 0.2
  done
  return 1
}

subnet_ups() { grep -c 'SUBNET UP' "${FABRIC_LOG%/*}/opensm.log"; }
more_subnet_ups_than() { [ "$(subnet_ups)" -gt "$1" ]; }

# rerouted LINE...: changes links on ibsim's console, and waits for the new routes.
rerouted() {
  local before
  before=$(subnet_ups)
  console "$@"
  eventually more_subnet_ups_than "$before"
  sleep 1
}
