"""One HTTP client for requests that a test repeats while it waits. Each new one takes 80 ms to load certificates."""

import httpx

# It keeps no connection, since tests move between networks and restart their servers.
HTTP = httpx.Client(headers={"Connection": "close"}, trust_env=False)
