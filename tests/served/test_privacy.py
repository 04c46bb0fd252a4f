"""What leaves the machine, where it goes, and what is never shown."""

import base64
import io
from pathlib import Path
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms

import rsa_caption
from rsa_caption.speakers.served.endpoint import Endpoint
from tests.served.stand_ins import error

KEY = "sk-Zq7Xw9Kj2Vb5Nm8Lp3Rt6Yh"
PASSWORD = "Hq4/Jz8@Wx1Tc"
TYPED_PASSWORD = "Hq4%2FJz8%40Wx1Tc"


def everything_shown(run):
    files = [path for path in Path().rglob("*") if path.is_file()]
    return run.out + run.err + "".join(path.read_text("latin-1") for path in files)


@pytest.mark.parametrize("is_a_file", [True, False])
def test_a_photo_is_sent_upright_reduced_and_without_metadata(serve, tmp_path, is_a_file):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.Artist] = "PRIVATE"
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    path = tmp_path / "PRIVATE.jpg"
    extras = {"exif": exif, "comment": "PRIVATE", "xmp": b"<PRIVATE/>", "icc_profile": profile}
    Image.new("RGB", (1600, 1200), "red").save(path, **extras)
    server = serve()
    with Image.open(path) as opened:
        rsa_caption.load("big", server=server.url).caption([path if is_a_file else opened])
    (request,) = server.requests
    sent = Image.open(io.BytesIO(request.files[0]))
    assert sent.size == (768, 1024)
    assert [marker for marker, _ in sent.applist] == ["APP0"]  # JFIF's own header
    assert b"PRIVATE" not in request.files[0] + repr(request).encode()


def test_the_environment_sends_nothing_elsewhere_and_adds_nothing(serve, caption, monkeypatch):
    server, other = serve(), serve()
    for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"):
        monkeypatch.setenv(name, other.url.removesuffix("/v1"))
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "PRIVATE")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Mine: PRIVATE\nAuthorization: PRIVATE")
    assert caption(server.url).status == 0
    assert other.requests == []
    assert "PRIVATE" not in repr(server.requests)
    assert "authorization" not in server.requests[0].headers


@pytest.mark.parametrize("status", [301, 307, 308])
def test_a_redirect_is_not_followed(serve, caption, status):
    other = serve()
    server = serve(trouble=lambda request: error(status, Location=f"{other.url}/chat/completions"))
    run = caption(server.url)
    assert (run.status, other.requests) == (2, [])
    assert "redirects" in run.err


@pytest.mark.parametrize("status", [200, 400, 401, 404, 500])
@pytest.mark.parametrize("secret", ["key", "password", "query"])
def test_a_secret_is_sent_and_never_shown_though_the_server_repeats_it(
    serve, caption, monkeypatch, status, secret
):
    def echo(request):
        login = request.headers.get("authorization", "")
        decoded = base64.b64decode(login[6:]).decode() if login.startswith("Basic") else ""
        return f"{login} {decoded} {request.path}"

    def trouble(request):
        fails = status != 200 and request.colours == ("red",)
        return fails and error(status, f"{echo(request)}, that is {echo(request)[:18]}...")

    server = serve(lambda request, number: f"A ball {echo(request)}", trouble)
    url = server.url
    flags = ["--output", "out.jsonl", "--report", "page.html", "--method", "literal"]
    if secret == "key":
        monkeypatch.setenv("MY_KEY", f"{KEY}\n")
        flags += ["--api-key-env", "MY_KEY"]
    elif secret == "password":
        url = url.replace("//", f"//me:{TYPED_PASSWORD}@")
    else:
        url += f"?key={KEY}"
    run = caption(url, *flags)

    login = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
    sent = {"key": f"Bearer {KEY}", "password": f"Basic {login}", "query": f"?key={KEY}"}
    assert sent[secret] in echo(server.requests[0])
    assert run.status == {200: 0, 400: 1, 500: 1}.get(status, 2)
    for each in (KEY, PASSWORD, TYPED_PASSWORD, login):
        assert each[:10] not in everything_shown(run)


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:{port}/v1?Jz8",
        "me:Jz8@127.0.0.1:{port}",
        "ftp://me:Jz8@127.0.0.1:{port}",
        "http://me:Jz8@127.0.0.1:port",
        "http://127.0.0.1:{port}/Jz8@127.0.0.1/v1",
        "http://me:Jz8@[::1",
        "http://me:Jz8@127.0.0.1 :{port}",
        "http://me:Jz8@127.0.0.1:{port}/v\x001",
        "",
    ],
)
def test_a_faulty_url_is_refused_and_not_repeated(serve, caption, url):
    server = serve()
    run = caption(url.format(port=server.url.split(":")[2].removesuffix("/v1")))
    assert (run.status, server.requests) == (2, [])
    assert run.err.startswith("error: server must be a URL")
    assert "Jz8" not in run.err


@pytest.mark.parametrize(
    ("url", "gets_it"),
    [
        ("https://API.openai.com/v1", True),
        ("https://eu.api.openai.com:443", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://notapi.openai.com/v1", False),
        ("https://example.test/api.openai.com", False),
    ],
)
def test_only_openais_own_host_gets_its_key_unasked(monkeypatch, url, gets_it):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert Endpoint(url).authorization == (f"Bearer {KEY}" if gets_it else None)  # no request


def test_a_key_in_place_of_its_variable_is_refused_and_not_repeated(serve, caption):
    run = caption(serve().url, "--api-key-env", KEY)
    assert (run.status, KEY in run.err) == (2, False)


def test_a_key_that_no_header_could_hold_is_refused_and_not_repeated(serve, caption, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\nmore")
    run = caption(serve().url, "--api-key-env", "OPENAI_API_KEY")
    assert (run.status, run.err) == (2, "error: OPENAI_API_KEY holds a character that no key has\n")


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/", "/v1/chat/completions", "/v1\n"])
def test_the_url_may_be_typed_in_several_ways(ending):
    assert Endpoint(f" HTTP://127.0.0.1:8000{ending}").address == "http://127.0.0.1:8000/v1"


@given(st.text("XYZ019-", min_size=1, max_size=30), st.text("abc XYZ", max_size=9), st.data())
def test_no_long_piece_of_a_secret_is_left_in_a_message(secret, around, data):
    start = data.draw(st.integers(0, max(0, len(secret) - 8)))
    piece = secret[start : start + 8]
    endpoint = Endpoint(f"http://127.0.0.1/v1?{urlencode({'key': secret})}")
    assert piece not in endpoint.without_secrets(around + secret[start:] + around + piece)
