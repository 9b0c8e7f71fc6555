"""Stands before PostgreSQL and has DWS's ways: dws_double.py UPSTREAM_PORT LOGIN [CERT_DIR]

LOGIN is `sha256`, `md5-of-sha256`, `early` (protocol 3.0 alone) or `sm3`. Every account's password is testpw.
The logins follow openGauss's auth.cpp and crypt.cpp, and the rest follows Huawei's SQL reference.
It prints its own port, and ends with its standard input.
"""

import base64
import contextlib
import hashlib
import hmac
import io
import os
import re
import socket
import socketserver
import ssl
import struct
import sys
import threading

UPSTREAM, LOGIN, CERTIFICATES = int(sys.argv[1]), sys.argv[2], sys.argv[3:]
PASSWORD = b"testpw"
TLS_REQUEST, CANCEL_REQUEST = 80877103, 80877102


def message(kind: bytes, body: bytes) -> bytes:
    return kind + struct.pack("!I", len(body) + 4) + body


def mac(key: bytes, text: bytes) -> bytes:
    return hmac.digest(key, text, "sha256")


def xor(one: bytes, other: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(one, other, strict=True))


class Peer:
    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connection = connection
        self.input: io.BufferedReader = connection.makefile("rb")

    def body(self) -> bytes:
        (length,) = struct.unpack("!I", self.input.read(4))
        return self.input.read(length - 4)

    def receive(self) -> tuple[bytes, bytes]:
        return self.input.read(1), self.body()

    def send(self, kind: bytes, body: bytes) -> None:
        self.connection.sendall(message(kind, body))

    def refuse(self, code: str, text: str) -> None:
        self.send(b"E", f"SFATAL\0C{code}\0M{text}\0\0".encode())


def knows_password(client: Peer, minor: int) -> bool:
    iterations = 10000 if LOGIN == "sha256" else 2048
    salt, token = os.urandom(32), os.urandom(4)
    key = hashlib.pbkdf2_hmac("sha1", PASSWORD, salt, iterations, 32)
    server_key, stored_key = mac(key, b"Sever Key"), hashlib.sha256(mac(key, b"Client Key")).digest()
    if LOGIN == "md5-of-sha256":
        client.send(b"R", struct.pack("!I", 11) + salt.hex().encode() + token)
        digest = hashlib.md5((salt + server_key + stored_key).hex().encode() + token).hexdigest()
        return client.receive()[1] == f"md5{digest}\0".encode()
    ending = mac(server_key, token).hex().encode() if minor < 50 else struct.pack("!I", iterations)
    methods = (13, 3) if LOGIN == "sm3" else (10, 2)
    client.send(b"R", struct.pack("!II", *methods) + (salt + token).hex().encode() + ending)
    proof = bytes.fromhex(client.receive()[1][:-1].decode())
    return hashlib.sha256(xor(mac(stored_key, token), proof)).digest() == stored_key


def log_in(server: Peer, parameters: bytes) -> None:
    """By SCRAM. The message that accepts the login is left for the client."""
    server.send(b"", struct.pack("!I", 3 << 16) + parameters)
    server.receive()
    first = b"n=,r=" + os.urandom(9).hex().encode()
    server.send(b"p", b"SCRAM-SHA-256\0" + struct.pack("!I", len(first) + 3) + b"n,," + first)
    challenge = server.receive()[1][4:]
    nonce, salt, iterations = (part[2:] for part in challenge.split(b","))
    key = mac(hashlib.pbkdf2_hmac("sha256", PASSWORD, base64.b64decode(salt), int(iterations)), b"Client Key")
    last = b"c=biws,r=" + nonce
    signature = mac(hashlib.sha256(key).digest(), b",".join([first, challenge, last]))
    server.send(b"p", last + b",p=" + base64.b64encode(xor(key, signature)))
    server.receive()


def failing(text: str) -> str:
    return f"DO $$ BEGIN RAISE feature_not_supported USING MESSAGE = '{text}'; END $$"


