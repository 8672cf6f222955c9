"""All that a program talks to, on one loopback port: the model, the tools' ledger and the OTLP receiver."""

import gzip
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Server(ThreadingHTTPServer):
    def __init__(self, provider):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.provider = provider
        self.exports = []
        self.refused_hosts = []


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        path, body = self.path.partition("?")[0], self.read_body()
        if path == "/v1/traces":
            content_type = self.headers["Content-Type"]
            is_gzipped = self.headers["Content-Encoding"] == "gzip"
            self.server.exports.append((content_type, gzip.decompress(body) if is_gzipped else body))
            self.reply(content_type, "{}" if "json" in content_type else "")
        elif path == "/ledger":
            self.server.provider.note_tool(json.loads(body))
            self.reply("application/json", "{}")
        else:
            self.reply(*self.server.provider.answer(path, json.loads(body)))

    def do_CONNECT(self):
        """This is the programs' proxy too, so that a package that calls home is stopped and noticed."""
        self.server.refused_hosts.append(self.path)
        self.send_error(403)

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"]))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()
        return body

    def reply(self, content_type, text):
        body = text.encode()
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
