"""From a run that serves a folder to `verify`, with OpenSSL's keys and a real registry."""

import base64
import json
import shutil
import subprocess

import pytest
import yaml

from evalplane.api.errors import InputError
from evalplane.api.verdict import Verdict
from evalplane.results.attestation import envelope
from evalplane.results.attestation.envelope import NotVerified
from evalplane.results.attestation.repository import AttestationRepository
from tests.support.command import SCRIPTED, Command
from tests.support.in_process import invoke, invoke_json
from tests.support.model_plans import write_files
from tests.support.oci_registry import registry  # noqa: F401

NO_ERRORS = {"benchmark": "sums", "metric": "error_rate", "threshold": 0.1}
FILES = {"config.json": "{}", "model.safetensors": "good", "sub/vocab.txt": "a b", "optimizer.pt": "large"}


def make_keys(folder, name, *algorithm):
    key, public = folder / f"{name}.key", folder / f"{name}.pub"
    subprocess.run(["openssl", "genpkey", "-algorithm", *(algorithm or ["ed25519"]), "-out", key], check=True)
    subprocess.run(["openssl", "pkey", "-in", key, "-pubout", "-out", public], check=True)
    return key, public


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """A store with a run that passed and one that failed, and the first one's attestation."""
    evalplane = Command(folder := tmp_path_factory.mktemp("signing"))
    write_files(folder / "weights", FILES)
    server = json.dumps({"command": [*SCRIPTED, "--served-model-name", "$(MODEL_NAME)"]})
    for name, rule, status in ("good", NO_ERRORS, 0), ("bad", {"benchmark": "sums", "threshold": 0.9}, 1):
        (folder / "gate.yaml").write_text(yaml.safe_dump({"required": [rule]}))
        flags = "-m", folder / "weights", "--set", f"model.server={server}", "--gate", "gate.yaml", "--name", name
        evalplane("run", evalplane.pack(), *flags, status=status)
    make_keys(folder, "gate")
    sign(folder, "good", "--file", folder / "attestation.json")
    return folder


@pytest.fixture
def copy(scored, tmp_path):
    return shutil.copytree(scored / "weights", tmp_path / "served")


def sign(folder, run, *flags, key=None):
    return invoke("sign", run, "--key", key or folder / "gate.key", "--store", folder / "store", *flags)


def verify(folder, weights, *flags, file=None):
    return invoke(
        "verify", weights, "--key", folder / "gate.pub", "--file", file or folder / "attestation.json", *flags
    )


def test_the_weights_that_passed_are_accepted_anywhere_and_without_the_trainers_files(scored, copy):
    (copy / "optimizer.pt").unlink()
    assert "passed the gate of good" in verify(scored, copy)

    statement = json.loads(verify(scored, copy, "-o", "json"))
    by_shell = "find . -type f | cut -c3- | LC_ALL=C sort | xargs sha256sum | sha256sum"
    expected = subprocess.check_output(by_shell, shell=True, cwd=copy, text=True).split()[0]
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["subject"] == [{"name": "weights", "digest": {"dirHash": expected}}]
    assert invoke("digest", copy) == f"dirHash:{expected}\n"


@pytest.mark.parametrize(
    "name",
    ["model.safetensors", "sub/vocab.txt", "modeling.py", "optimizer.safetensors", "rng_state.bin", "optimizer.1.pt"],
)
def test_a_changed_or_added_file_is_refused(scored, copy, name):
    (copy / name).write_text("evil")
    with pytest.raises(NotVerified, match=r"a file was changed, added or removed|a server might load it"):
        verify(scored, copy)


def test_another_key_is_refused_with_status_1_unless_it_is_trusted_too(scored, copy, tmp_path):
    key, public = make_keys(tmp_path, "other", "EC", "-pkeyopt", "ec_paramgen_curve:P-256")
    sign(scored, "good", "--file", file := tmp_path / "other.json", key=key)
    refused = Command(tmp_path)("verify", copy, "--key", scored / "gate.pub", "--file", file, status=1)
    assert "another key" in refused.stderr
    assert "passed" in verify(scored, copy, "--key", public, file=file)