def translate(sql: str) -> str:
    """The database must have a table pgxc_class, in which this keeps the distribution of each table."""
    # Of PostgreSQL's settings, this one too is for administrators alone.
    sql = sql.replace("lockwait_timeout", "deadlock_timeout")
    if re.search(r'ANALYZE "[^"]*"\."', sql):
        return failing("ANALYZE cannot run inside a transaction block")
    # It has no such setting, and tells of a policy in the plan.
    sql = re.sub(r"\brow_security\b", "enable_tidscan", sql)
    if sql.startswith("EXPLAIN"):
        notice = "Notice: This query is influenced by row level security feature"
        return f"SELECT '{notice}' FROM pg_class WHERE relrowsecurity AND row_security_active(oid)"
    if "pg_roles" in sql:
        return failing("permission denied for relation pg_roles")
    if sql.startswith("CREATE TABLE"):
        sql = re.sub(r'" date\b', '" timestamp(0)', sql)
    if spread := re.fullmatch(r"(?s)(CREATE TABLE (\S+) .*) DISTRIBUTE BY HASH \((.*)\)", sql):
        create, table, columns = spread.groups()
        numbers = "string_agg(attnum::text, ' ')::int2vector"
        chosen = f"attrelid = '{table}'::regclass AND position('\"' || attname || '\"' IN '{columns}') > 0"
        return f"{create}; INSERT INTO pgxc_class SELECT attrelid, 'H', {numbers} FROM pg_attribute WHERE {chosen} GROUP BY 1"
    if update := re.match(r"UPDATE (\S+) AS t SET (.*?) FROM ", sql):
        table, columns = update[1], ", ".join(re.findall(r'("\w+") = ', update[2]))
        names_one = (
            f"EXISTS (SELECT FROM pgxc_class, pg_attribute WHERE pcrelid = '{table}'::regclass AND attrelid = pcrelid "
            f"AND attnum = ANY (pcattnum) AND position('\"' || attname || '\"' IN '{columns}') > 0)"
        )
        refusal = "RAISE feature_not_supported USING MESSAGE = 'Distributed key column cannot be updated'"
        return f"DO $$ BEGIN IF {names_one} THEN {refusal}; END IF; END $$; {sql}"
    return sql


class Session(socketserver.BaseRequestHandler):
    copy_has_failed = False

    def handle(self) -> None:
        with (
            contextlib.suppress(OSError, struct.error),
            socket.create_connection(("127.0.0.1", UPSTREAM)) as upstream,
        ):
            client, server = Peer(self.request), Peer(upstream)
            start = client.body()
            if struct.unpack("!I", start[:4]) == (TLS_REQUEST,):
                client = self.negotiate(client)
                start = client.body()
            (version,) = struct.unpack("!I", start[:4])
            if version == CANCEL_REQUEST:
                server.send(b"", start)
            elif LOGIN == "early" and version != 3 << 16:
                client.refuse("0A000", "unsupported frontend protocol")
            elif not knows_password(client, version & 0xFFFF):
                client.refuse("28P01", "Invalid username/password,login denied.")
            else:
                log_in(server, start[4:])
                threading.Thread(target=self.pass_replies, args=(server, client), daemon=True).start()
                try:
                    self.pass_requests(client, server)
                finally:
                    upstream.shutdown(socket.SHUT_RDWR)

    def negotiate(self, client: Peer) -> Peer:
        self.request.sendall(b"S" if CERTIFICATES else b"N")
        if not CERTIFICATES:
            return client
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(f"{CERTIFICATES[0]}/server.pem", f"{CERTIFICATES[0]}/server.key")
        return Peer(context.wrap_socket(self.request, server_side=True))

    def pass_replies(self, server: Peer, client: Peer) -> None:
        with contextlib.suppress(OSError, struct.error):
            while True:
                kind, body = server.receive()
                self.copy_has_failed |= kind == b"E" and b"\0WCOPY " in body
                client.send(kind, body)

    def pass_requests(self, client: Peer, server: Peer) -> None:
        while True:
            kind, body = client.receive()
            if kind == b"Q":
                sql = translate(body[:-1].decode())
                # An error of COPY has taken the whole transaction, with its savepoints.
                if self.copy_has_failed and sql.startswith("ROLLBACK TO"):
                    sql = f"ROLLBACK; BEGIN; {sql}"
                self.copy_has_failed = False
                body = sql.encode() + b"\0"
            server.send(kind, body)


class Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True


listener = Listener(("127.0.0.1", 0), Session)
threading.Thread(target=listener.serve_forever, daemon=True).start()
print(listener.server_address[1], flush=True)
sys.stdin.read()
