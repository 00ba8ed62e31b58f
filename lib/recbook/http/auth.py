"""The gateway's bearer token. The SDK imports this module, so it needs no server package."""

import os
import re

from recbook.errors import InputError


def resolve_token(token: str | None) -> str | None:
    """Return the validated `token`, by default RECBOOK_TOKEN, or None if it is blank."""
    if token is None:
        token = os.environ.get("RECBOOK_TOKEN", "")
    if not isinstance(token, str) or not re.fullmatch("[!-~]*", token.strip()):
        raise InputError("token, or RECBOOK_TOKEN, must be a string of printable ASCII characters with no spaces.")
    return token.strip() or None
