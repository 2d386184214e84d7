"""What the chart renders. What an API server makes of it is in tests/cluster/test_chart_install.py."""

import json
import subprocess

import pytest
import yaml

from evalplane import __version__
from evalplane.controller.settings import OperatorSettings
from evalplane.serving.launch import VLLM_IMAGE
from tests.support import needs
from tests.support.cluster.release import CHART

DIGEST = "sha256:" + "ab" * 32
PEM = "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n"


def helm(*arguments, values=None):
    command = [needs.tool("helm"), *arguments, CHART, "--namespace=ops", "--values=-"]
    return subprocess.run(command, input=json.dumps(values or {}), capture_output=True, text=True)


class Rendered:
    def __init__(self, release="evalplane", **values):
        done = helm("template", release, "--set=crds.install=false", values=values)
        assert done.returncode == 0, done.stderr
        self.objects = list(filter(None, yaml.safe_load_all(done.stdout)))
        self.template = self.of("Deployment")[0]["spec"]["template"]
        self.pod = self.template["spec"]
        self.container = self.pod["containers"][0]
        self.env = {variable["name"]: variable["value"] for variable in self.container.get("env", [])}
        self.volumes = {volume["name"]: volume for volume in self.pod["volumes"]}
        self.settings = OperatorSettings.model_validate(
            yaml.safe_load(self.of("ConfigMap")[0]["data"]["settings.yaml"])
        )

    def of(self, kind):
        return [item for item in self.objects if item["kind"] == kind]


def test_the_chart_passes_helm_lint():
    done = helm("lint", "--strict")
    assert done.returncode == 0, done.stdout


def test_the_chart_has_the_version_of_the_package():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__


def test_default_values_agree_with_the_operators_own_defaults():
    settings = Rendered().settings
    own = OperatorSettings(
        namespace="ops",
        store="/var/lib/evalplane/store",
        collector_url="http://evalplane.ops.svc:8080",
        reading_port=8081,
        key_secret="evalplane-key",
        pod_selector="app.kubernetes.io/name=evalplane,app.kubernetes.io/instance=evalplane",
        single_node_store=True,
        images=settings.images,
    )
    assert settings.model_dump() == own.model_dump()
    assert settings.images.vllm == VLLM_IMAGE


def test_each_built_image_has_a_default_that_no_public_registry_could_answer():
    images = Rendered().settings.images
    built = [folder.name for folder in (needs.ROOT / "runner-images").iterdir()]
    assert {"operator": images.operator, **images.runners} == {
        name.replace("evalkit", "rtl"): f"localhost/evalplane/{name}:{__version__}" for name in built
    } | {"safety": images.runners["judge"]} | dict.fromkeys(("bfcl", "livecodebench"), images.runners["rtl"])


def test_a_digest_wins_over_a_tag_and_a_third_party_runner_can_be_added():
    rendered = Rendered(
        images={
            "operator": {"registry": "registry.test:5000/team", "tag": "7", "digest": DIGEST},
            "acme": {"repository": "acme/runner", "tag": "2"},
        }
    )
    assert rendered.container["image"] == f"registry.test:5000/team/evalplane/operator@{DIGEST}"
    assert rendered.settings.images.operator == rendered.container["image"]
    assert rendered.settings.images.runners["acme"] == "acme/runner:2"


def test_site_values_reach_the_operator_and_the_pods_that_it_makes():
    site = {
        "registry": "mirror.test/all/",
        "imagePullSecrets": ["pull"],
        "caBundle": {"pem": PEM},
        "proxy": {"https": "http://proxy.test:3128", "noProxy": ["10.0.0.0/8"]},
        "hubMirror": "https://hub.test",
        "env": {"TZ": "UTC"},
    }
    rendered = Rendered(site=site)
    settings = rendered.settings

    for image in rendered.container["image"], settings.images.vllm, *settings.images.runners.values():
        assert image.startswith(("mirror.test/all/evalplane/", "mirror.test/all/vllm/"))
    assert (rendered.pod["imagePullSecrets"], settings.images.pull_secrets) == ([{"name": "pull"}], ["pull"])

    assert rendered.env == {**settings.env, "SSL_CERT_FILE": str(settings.ca_bundle_file)}
    assert settings.env["HTTPS_PROXY"] == settings.env["https_proxy"] == "http://proxy.test:3128"
    assert {".svc", "$(KUBERNETES_SERVICE_HOST)", "10.0.0.0/8"} <= set(settings.env["NO_PROXY"].split(","))
    assert (settings.env["HF_ENDPOINT"], settings.env["TZ"]) == ("https://hub.test", "UTC")
    assert "HTTP_PROXY" not in settings.env

    bundle = rendered.of("ConfigMap")[1]
    source = rendered.volumes["ca"]["configMap"]
    mount = next(mount for mount in rendered.container["volumeMounts"] if mount["name"] == "ca")
    assert (source["name"], bundle["data"][source["items"][0]["key"]]) == (bundle["metadata"]["name"], PEM)
    assert f"{mount['mountPath']}/{source['items'][0]['path']}" == str(settings.ca_bundle_file)


