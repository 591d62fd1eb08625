# shellcheck shell=bash
# The database servers. The tests start their own from these programs, on loopback in scratch folders.

# Debian would start each as a service of the machine, unless a policy says no.
without_services() {
  local policy=/usr/sbin/policy-rc.d status=0
  [ ! -e "$policy" ] || { "$@"; return; }
  printf '#!/bin/sh\nexit 101\n' >"$policy"
  chmod +x "$policy"
  "$@" || status=$?
  rm "$policy"
  return "$status"
}

without_services debian postgresql mariadb-server-core mariadb-client-core pgbouncer
conda mysql mysql-server=8.4
export HEIMDALL_TEST_MYSQLD=$CACHE/conda/mysql/bin/mysqld
conda postgres postgresql=18
