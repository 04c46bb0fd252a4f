"""Photos that a table gives by their addresses."""

import json
import shutil
from pathlib import Path

import pytest

from rsa_caption.datasets import downloads
from rsa_caption.datasets.addresses import address_paths, is_download
from rsa_caption.datasets.downloads import Reach, download, reach_of
from rsa_caption.errors import InputError
from tests.reviewer import correct, shown_rows
from tests.spreadsheet import load

RUN = ["--groups", "shop.csv", "--image-column", "photo", "--output", "out.csv"]


def write_table(addresses):
    rows = [f"{number},{address}" for number, address in enumerate(addresses)]
    Path("shop.csv").write_text("\n".join(["sku,photo", *rows]))


def test_a_bad_address_costs_only_its_row_and_no_photo_is_fetched_twice(caption, host, monkeypatch):
    monkeypatch.setattr(downloads, "MAX_SECONDS", 2)
    monkeypatch.setattr(downloads, "MAX_BYTES", 10**6)
    causes = {
        "slow": "it takes longer than the limit of 2 s",
        "huge": "it is larger than the limit of 1 MB",
        "endless": "it is larger than the limit of 1 MB",
        "gone.jpg": "the server answered 404",
        "page": "not a picture format we read",
        "loop": "it redirects more than 5 times",
        "moved?file:///photos/a.png": "unsupported protocol 'file://'",
    }
    good = ["red-ball.png?v=1", "moved?/blue-flag.png", "red-ball.png?v=1"]
    write_table([*(f"{host.address}/{name}" for name in [*good, *causes]), "http://["])
    assert caption(*RUN).status == 1
    rows = load("out.csv")
    assert [row["caption"].split()[-1] for row in rows[:3]] == ["ball", "ball", "flag"]
    for row, cause in zip(rows[3:], [*causes.values(), ""], strict=True):
        assert row["error"].startswith(f"cannot download {row['image']}: ")
        assert cause in row["error"]
    assert len(list(Path("cache/downloads-v1").iterdir())) == 2

    monkeypatch.setattr(downloads, "MAX_SECONDS", 0.2)
    caption(*RUN)
    pictures = [path for path, _ in host.requests if path.startswith(("/red", "/blue"))]
    assert sorted(pictures) == ["/blue-flag.png", "/red-ball.png?v=1"]


def test_work_outlives_the_cache_and_nothing_is_written_into_a_download(caption, cli, host):
    write_table(f"{host.address}/{name}.png" for name in ("red-ball", "blue-flag"))
    caption(*RUN)
    assert ("nothing has changed" in caption(*RUN).err, len(host.requests)) == (True, 2)
    correct("out.csv", "flag", "Our flag", "edited")
    assert "get no sidecar" in caption(*RUN, "--sidecars").err
    assert len(list(Path("cache/downloads-v1").iterdir())) == 2
    assert "it is on the web" in cli("export", "out.csv", "--xmp").err

    shutil.rmtree("cache")
    assert cli("export", "out.csv", "--table", "copy.csv").status == 0
    assert load("copy.csv")[1]["photo_alt"] == "Our flag"
    assert caption(*RUN).status == 0
    flag = shown_rows("out.csv")[1]
    assert (flag.caption, flag.review, Path(flag.place).is_file()) == ("Our flag", [], True)


def test_json_groups_take_addresses_and_their_regions(caption, cli, host):
    images = [f"{host.address}/red-ball.png{end}" for end in ("", "#xywh=0,0,20,20")]
    Path("g.jsonl").write_text(json.dumps({"images": images}))
    result = caption("--groups", "g.jsonl", "--template", "Toy: {caption}", "--output", "out.csv")
    assert (result.status, len(host.requests)) == (0, 1)
    assert cli("export", "out.csv", "--plain", "copy.csv", "--include-doubtful").status == 0
    assert [row["image"] for row in load("copy.csv")] == images


def test_a_file_under_the_root_stands_for_the_only_address_of_its_name(tmp_path):
    root = tmp_path / "root"
    for name in ("a é.jpg", "x/a é.jpg", "x/b.jpg", "c.jpg", "x/d.jpg", "y/d.jpg", "../e.jpg"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    own = {"a%20%C3%A9.jpg?v=1/2": "a é.jpg", "2017/b.jpg": "x/b.jpg"}
    fetched = ["1/c.jpg", "2/c.jpg", "d.jpg", "..%2Fe.jpg", "f.jpg", ""]
    names = [f"http://127.0.0.1/{name}" for name in [*own, *fetched]]
    paths = list(address_paths([*names, names[0], "c.jpg"], root, tmp_path / "cache").values())
    assert paths[:2] == [root / name for name in own.values()]
    assert (all(map(is_download, paths[2:])), len(set(paths))) == (True, len(names))


def test_no_password_cookie_or_proxy_is_used(host, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("HTTP_PROXY", host.address)
    address = host.address.replace("//", "//me:secret@")
    assert download({tmp_path / "a": f"{address}/moved?/red-ball.png"}) == {}
    assert [path for path, _ in host.requests] == ["/moved?/red-ball.png", "/red-ball.png"]
    for _, headers in host.requests:
        assert set(map(str.lower, headers)) == {"host", *downloads.HEADERS}
        assert "secret" not in str(headers)


@pytest.mark.parametrize(
    ("hops", "requests"),
    [
        ([Reach.INTERNET, Reach.OWN_NETWORK], 1),
        ([Reach.OWN_NETWORK, Reach.THIS_MACHINE], 1),
        ([Reach.OWN_NETWORK, Reach.INTERNET], 2),
    ],
)
def test_a_redirect_cannot_lead_inwards(host, tmp_path, monkeypatch, hops, requests):
    reaches = iter(hops)
    monkeypatch.setattr(downloads, "reach_of", lambda _: next(reaches))
    errors = download({tmp_path / "a": f"{host.address}/moved?/red-ball.png"})
    assert (len(host.requests), "from outside" in str(errors)) == (requests, requests == 1)


def test_how_near_an_ip_address_is():
    hosts = ["1.2.3.4", "192.168.0.9", "fd12::1", "127.0.0.1", "::ffff:127.0.0.1", "::1"]
    assert [reach_of(each) for each in hosts] == [0, 1, 1, 2, 2, 2]
    for each in ("169.254.0.9", "::ffff:169.254.0.9", "fe80::9"):
        with pytest.raises(InputError, match="link-local"):
            reach_of(each)
