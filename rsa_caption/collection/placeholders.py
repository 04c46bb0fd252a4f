"""Texts that stand where a description should, and say nothing of the photo."""

import re
from pathlib import PureWindowsPath
from urllib.parse import unquote

from rsa_caption.images.paths import SUFFIXES, UNREAD_SUFFIXES

STOCK_WORDS = re.compile(  # after punctuation and numbers are taken out
    r"((an?|the|no|my|main|product|default|featured|untitled|placeholder|sample|test) )*"
    r"(image|img|photo|photograph|picture|pic|graphic|thumbnail|screenshot|placeholder|untitled"
    r"|alt|alt text|caption|description|default|test|none|null|undefined|n a|todo|tbd"
    r"|bild|foto|imagen|imagem|immagine|afbeelding)( of| here| description| placeholder)?"
    r"|lorem ipsum.*|exif jpeg \w+|created with (the )?gimp|processed with vsco.*"
)
# What cameras write. The capitals tell it from a true description of a camera.
CAMERA_WORDS = re.compile(
    r"[A-Z ]*DIGITAL CAMERA|SONY DSC|SAMSUNG( CSC| CAMERA PICTURES)?|DCIM[\\/].*|<[^<>]+ / [^<>]+>"
)
CAMERA_FILE = re.compile(r"_?(img|mg|dsc[fn]?|pxl|dji|gopr|imgp|pict|p)[ _-]?\d{4}[\d _-]*", re.I)
PIXEL_SIZE = re.compile(r"[_-]\d{3,}x\d{3,}$")  # which a shop adds to the name of a resized photo
# Names that a photo may once have had. "RX-78-2", "3-in-1" and "USB-3-Kabel" are real texts.
JOINED_WORDS = re.compile(
    r"(?=.*_)(?=.*[a-z])[A-Za-z\d]+([_-][A-Za-z\d]+){2,}"  # Tan_boot_side
    r"|[a-z]+(-[a-z]+)+-\d+"  # tan-boot-2
    rf"|[a-z\d_-]+{PIXEL_SIZE.pattern}"  # boot-800x600
)
LONGEST = 500  # characters


def is_placeholder(text: str, image: str) -> bool:
    """Whether the text is a file's name, a word such as "image", or a camera's stock words."""
    text = text.strip()
    if not text or len(text) > LONGEST:
        return False
    words = " ".join(re.findall(r"[^\W\d_]+", text.casefold()))
    is_stock = STOCK_WORDS.fullmatch(words) or CAMERA_WORDS.fullmatch(text)
    return bool(is_stock) or not any(map(str.isalnum, text)) or _is_file_name(text, image)


def _is_file_name(text: str, image: str) -> bool:
    """A name with no suffix counts if it is one word, since "Plum dress" may well be both."""
    own, named = (PureWindowsPath(each.partition("?")[0]) for each in (image, text))
    if named.suffix.lower() in SUFFIXES | UNREAD_SUFFIXES or CAMERA_FILE.fullmatch(text):
        return True
    if " " in text:
        return False
    stem = PIXEL_SIZE.sub("", unquote(own.stem))
    is_own = text in (own.stem, stem) or (len(_parts(text)) > 1 and _parts(text) == _parts(stem))
    return is_own or bool(JOINED_WORDS.fullmatch(text))


def _parts(name: str) -> list[str]:
    return re.split("[_-]", name.casefold())
