"""ClickHouse's HTTP interface in front of an engine from chDB's Python package, for releases that cannot listen.

Usage: engine-server.py PORT, with the package's folder as PYTHONPATH. It serves until stdin closes. Every login has all rights.
"""

import os
import re
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import _chdb as chdb

CONNECTION = "data"
NOT_SETTINGS = {"query", "query_id", "database", "default_format", "wait_end_of_query"}


def literal(text):
    return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"


def execute(options, sql):
    # A connection is a session, so one request's settings reach no other.
    with closing(chdb.connect(CONNECTION)) as session:
        session.query(f"USE {options.get('database', 'default')}")
        for name, value in options.items():
            if name not in NOT_SETTINGS and not name.startswith("param_"):
                session.query(f"SET {name} = {literal(value)}")
        parameters = {name[6:]: value for name, value in options.items() if name.startswith("param_")}
        return session.query(sql, options.get("default_format", "TabSeparated"), params=parameters).bytes()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def body(self):
        if "content-length" in self.headers:
            return self.rfile.read(int(self.headers["content-length"]))
        chunks = []
        while not chunks or chunks[-1]:
            chunks.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(chunks)

    def answer(self, status, data):
        self.send_response(status)
        self.send_header("content-length", len(data))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        self.answer(200, b"Ok.\n")

    def do_POST(self):
        options = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        sql = f"{options.get('query', '')}\n{self.body().decode()}"
        try:
            result = execute(options, sql)
        except RuntimeError as error:
            return self.answer(500, str(error).encode())
        self.answer(200, result)

    def log_message(self, *_):
        pass


# The engine stops when its last connection closes.
keep_alive = chdb.connect(CONNECTION)
ThreadingHTTPServer.request_queue_size = 128
server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
sys.stdin.read()
os._exit(0)
