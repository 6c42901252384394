"""Verifies servers as Go does, since cluster certificates are made to satisfy Go."""

import ssl


def client_context(cafile: str | None = None, cadata: str | None = None) -> ssl.SSLContext:
    """A TLS context that trusts the given authorities, or the system's if none are given."""
    context = ssl.create_default_context(cafile=cafile, cadata=cadata)
    # Python 3.13 turns this on, and it refuses hand-made authorities and those of many older clusters.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # Any trusted certificate ends a chain, whether or not it is a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
