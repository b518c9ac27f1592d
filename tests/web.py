"""An https server on loopback, which a project trusts."""

import contextlib
import http.server
import ssl
import threading

import trustme

CONTENT = b"weights" * 1000


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers.get("authorization")))
        behaviour = self.server.script.pop(0) if self.server.script else 200
        content = self.server.files.get(self.path, CONTENT)
        self.send_response(behaviour if isinstance(behaviour, int) else 200)
        self.send_header("content-length", str(len(content)))
        self.send_header("content-type", "text/html" if behaviour == "page" else "application/octet-stream")
        self.end_headers()
        self.wfile.write(content[:100] if behaviour == "cut" else content)

    def do_HEAD(self):
        self.send_response(200)
        self.send_header("x-repo-commit", self.server.commit)
        self.end_headers()

    def do_POST(self):
        self.server.requests.append((self.path, self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(self.server.script.pop(0) if self.server.script else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(project):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(project.root / "ca.pem")
    project.env |= {"REQUESTS_CA_BUNDLE": str(project.root / "ca.pem"), "no_proxy": "127.0.0.1"}
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.requests, server.script, server.files = [], [], {}
        server.commit = "a" * 40
        server.url = f"https://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
