# shellcheck shell=bash
# The tests start their own servers from these programs.
debian mariadb-server pgbouncer postgresql
conda mysql mysql-server=8.4 mysql-client=8.4
export HEIMDALL_TEST_MYSQLD=$CACHE/conda/mysql/bin/mysqld
