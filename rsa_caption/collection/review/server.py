"""The web server. It answers only its own page, on this machine, at an address with a token."""

import logging
import secrets
import socket
import threading

from flask import Blueprint, Flask, Response, abort, request
from flask.typing import ResponseReturnValue
from pydantic import BaseModel, Field, ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.serving import make_server

from rsa_caption.collection.output import Output
from rsa_caption.collection.page import render
from rsa_caption.collection.page.pictures import as_webp
from rsa_caption.collection.review.desk import ChangedElsewhereError, Correction, Desk
from rsa_caption.errors import InputError

LOOPBACK = "127.0.0.1"
SIDES = {"small": 128, "medium": 900, "large": 2_400, "full": 8_000}  # pixels
QUALITY = 85
MAX_REQUEST = 50_000_000  # bytes, since find and replace sends every text that it changes
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # the page holds the rest of its policy
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Corrections(BaseModel):
    """What the page sends to save. They are `unread` if find and replace made them."""

    corrections: list[Correction] = Field(min_length=1)
    unread: bool = False


class Undo(BaseModel):
    """What the page sends to take a save back."""

    change: int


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

    @app.errorhandler(ValidationError)
    def malformed(error: ValidationError) -> ResponseReturnValue:
        return {"error": error.errors()[0]["msg"]}, 400

    @app.errorhandler(ChangedElsewhereError)
    def changed_elsewhere(error: ChangedElsewhereError) -> ResponseReturnValue:
        return {"error": str(error), "item": error.item}, 409

    @app.errorhandler(InputError)
    @app.errorhandler(OSError)
    def failed(error: Exception) -> ResponseReturnValue:
        return {"error": str(error)}, 409

    return app


def _routes(desk: Desk) -> Blueprint:
    routes = Blueprint("review", __name__)
    html = render(desk.name, desk.settings)

    @routes.get("/")
    def page() -> ResponseReturnValue:
        return html

    @routes.get("/items")
    def items() -> ResponseReturnValue:
        return desk.items(request.args.get("since", type=int))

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
        sent = Corrections.model_validate(request.get_json())
        return desk.correct(sent.corrections, sent.unread)

    @routes.post("/undo")
    def undo() -> ResponseReturnValue:
        return desk.undo(Undo.model_validate(request.get_json()).change)

    return routes


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise InputError(f"cannot use port {port}: {error.strerror}") from None
