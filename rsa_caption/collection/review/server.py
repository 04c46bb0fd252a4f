"""The web server. It answers only its own page, on this machine, at an address with a token."""

import logging
import secrets
import socket
import threading
from typing import Literal

from flask import Blueprint, Flask, Response, abort, request
from flask.typing import ResponseReturnValue
from pydantic import BaseModel, Field, ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.serving import make_server

from rsa_caption.collection.output import Output
from rsa_caption.collection.page.pictures import as_webp
from rsa_caption.collection.page.template import render
from rsa_caption.collection.review.desk import ChangedElsewhereError, Desk
from rsa_caption.collection.review.listing import Query
from rsa_caption.errors import InputError

LOOPBACK = "127.0.0.1"
SIDES = {"small": 128, "medium": 900, "large": 2_400}  # pixels
QUALITY = 85
MAX_CAPTION = 10_000  # characters
MAX_REQUEST = 1_000_000  # bytes
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # the page holds the rest of its policy
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Correction(BaseModel):
    """What the page sends. `seen` is the caption that it showed."""

    id: str
    seen: str
    caption: str = Field(max_length=MAX_CAPTION)
    status: Literal["machine", "approved", "edited", "rejected"]


class ReviewServer:
    """Listens from when it is made. Port 0 is any free one.

    Attributes:
        address: Of the page.
    """

    def __init__(self, output: Output, port: int = 0) -> None:
        desk = Desk(output)
        token = secrets.token_urlsafe(24)
        with _listening(port) as listener:  # Werkzeug would end the process if the port is taken
            port = listener.getsockname()[1]
            app = create_app(desk, token, port)
            self._server = make_server(LOOPBACK, port, app, threaded=True, fd=listener.fileno())
        logging.getLogger("werkzeug").setLevel(logging.ERROR)  # it logs each address, token and all
        self._desk = desk
        self.address = f"http://{LOOPBACK}:{port}/{token}/"

    def serve(self) -> None:
        """Serve until Ctrl-C or `stop`, and then write the last corrections to the file."""
        stopped = threading.Event()
        writer = threading.Thread(target=self._desk.keep_file_current, args=[stopped])
        writer.start()
        try:
            self._server.serve_forever(poll_interval=0.1)
        finally:
            stopped.set()
            writer.join()

    def stop(self) -> None:
        """From another thread."""
        self._server.shutdown()


def create_app(desk: Desk, token: str, port: int) -> Flask:
    """The routes, behind their guard."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST
    app.register_blueprint(_routes(desk), url_prefix=f"/{token}")
    hosts = {f"{LOOPBACK}:{port}", f"localhost:{port}"}

    @app.before_request
    def refuse_strangers() -> None:
        # A site can point a name of its own at this machine. The browser then sends that name.
        host = request.headers.get("Host")
        if host not in hosts:
            abort(403, "This server answers only at the address that rsa-caption review printed.")
        if request.origin not in (None, f"http://{host}"):
            abort(403, "This server answers only its own page.")
        given = request.path.split("/")[1]
        if not secrets.compare_digest(given.encode(), token.encode()):
            abort(403, "Open the whole address that rsa-caption review printed, with its token.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> ResponseReturnValue:
        return {"error": error.description}, error.code or 500

    @app.errorhandler(InputError)
    @app.errorhandler(OSError)
    def failed(error: Exception) -> ResponseReturnValue:
        return {"error": str(error)}, 409

    return app


def _routes(desk: Desk) -> Blueprint:
    routes = Blueprint("review", __name__)
    html = render(desk.settings)

    @routes.get("/")
    def page() -> ResponseReturnValue:
        return html

    @routes.get("/items")
    def items() -> ResponseReturnValue:
        query = Query(
            show=request.args.get("show", "all"),
            find=request.args.get("find", ""),
            page=request.args.get("page", 0, type=int),
            at=request.args.get("at", ""),
        )
        return desk.page(query)

    @routes.get("/pictures/<size>/<int:number>")
    def picture(size: str, number: int) -> ResponseReturnValue:
        # It is drawn anew, so a file that an output names but that is no picture never gets out.
        if size not in SIDES or number >= len(desk.pictures.paths):
            abort(404)
        try:
            content = as_webp(desk.pictures.paths[number], SIDES[size], QUALITY)
        except InputError:
            abort(404)
        return Response(content, mimetype="image/webp")

    @routes.post("/corrections")
    def correct() -> ResponseReturnValue:
        try:
            sent = Correction.model_validate(request.get_json())
        except ValidationError as error:
            abort(400, error.errors()[0]["msg"])
        try:
            return desk.correct(sent.id, sent.seen, sent.caption, sent.status)
        except ChangedElsewhereError as error:
            return {"error": str(error), "item": error.item}, 409

    return routes


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise InputError(f"cannot use port {port}: {error.strerror}") from None