def test_defaults_for_run_pods_reach_the_operators_settings():
    server = {"labels": {"team": "a"}, "annotations": {"a": "b"}, "affinity": {"a": {}}, "priorityClassName": "low"}
    settings = Rendered(runs={"pods": {"server": server}, "allowedPodKeys": []}).settings
    assert (settings.pods.server.document(), settings.allowed_pod_keys) == (server, [])


def test_run_values_reach_the_operators_settings():
    runs = {
        "allowedServiceAccounts": ["reader"],
        "allowedServerImages": ["registry.test/*"],
        "allowedRunnerImages": ["registry.test/eda/*"],
        "allowCode": False,
        "allowUnsandboxed": False,
        "defaultQueue": "gpus",
        "maxConcurrentRuns": 3,
        "gpuResource": "amd.com/gpu",
        "dataMirror": {"claim": "data", "subPath": "mirror"},
        "resources": {"runner": {"requests": {"cpu": 1, "memory": "2Gi"}}, "server": {"limits": {"memory": "64Gi"}}},
    }
    settings = Rendered(runs=runs, store={"retention": "90d"}, metrics={"maxScoreSeries": 2_000_000}).settings
    written = settings.model_dump(by_alias=True, exclude_none=True)
    assert {key: written[key] for key in runs} == runs
    assert (settings.retention, settings.max_score_series) == ("90d", 2_000_000)


def test_limits_reach_the_operators_settings_and_may_be_absent():
    limits = {"default": {"runs": 4, "gpus": 8}, "namespaces": {"interns": {"gpus": 0, "retention": "14d"}}}
    settings = Rendered(limits=limits).settings
    assert settings.limits_of("interns").document() == {"runs": 4, "gpus": 0, "retention": "14d"}
    assert settings.limits_of("other").document() == limits["default"]
    assert Rendered(limits=None).settings.limits_of("other").document() == {}


def test_a_store_on_s3_needs_no_volume_and_keeps_its_key_out_of_the_settings():
    s3 = {"url": "s3://evals/prod", "endpoint": "http://s3.test:9000", "region": "eu", "credentialsSecret": "s3"}
    rendered = Rendered(store={"s3": s3})
    assert (rendered.settings.store, rendered.settings.env) == ("s3://evals/prod", {})
    assert rendered.env == {"AWS_ENDPOINT_URL": "http://s3.test:9000", "AWS_REGION": "eu"}
    assert rendered.container["envFrom"] == [{"secretRef": {"name": "s3"}}]
    assert not rendered.of("PersistentVolumeClaim") and "store" not in rendered.volumes


def test_an_existing_claim_is_used_as_it_is():
    rendered = Rendered(store={"volume": {"existingClaim": "history"}})
    assert rendered.volumes["store"]["persistentVolumeClaim"] == {"claimName": "history"}
    assert not rendered.of("PersistentVolumeClaim")


def test_a_change_of_settings_restarts_the_operator():
    assert Rendered().template != Rendered(runs={"maxConcurrentRuns": 1}).template


def test_where_the_platform_assigns_users_no_pod_names_one():
    rendered = Rendered(assignUser=False)
    assert not rendered.settings.assign_user
    assert not {"runAsUser", "runAsGroup", "fsGroup"} & set(rendered.pod["securityContext"])


