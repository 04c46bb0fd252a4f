"""The product tables of Shopify, WooCommerce and Magento, and what their importers accept."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from rsa_caption.io.tables import heading_of

COMMA_IN_A_NUMBER = re.compile(r"(?<=\d),(?=\d)")
LIKE_A_COMMA = "\N{SINGLE LOW-9 QUOTATION MARK}"
CUT = "..."


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """One shop's table. Columns are named by their headings.

    Attributes:
        name: The shop's.
        signs: The headings by which its table is known.
        photo_columns: Each with the column of its photos' alt text, if the importer reads one.
        group: The column that says which products are alike.
        parent: The column in which a row names its product.
        keys: The columns by which a product's own row is named there, each with its prefix.
        inherited: The columns that are filled in on a product's own row only.
        longest: The most characters that the importer takes for an alt text.
        splits_texts: The importer splits a text cell at every separator, even within quotes.
    """

    name: str = ""
    signs: Sequence[str] = ()
    photo_columns: Mapping[str, str | None] = field(default_factory=dict)
    group: str = ""
    parent: str = ""
    keys: Mapping[str, str] = field(default_factory=dict)
    inherited: Sequence[str] = ()
    longest: int | None = None
    splits_texts: bool = False

    def spelt(self, text: str, separator: str | None = ",") -> str:
        """The nearest text that the importer reads whole."""
        if self.splits_texts and separator == ",":
            text = COMMA_IN_A_NUMBER.sub(LIKE_A_COMMA, text).replace(",", ";")
        elif self.splits_texts and separator:
            text = text.replace(separator, ",")
        if self.longest and len(text) > self.longest:
            text = text[: self.longest - len(CUT)] + CUT
        return text


PLAIN = Dialect()
SHOPIFY = Dialect(
    name="Shopify",
    signs=("Handle", "Image Src"),
    photo_columns={"Image Src": "Image Alt Text"},
    group="Type",
    parent="Handle",
    keys={"Handle": ""},
    inherited=(
        *("Title", "Body (HTML)", "Description", "Vendor", "Product Category", "Type", "Tags"),
        *("Published", "Published on online store", "Status"),
    ),
    longest=512,
)
DIALECTS = (
    SHOPIFY,
    replace(  # its newer headings
        SHOPIFY,
        signs=("URL handle", "Product image URL"),
        photo_columns={"Product image URL": "Image alt text"},
        parent="URL handle",
        keys={"URL handle": ""},
    ),
    Dialect(
        name="WooCommerce",
        signs=("Type", "SKU", "Name", "Images"),
        photo_columns={"Images": None},
        group="Categories",
        parent="Parent",
        keys={"SKU": "", "ID": "id:"},
        inherited=("Name", "Short description", "Description", "Categories", "Tags", "Brands"),
    ),
    Dialect(
        name="Magento",
        signs=("sku", "base_image"),
        photo_columns={
            "base_image": "base_image_label",
            "small_image": "small_image_label",
            "thumbnail_image": "thumbnail_image_label",
            "additional_images": "additional_image_labels",
        },
        group="categories",
        parent="sku",  # which the row of each store view repeats
        keys={"sku": ""},
        inherited=("name", "categories"),
        longest=255,
        splits_texts=True,
    ),
)


def dialect_of(header: Sequence[str]) -> Dialect:
    """The shop whose table has these headings, or else `PLAIN`."""
    headings = set(map(heading_of, header))
    known = (each for each in DIALECTS if headings.issuperset(map(heading_of, each.signs)))
    return next(known, PLAIN)
