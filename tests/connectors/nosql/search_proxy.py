"""Stands before OpenSearch and misbehaves on request: search_proxy.py UPSTREAM_PORT QUIRK [CERT_DIR]

It prints its own port, logs each request to the file `requests`, and ends with its standard input.
"""

import base64
import http.client
import http.server
import json
import ssl
import sys
import threading

UPSTREAM, QUIRK = int(sys.argv[1]), sys.argv[2]
struck = False
# What each product's source answers to a profiled search under document-level security.
PROFILE_REFUSALS = {
    "elasticsearch-dls": (400, "A search request cannot be profiled if document level security is enabled"),
    "opensearch-dls": (500, "Profiling is not supported when DLS is activated"),
}


def forward(method, path, body):
    connection = http.client.HTTPConnection("127.0.0.1", UPSTREAM)
    connection.request(method, path, body, {"content-type": "application/json"})
    response = connection.getresponse()
    return response.status, response.read()


def busy_for_second_item(path, body):
    lines = body.splitlines(keepends=True)
    reply = json.loads(forward("POST", path, b"".join(lines[:2] + lines[4:]))[1])
    reply["items"].insert(1, {"create": {"status": 429, "error": {"type": "rejected_execution_exception"}}})
    return 200, json.dumps(reply).encode()


def version_6(method, path, body):
    if path == "/":
        return 200, b'{"version":{"number":"6.8.23"}}'
    if method == "PUT":
        body = json.dumps({"mappings": json.loads(body)["mappings"]["item"]})
    elif ("_bulk" in path or "_search?" in path) and "/item/_" not in path:
        return 400, b'{"error":"type is missing"}'
    elif b"putAll(params)" in body:
        # The parameters hold the script's own context, and so the document itself.
        refusal = {"status": 400, "error": {"type": "illegal_argument_exception"}}
        return 200, json.dumps({"items": [{"update": refusal}]}).encode()
    status, reply = forward(method, path.replace("/item/_", "/_"), body)
    if method == "GET" and status == 200:
        reply = json.dumps(
            {name: {"mappings": {"item": index["mappings"]}} for name, index in json.loads(reply).items()}
        ).encode()
    return status, reply


def version_9_2(method, path, body):
    """The field `vector` stands for a dense vector, which a search leaves out unless it is asked for."""
    if path == "/":
        return 200, b'{"version":{"number":"9.2.0"}}'
    if "_search?" in path:
        search = json.loads(body)
        if search.pop("_source", {}).get("exclude_vectors", True):
            search["_source"] = {"excludes": ["vector"]}
        body = json.dumps(search)
    return forward(method, path, body)


class Proxy(http.server.BaseHTTPRequestHandler):
    def answer(self, body):
        global struck
        if (
            QUIRK == "secure"
            and self.headers["authorization"] != "Basic " + base64.b64encode(b"admin:testpw").decode()
        ):
            return 401, b"Unauthorized"
        if QUIRK == "version-6":
            return version_6(self.command, self.path, body)
        if QUIRK == "version-9.2":
            return version_9_2(self.command, self.path, body)
        if QUIRK == "no-monitor" and self.path == "/":
            return 403, b'{"error":{"type":"security_exception"}}'
        if QUIRK in PROFILE_REFUSALS and b'"profile":true' in body:
            status, reason = PROFILE_REFUSALS[QUIRK]
            return status, json.dumps({"error": {"type": "security_exception", "reason": reason}}).encode()
        if QUIRK == "privileges" and self.path == "/_security/user/_privileges":
            with open("privileges.json", "rb") as privileges:
                return 200, privileges.read()
        if QUIRK == "opensearch-fls" and self.path == "/_plugins/_security/authinfo":
            return 200, b'{"user_name":"etl"}'
        if QUIRK in ("opensearch-fls", "owner-fls") and self.command == "GET" and "/_" not in self.path:
            status, reply = forward("GET", self.path, body)
            return status, reply.replace(b',"ssn":{"type":"long"}', b"")
        if QUIRK in ("api-key", "owner-fls") and self.path == "/_security/_authenticate":
            return 200, b'{"api_key":{"id":"k1"}}'
        if QUIRK == "api-key" and self.path == "/_security/api_key?id=k1":
            with open("privileges.json") as role:
                return 200, json.dumps({"api_keys": [{"role_descriptors": {"r": json.load(role)}}]}).encode()
        if QUIRK == "failure-store" and "_bulk" in self.path:
            used = {"failure_store": "used"} if "failure_store" in self.path else {}
            return 200, json.dumps({"items": [{"create": {"status": 201, **used}}]}).encode()
        is_first_bulk = "_bulk" in self.path and not struck
        struck = struck or is_first_bulk
        if QUIRK == "busy" and is_first_bulk:
            return busy_for_second_item(self.path, body)
        if QUIRK == "small" and "_bulk" in self.path and len(body) > 300:
            return 413, b""
        status, reply = forward(self.command, self.path, body)
        if QUIRK == "lost-reply" and is_first_bulk:
            return None
        if QUIRK == "failed-shard":
            reply = reply.replace(b'"skipped":0,"failed":0', b'"skipped":0,"failed":1')
        if QUIRK == "timed-out":
            reply = reply.replace(b'"timed_out":false', b'"timed_out":true')
        return status, reply

    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        with open("requests", "a") as log:
            print(self.command, self.path, len(body.splitlines()), file=log)
        if answer := self.answer(body):
            self.send_response_only(answer[0])
            self.send_header("content-length", len(answer[1]))
            self.end_headers()
            self.wfile.write(answer[1])

    do_GET = do_PUT = do_POST = do_DELETE = handle_any


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
if QUIRK == "secure":
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{sys.argv[3]}/server.pem", f"{sys.argv[3]}/server.key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
