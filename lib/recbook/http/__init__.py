"""The code that all HTTP servers and clients share: construction, access control and timeouts."""
