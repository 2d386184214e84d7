"""What the chart renders for TLS, the login for /metrics and the shared page."""

import shutil
import subprocess

import pytest
import yaml

from evalplane.planning.plan import RunKey
from evalplane.web.shared.settings import PageSettings
from tests.local.test_chart import Rendered, helm
from tests.support import needs
from tests.support.cluster.release import CHART

OLD_VALUES = needs.ROOT / "tests/compat/releases/0.2.0/values.yaml"
OIDC = {"issuer": "https://login.test", "clientId": "evalplane", "secretName": "oidc"}
UI = {"enabled": True, "url": "https://evals.test/", "oidc": OIDC, "ingress": {"enabled": True}}


def named(rendered, kind, name):
    return next(each for each in rendered.of(kind) if each["metadata"]["name"] == name)


def test_with_its_own_authority_the_chart_renders_the_same_each_time_and_holds_no_key():
    first, second = (Rendered(tls={"enabled": True}) for _ in range(2))
    assert first.objects == second.objects and not first.of("Secret")
    assert first.settings.collector_url == "https://evalplane.ops.svc:8443"
    assert first.settings.tls.authority_secret == "evalplane-authority"
    probes = [value["httpGet"]["scheme"] for name, value in first.container.items() if name.endswith("Probe")]
    assert probes == ["HTTPS"] * 3


def test_cert_manager_issues_the_secret_that_the_operator_and_prometheus_read():
    metrics = {"requireLogin": True, "serviceMonitor": {"enabled": True}}
    rendered = Rendered(tls={"enabled": True, "certManager": {"issuerRef": {"name": "ca"}}}, metrics=metrics)
    (certificate,), (monitor,), (token,) = map(rendered.of, ("Certificate", "ServiceMonitor", "Secret"))
    (endpoint,) = monitor["spec"]["endpoints"]
    assert rendered.settings.tls.authority_secret is None and rendered.settings.metrics_login
    assert certificate["spec"]["secretName"] == rendered.settings.tls.secret
    assert endpoint["tlsConfig"]["ca"]["secret"]["name"] == rendered.settings.tls.secret
    assert endpoint["tlsConfig"]["serverName"] in certificate["spec"]["dnsNames"]
    assert endpoint["authorization"]["credentials"]["name"] == token["metadata"]["name"]


@pytest.mark.parametrize("source", [{}, {"certManager": {"issuerRef": {"name": "ca"}}}])
def test_the_page_has_a_certificate_of_its_own(source):
    rendered = Rendered(tls={"enabled": True} | source, ui=UI)
    tls, volumes = (
        rendered.settings.tls,
        named(rendered, "Deployment", "evalplane-ui")["spec"]["template"]["spec"]["volumes"],
    )
    issued = {each["spec"]["secretName"]: each["spec"]["dnsNames"] for each in rendered.of("Certificate")}
    (mounted,) = (each["secret"]["secretName"] for each in volumes if each["name"] == "tls")
    wanted = {tls.secret: ["evalplane.ops.svc"], mounted: ["evalplane-ui.ops.svc"]}
    assert mounted != tls.secret and wanted == (
        issued if source else {tls.secret: tls.hosts, tls.page_secret: tls.page_hosts}
    )


def test_the_page_is_a_deployment_of_its_own_that_status_and_alerts_link_to():
    rendered = Rendered(tls={"enabled": True}, ui=UI, alerts={"prometheusRule": {"enabled": True}})
    pod = named(rendered, "Deployment", "evalplane-ui")["spec"]["template"]
    assert (
        not rendered.of("Deployment")[0]["spec"]["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    )
    assert not any("persistentVolumeClaim" in volume for volume in pod["spec"]["volumes"])
    text = named(rendered, "ConfigMap", "evalplane-ui")["data"]["settings.yaml"]
    assert PageSettings.model_validate(yaml.safe_load(text)).tls_folder
    assert rendered.of("Ingress")[0]["spec"]["rules"][0]["host"] == "evals.test"
    assert rendered.settings.page_of(RunKey("a", "u1")) == "https://evals.test/namespaces/a/#view=run&id=u1"
    for rule in rendered.of("PrometheusRule")[0]["spec"]["groups"][0]["rules"]:
        assert rule["annotations"]["page_url"].startswith("https://evals.test/{{ if ")


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"tls": {"enabled": True, "secretName": "a", "certManager": {"issuerRef": {"name": "b"}}}}, "not both"),
        ({"ui": UI | {"oidc": OIDC | {"issuer": ""}}}, "ui.oidc.issuer"),
        ({"ui": UI | {"url": "https://evals.test/page"}}, "/ui/url"),
    ],
)
def test_bad_values_are_refused_by_name(values, words):
    done = helm("template", "evalplane", values=values)
    assert done.returncode and words in done.stderr


def test_the_values_of_0_2_0_install_as_a_file_and_in_place_of_the_defaults(tmp_path):
    assert Rendered(**yaml.safe_load(OLD_VALUES.read_text())).settings.tls is None
    shutil.copy(OLD_VALUES, shutil.copytree(CHART, tmp_path / "chart"))  # As `helm upgrade --reuse-values` has them.
    done = subprocess.run([needs.tool("helm"), "template", tmp_path / "chart"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