def test_the_collector_admits_only_run_pods_of_watched_namespaces():
    monitoring = {"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}
    rendered = Rendered(watchNamespaces=["a", "b"], networkPolicy={"metricsFrom": [monitoring]})
    rules = {rule["ports"][0]["port"]: rule.get("from") for rule in rendered.of("NetworkPolicy")[0]["spec"]["ingress"]}
    [peer] = rules[rendered.settings.collector_port]
    assert peer["podSelector"] == {"matchLabels": {"app.kubernetes.io/managed-by": "evalplane"}}
    assert peer["namespaceSelector"]["matchExpressions"][0]["values"] == ["a", "b"]
    assert rules[rendered.settings.metrics_port] == [monitoring]


def test_the_service_monitor_is_optional_and_keeps_each_scores_namespace():
    assert not Rendered().of("ServiceMonitor")
    rendered = Rendered(metrics={"serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}}})
    [monitor], [service] = rendered.of("ServiceMonitor"), rendered.of("Service")
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"] == [{"port": "metrics", "interval": "30s", "honorLabels": True}]


@pytest.mark.parametrize("store", [{"s3": {"url": "s3://evals"}}, {"volume": {"accessMode": "ReadWriteMany"}}])
def test_two_replicas_get_a_disruption_budget_and_stop_writing_when_cut_off(store):
    assert not Rendered(store=store).of("PodDisruptionBudget")
    rendered = Rendered(store=store, operator={"replicas": 2})
    [deployment], [budget] = rendered.of("Deployment"), rendered.of("PodDisruptionBudget")
    assert (deployment["spec"]["replicas"], budget["spec"]["maxUnavailable"]) == (2, 1)
    assert budget["spec"]["selector"] == deployment["spec"]["selector"]
    assert not rendered.settings.single_node_store
    assert all(each["spec"]["accessModes"] == ["ReadWriteMany"] for each in rendered.of("PersistentVolumeClaim"))


def test_a_selector_chooses_the_watched_namespaces_and_those_that_reach_the_collector():
    expressions = [
        {"key": "tier", "operator": "NotIn", "values": ["a", "b"]},
        {"key": "frozen", "operator": "DoesNotExist"},
    ]
    selector = {"matchLabels": {"example.com/evals": "true"}, "matchExpressions": expressions}
    rendered = Rendered(watchNamespaceSelector=selector)
    assert rendered.settings.watch_namespace_selector.query == "example.com/evals=true,tier notin (a,b),!frozen"
    assert rendered.of("NetworkPolicy")[0]["spec"]["ingress"][0]["from"][0]["namespaceSelector"] == selector


def test_the_longest_release_name_still_gives_a_valid_service_name():
    assert len(Rendered("r" * 53).of("Service")[0]["metadata"]["name"]) <= 63


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"watchNamespace": ["a"]}, "watchNamespace"),
        ({"watchNamespaces": "a"}, "watchNamespaces"),
        ({"watchNamespaces": ["a"], "watchNamespaceSelector": {"matchLabels": {"a": "b"}}}, "not both"),
        ({"watchNamespaceSelector": {"team": "a"}}, "team"),
        ({"watchNamespaceSelector": {"matchLabels": {"evals": True}}}, "evals"),
        ({"watchNamespaceSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}, "values"),
        ({"operator": {"replicas": 2}}, "only one node can mount the store"),
        ({"operator": {"replicas": 2}, "store": {"volume": {"existingClaim": "c"}}}, "only one node"),
        ({"operator": {"leaseDuration": "1s"}}, "leaseDuration"),
        ({"images": {"operator": {"digest": "abc"}}}, "digest"),
        ({"images": {"operator": {"repository": "evalplane/operator:1"}}}, "repository"),
        ({"site": {"registry": "https://registry.test"}}, "registry"),
        ({"site": {"proxy": {"https": "http://user:password@proxy.test"}}}, "https"),
        ({"site": {"caBundle": {"pem": "/etc/ssl/bundle.pem"}}}, "pem"),
        ({"site": {"caBundle": {"pem": PEM, "configMap": "bundle"}}}, "pem or configMap"),
        ({"store": {"retention": "90 days"}}, "retention"),
        ({"store": {"s3": {"url": "bucket"}}}, "url"),
        ({"store": {"s3": {"credentialsSecret": "s3"}}}, "set url too"),
        ({"store": {"s3": {"url": "s3://b"}, "volume": {"existingClaim": "c"}}}, "not both"),
        ({"runs": {"maxConcurrentRuns": -1}}, "maxConcurrentRuns"),
        ({"limits": {"namespaces": {"a": {"gpu": 1}}}}, "gpu"),
        ({"runs": {"resources": {"runner": {"requests": {"memory": "1GB"}}}}}, "memory"),
    ],
)
def test_bad_values_are_refused_by_name(values, named):
    done = helm("template", "evalplane", values=values)
    assert done.returncode == 1
    assert named in done.stderr
