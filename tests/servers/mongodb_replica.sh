# shellcheck shell=bash
# A MongoDB replica set of one member, with no login. DIR/python has pymongo.

install_server() {
  need_conda mongodb mongodb
  need_pip pymongo pymongo
}

run_server() {
  local directory=$1 port=$2
  printf '#!/bin/sh\nexec "%s" "$@"\n' "$TOOLS/pymongo/bin/python" | write_script "$directory/python"
  mkdir -p "$directory/data"
  exec "$TOOLS/mongodb/bin/mongod" --dbpath "$directory/data" --bind_ip 127.0.0.1 --port "$port" --nounixsocket \
    --quiet --replSet cdm --oplogSize 200 --wiredTigerCacheSizeGB 0.5 \
    --setParameter diagnosticDataCollectionEnabled=false --setParameter transactionLifetimeLimitSeconds=3600
}

server_ready() {
  port_is_open "$2" && "$1/python" - "$2" <<'END'
import sys, pymongo
port = int(sys.argv[1])
admin = pymongo.MongoClient("127.0.0.1", port, directConnection=True).admin
if "setName" not in admin.command("hello"):
    admin.command("replSetInitiate", {"_id": "cdm", "members": [{"_id": 0, "host": f"127.0.0.1:{port}"}]})
sys.exit(not admin.command("hello")["isWritablePrimary"])
END
}
