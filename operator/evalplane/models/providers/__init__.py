"""One file for each kind of API. A provider only translates: the client sends, retries and checks."""