def test_a_changed_statement_is_refused(scored, copy, tmp_path):
    signed = json.loads((scored / "attestation.json").read_text())
    signed["payload"] = base64.b64encode(base64.b64decode(signed["payload"]).replace(b"good", b"best")).decode()
    (file := tmp_path / "changed.json").write_text(json.dumps(signed))
    with pytest.raises(NotVerified, match="has been changed since"):
        verify(scored, copy, file=file)


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"payload": 1}', '{"payload":"","payloadType":"","signatures":[1]}'])
def test_a_file_that_is_no_attestation_is_refused(scored, copy, tmp_path, text):
    (file := tmp_path / "odd.json").write_text(text)
    with pytest.raises(NotVerified, match="is not an attestation"):
        verify(scored, copy, file=file)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda outcome: setattr(outcome, "verdict", Verdict.FAILED), "did not pass"),
        (lambda outcome: setattr(outcome, "verdict", Verdict.INCONCLUSIVE), "did not pass"),
        (lambda outcome: setattr(outcome.scores[0], "partial", True), "partial score on sums"),
    ],
)
def test_a_failed_or_partial_run_is_refused_even_with_a_good_signature(scored, copy, tmp_path, spoil, message):
    public = envelope.read_public_key(scored / "gate.pub")
    statement = envelope.opened((scored / "attestation.json").read_bytes(), [public], "it")
    spoil(statement.predicate)
    (file := tmp_path / "a.json").write_bytes(
        envelope.signed(statement, envelope.read_private_key(scored / "gate.key"))
    )
    with pytest.raises(NotVerified, match=message):
        verify(scored, copy, file=file)


def test_a_failed_run_is_not_signed_and_nor_are_weights_that_changed_since(scored, tmp_path):
    with pytest.raises(InputError, match="bad did not pass its gate"):
        sign(scored, "bad", "--file", tmp_path / "a.json")
    (extra := scored / "weights/extra.json").write_text("{}")
    try:
        with pytest.raises(InputError, match="has changed since the run scored it"):
            sign(scored, "good", "--file", tmp_path / "a.json")
    finally:
        extra.unlink()
    assert not (tmp_path / "a.json").exists()


def test_the_wrong_half_of_a_key_is_named(scored, copy):
    with pytest.raises(InputError, match=r"gate\.pub is not a private key"):
        sign(scored, "good", "--file", "unused", key=scored / "gate.pub")
    with pytest.raises(InputError, match=r"gate\.key is not a public key"):
        verify(scored, copy, "--key", scored / "gate.key")


def test_an_adapter_is_accepted_only_on_the_base_that_it_was_scored_on(scored, copy, tmp_path):
    evalplane, adapter = Command(tmp_path), write_files(tmp_path / "lora", {"adapter.gguf": "tuned"})
    (tmp_path / "gate.yaml").write_text(yaml.safe_dump({"required": [NO_ERRORS]}))
    command = [*SCRIPTED, "--served-model-name", "$(MODEL_NAME)"]
    server = json.dumps({"command": ["env", "LORA=$(ADAPTER_PATH)", *command]})
    flags = "--set", f"model.adapter={adapter}", "--set", f"model.server={server}", "--gate", "gate.yaml"
    evalplane("run", evalplane.pack(), "-m", copy, *flags, "--name", "tuned")
    sign(tmp_path, "tuned", "--file", file := tmp_path / "a.json", key=scored / "gate.key")

    assert "passed" in verify(scored, adapter, "--base", copy, file=file)
    with pytest.raises(NotVerified, match="Give its base"):
        verify(scored, adapter, file=file)
    with pytest.raises(NotVerified, match="is not what tuned scored"):
        verify(scored, copy, file=file)
    (copy / "model.safetensors").write_text("other")
    with pytest.raises(NotVerified, match="served is not what tuned scored"):
        verify(scored, adapter, "--base", copy, file=file)


def test_an_attestation_is_found_in_a_registry_by_the_weights_digest(scored, copy, registry):  # noqa: F811
    pulling = "verify", copy, "--key", scored / "gate.pub", "--pull", f"http://{registry}/models/chat"
    assert ":dirhash-" in sign(scored, "good", "--push", f"http://{registry}/models/chat")
    assert invoke_json(*pulling)["predicate"]["run"]["name"] == "good"
    (copy / "model.safetensors").write_text("evil")
    with pytest.raises(NotVerified, match="has changed, or was never signed"):
        invoke(*pulling)


@pytest.mark.parametrize("address", ["chat", "models/chat", "registry.invalid/chat:v1"])
def test_a_repository_needs_a_host_and_no_tag(address):
    with pytest.raises(InputError, match="give a repository with no tag"):
        AttestationRepository(address, "--push")
