"""`rsa-caption review`."""

import logging
import sys
import threading
import webbrowser
from typing import Annotated

from typer import Option

from rsa_caption.cli.common import EarlierOutput
from rsa_caption.errors import check_range
from rsa_caption.io.outputs import show

# In seconds. It is short, so that a save need not wait for the thread that writes the file.
SWITCH_INTERVAL = 0.0002

log = logging.getLogger(__name__)


def review(
    output: EarlierOutput,
    port: Annotated[
        int, Option(help="The page's port. [default: any free one]", show_default=False)
    ] = 0,
    browser: Annotated[bool, Option(help="Open the page in your browser.")] = True,
) -> None:
    """Approve and correct captions in a browser.

    Examples:
        rsa-caption review alt.csv
        rsa-caption review alt.csv --port 8765 --no-browser

    Each change is saved at once. Only this machine can open the page.
    """
    check_range("--port", port, 0, 65_535, whole=True)

    from rsa_caption.collection.output import Output
    from rsa_caption.collection.review.server import ReviewServer

    with Output.for_reading(output) as opened:
        server = ReviewServer(opened, port)
        show(server.address)
        log.info("Open this address in a browser. Changes are saved to %s. Ctrl-C stops.", output)
        if browser and sys.stdout.isatty():
            # Opening may wait for the browser, which waits for the server.
            threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
        sys.setswitchinterval(SWITCH_INTERVAL)
        server.serve()
