# shellcheck shell=bash
# A double of HBase's Thrift 1 gateway, built on the IDL that happybase ships: buffered and binary on
# PORT, framed and compact on PORT+1. Every namespace exists, and one named denied* refuses claims in
# its own cdm_claims. DIR/python has happybase.

install_server() {
  need_pip happybase happybase setuptools
}

run_server() {
  printf '#!/bin/sh\nexec "%s" "$@"\n' "$TOOLS/happybase/bin/python" | write_script "$1/python"
  exec "$1/python" -B "$HERE/hbase_double" "$1" "$2"
}

server_ready() {
  port_is_open "$2" && port_is_open $(($2 + 1))
}
