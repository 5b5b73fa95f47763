"""A web server that stands in for a model's publisher."""

from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, start = self.server, int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.starts.append(start)
        if self.path not in server.files:
            return self.send_error(404)
        body = server.files[self.path]
        resumes = server.resumes and start > 0
        self.send_response(206 if resumes else 200)
        if resumes:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
            body = body[start:]
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: server.hang_up_after])


@contextmanager
def publishing():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.starts, server.resumes, server.hang_up_after = {}, [], True, None
        server.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
