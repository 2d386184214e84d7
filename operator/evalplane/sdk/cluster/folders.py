"""An administrator's calls on the folders of the operator's store."""

import re

from evalplane.api.errors import InputError
from evalplane.kube.client import KubeClient
from evalplane.planning.store_api import FOLDER_PATTERN, NAMESPACE_PATTERN, FolderRequest, StoredNamespace
from evalplane.sdk.cluster.store import RemoteStore


class StoreFolders:
    def __init__(self) -> None:
        self._store = RemoteStore(KubeClient())

    def all(self) -> list[StoredNamespace]:
        return self._call("folders")

    def adopt(self, namespace: str, folder: str | None = None) -> list[StoredNamespace]:
        """The folder that the namespace has gained, if any."""
        return self._call("folders/adopt", _request(namespace, folder))

    def remove(self, namespace: str, folder: str | None = None, *, dry_run: bool) -> list[StoredNamespace]:
        return self._call("folders/remove", _request(namespace, folder, dry_run=dry_run))

    def _call(self, route: str, request: FolderRequest | None = None) -> list[StoredNamespace]:
        return list(self._store.records(StoredNamespace, self._store.operator.namespace, route, request))


def _request(namespace: str, folder: str | None, *, dry_run: bool = False) -> FolderRequest:
    if not re.fullmatch(NAMESPACE_PATTERN, namespace):
        raise InputError(f"{namespace!r} is not a namespace's name. A folder's name goes after --folder.")
    if folder is not None and not re.fullmatch(FOLDER_PATTERN, folder):
        raise InputError("--folder: give a name from the FOLDER column of `evalplane namespaces ls`.")
    return FolderRequest(namespace=namespace, folder=folder, dry_run=dry_run)
