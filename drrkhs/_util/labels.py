"""Labels as people type them."""

import unicodedata


def clean_label(label: str) -> str:
    """Without the spaces around it, and with each accent stored in one way."""
    return unicodedata.normalize("NFC", label.strip())
