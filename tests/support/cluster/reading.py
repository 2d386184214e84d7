"""Reading the tests' own API server over HTTP. Tests poll it all the time, and kubectl is costly to start."""

import functools
import json
import ssl

import httpx

from tests.support.cluster.waiting import wait_until

ALL_KINDS = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class Reader:
    """Call it from inside the cluster's network."""

    def __init__(self, kubeconfig):
        config = json.loads(kubeconfig.read_text())
        server, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self._client = httpx.Client(
            base_url=server["server"],
            verify=ssl.create_default_context(cafile=server["certificate-authority"]),
            # No connection is kept, since tests stop the server.
            headers={"Authorization": f"Bearer {user['token']}", "Connection": "close"},
            timeout=60,
            trust_env=False,
        )
        self._kinds = {}

    def get(self, namespace, kind, name):
        reply = self._ask(f"{self._path(namespace, kind)}/{name}")
        return None if reply.status_code == 404 else _as_kubectl_shows(reply.raise_for_status().json())

    def list(self, namespace, kind, selector):
        found = self._ask(self._path(namespace, kind), params={"labelSelector": selector})
        found = found.raise_for_status().json()
        of_kind = {"apiVersion": found["apiVersion"], "kind": found["kind"].removesuffix("List")}
        return [_as_kubectl_shows(of_kind | item) for item in found["items"]]

    def _ask(self, path, **options):
        """A server that has just started, or just learnt of a kind, asks to be tried again."""

        def reply():
            response = self._client.get(path, **options)
            return "Retry-After" not in response.headers and response

        return wait_until(reply, f"the API server to serve {path}")

    def _path(self, namespace, kind):
        if kind not in self._kinds:
            self._discover()
        return self._kinds[kind].format(namespace or "default")

    def _discover(self):
        """Where two groups have a name, as with events, the first has it."""
        for root in "api", "apis":
            for group in self._ask(f"/{root}", headers={"Accept": ALL_KINDS}).raise_for_status().json()["items"]:
                preferred = group["versions"][0]
                prefix = "/".join(filter(None, [root, group["metadata"].get("name"), preferred["version"]]))
                for resource in preferred.get("resources", []):
                    scope = "/namespaces/{}" if resource["scope"] == "Namespaced" else ""
                    for name in resource["resource"], resource["singularResource"], *resource.get("shortNames", []):
                        self._kinds.setdefault(name, f"/{prefix}{scope}/{resource['resource']}")


reader_of = functools.cache(Reader)


def _as_kubectl_shows(resource):
    resource["metadata"].pop("managedFields", None)
    return resource
