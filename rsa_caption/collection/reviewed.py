"""Whether a person has seen a record as it now stands."""

from rsa_caption.collection.fields import APPROVED, EDITED
from rsa_caption.collection.rows import UNTIL_REVIEWED
from rsa_caption.io.records import Record


def is_reviewed(record: Record) -> bool:
    """Approved or edited, and neither its photo nor its row has changed since."""
    reasons = record.get("review") or []
    is_outdated = any(reason in reasons for reason in UNTIL_REVIEWED)
    return record.get("status") in (APPROVED, EDITED) and not is_outdated
