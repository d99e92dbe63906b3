"""A failed sign-in to a cloud. It is an HTTP error, to be caught wherever a call's other failures are."""

import httpx2


class NotSignedIn(httpx2.RequestError):
    """The cloud's library found no credentials, or was refused a token. Nothing was sent, or billed."""
