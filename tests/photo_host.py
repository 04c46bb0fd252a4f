"""A shop's web server on loopback. It has a drawing at /COLOUR-SHAPE.png, and some bad answers."""

import io
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.toys import drawing


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.requests.append((self.path, dict(self.headers)))
        path, _, query = self.path.partition("?")
        name = path.rpartition("/")[2]
        with suppress(OSError):  # the client has given up
            if name.endswith(".png"):
                picture = io.BytesIO()
                drawing(*name.removesuffix(".png").split("-")).save(picture, "PNG")
                self._answer(200, picture.getvalue())
            elif name in ("moved", "loop"):
                self._answer(302, b"", {"Location": query or self.path, "Set-Cookie": "a=b"})
            elif name == "page":
                self._answer(200, b"<html>Please log in</html>", {"Content-Type": "image/png"})
            elif name == "slow":
                self._without_end(b"X-Header: ", b"x", pause=0.02)
            elif name == "endless":
                self._without_end(b"\r\n", bytes(2**16), pause=0)
            elif name == "huge":
                self._without_end(b"Content-Length: 99999999999\r\n\r\n", b"x", pause=0.02)
            else:
                self._answer(404, b"")

    def _answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _without_end(self, start, piece, pause):
        self.close_connection = True
        self.wfile.write(b"HTTP/1.1 200 OK\r\n" + start)
        while not self.server.stopped.wait(pause):
            self.wfile.write(piece)

    def log_message(self, *_):
        pass


@contextmanager
def photo_host():
    """The server has its `address`, and the path and headers of its `requests`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.address = f"http://127.0.0.1:{server.server_port}"
        server.requests = []
        server.stopped = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.stopped.set()
            server.shutdown()
