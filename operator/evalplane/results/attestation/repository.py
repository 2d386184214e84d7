"""Attestations in an OCI repository, each under a tag made of its weights' digest."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from oras.auth import AuthenticationException
from oras.client import OrasClient

from evalplane.api.errors import Fault, InputError, Reason

MEDIA_TYPE = "application/vnd.dsse.envelope.v1+json"
# The client would send a name with no host to Docker Hub.
_NAME = re.compile(r"(?:(?P<scheme>https?|oci)://)?(?P<name>[\w-]+[.:][\w.:-]+(?:/[a-z0-9][a-z0-9._-]*)+)")


class AttestationRepository:
    """It signs in as Docker does, from ~/.docker/config.json."""

    def __init__(self, address: str, flag: str) -> None:
        if not (parts := _NAME.fullmatch(address)):
            raise InputError(f"{flag}: give a repository with no tag, such as registry.example.com/models/chat.")
        self._name = parts["name"]
        self._client = OrasClient(insecure=parts["scheme"] == "http")

    def reference(self, dir_hash: str) -> str:
        return f"{self._name}:dirhash-{dir_hash}.att"

    def push(self, dir_hash: str, envelope: bytes) -> None:
        with self._errors(), TemporaryDirectory() as folder:
            (file := Path(folder, "attestation.json")).write_bytes(envelope)
            files = [f"{file}:{MEDIA_TYPE}"]
            self._client.push(self.reference(dir_hash), files=files, disable_path_validation=True, quiet=True)

    def pull(self, dir_hash: str) -> bytes | None:
        """None if these weights have no attestation there."""
        container = self._client.get_container(self.reference(dir_hash))
        with self._errors():
            self._client.auth.load_configs(container)
            accept = {"Accept": "application/vnd.oci.image.manifest.v1+json"}
            reply = self._client.do_request(f"{self._client.prefix}://{container.manifest_url()}", headers=accept)
            if reply.status_code == 404:
                return None
            reply.raise_for_status()
            blob = self._client.get_blob(container, reply.json()["layers"][0]["digest"])
            blob.raise_for_status()
            return bytes(blob.content)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, LookupError, AuthenticationException) as error:
            fix = "Check the address, and `docker login`. A registry with no TLS is written http://HOST/NAME."
            raise Fault(Reason.REQUEST_FAILED, f"{self._name}: {str(error).rstrip('.')}. {fix}") from error
