"""Keys for `sign` and `verify`, made as the guide makes them."""

import subprocess


def make_keys(folder, name, *algorithm):
    key, public = folder / f"{name}.key", folder / f"{name}.pub"
    subprocess.run(["openssl", "genpkey", "-algorithm", *(algorithm or ["ed25519"]), "-out", key], check=True)
    subprocess.run(["openssl", "pkey", "-in", key, "-pubout", "-out", public], check=True)
    return key, public
