"""From a run that serves a folder to `verify`, with OpenSSL's keys and a real registry."""

import base64
import json
import shutil
import subprocess
from functools import partial

import pytest
import yaml

from evalplane.api.errors import InputError
from evalplane.api.verdict import Verdict
from evalplane.results.attestation import envelope
from evalplane.results.attestation.envelope import NotVerified
from evalplane.results.attestation.repository import AttestationRepository
from evalplane.results.attestation.statement import Gap
from evalplane.results.run_file import RunFile
from evalplane.store.runs import Store
from tests.support import small_model
from tests.support.command import SCRIPTED, Command
from tests.support.hub import TOKEN, hub  # noqa: F401
from tests.support.in_process import invoke, invoke_json
from tests.support.keys import make_keys
from tests.support.model_plans import write_files
from tests.support.oci_registry import registry  # noqa: F401

# ruff: noqa: F811
SERVER = json.dumps({"command": [*SCRIPTED, "--served-model-name", "$(MODEL_NAME)"]})
NO_ERRORS = {"benchmark": "sums", "metric": "error_rate", "threshold": 0.1}
FILES = {"config.json": "{}", "model.safetensors": "good", "sub/vocab.txt": "a b", "optimizer.pt": "large"}


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """A store with a run that passed and one that failed, and the first one's attestation."""
    evalplane = Command(folder := tmp_path_factory.mktemp("signing"))
    write_files(folder / "weights", FILES)
    for name, rule, status in ("good", NO_ERRORS, 0), ("bad", {"benchmark": "sums", "threshold": 0.9}, 1):
        (folder / "gate.yaml").write_text(yaml.safe_dump({"required": [rule]}))
        flags = "-m", folder / "weights", "--set", f"model.server={SERVER}", "--gate", "gate.yaml", "--name", name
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
        (lambda outcome: outcome.gaps.append(Gap(kind="of-a-later-version", message="So.")), "not a whole pass"),
        (lambda outcome: setattr(outcome, "gaps", None), "is not an attestation"),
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


def run_and_pass(folder, name, model, *flags, server=SERVER):
    (folder / "gate.yaml").write_text(yaml.safe_dump({"required": [NO_ERRORS]}))
    evalplane = Command(folder)
    flags = *flags, "--set", f"model.server={server}"
    evalplane("run", evalplane.pack(), "-m", model, "--gate", "gate.yaml", "--name", name, *flags)
    return evalplane


def test_a_limited_run_needs_the_word_of_both_the_signer_and_the_verifier(scored, copy, tmp_path):
    run_and_pass(tmp_path, "short", copy, "--limit", "3")
    file, key = tmp_path / "a.json", scored / "gate.key"
    with pytest.raises(InputError, match=r"sums was scored with a limit of 3\. To accept that, add --allow limit"):
        sign(tmp_path, "short", "--file", file, key=key)
    sign(tmp_path, "short", "--file", file, "--allow", "limit", key=key)

    for flags in (), ("--allow", "sample"):
        with pytest.raises(NotVerified, match="short is not a whole pass"):
            verify(scored, copy, *flags, file=file)
    assert "Allowed: sums was scored with a limit of 3." in verify(scored, copy, "--allow", "limit", file=file)


def test_a_run_that_came_as_a_baselines_file_is_not_signed(scored, tmp_path):
    invoke("export", "good", "--store", scored / "store", "--file", file := tmp_path / "good.json")
    store = Store(str(tmp_path / "store"))
    RunFile.read(file).placed_in(store, "default").add_to(store)
    with pytest.raises(InputError, match="good came from a file"):
        sign(tmp_path, "good", "--file", tmp_path / "a.json", key=scored / "gate.key")


@pytest.mark.slow
def test_a_rescored_run_is_signed_for_the_weights_that_answered_and_keeps_its_gaps(scored, copy, tmp_path):
    evalplane = run_and_pass(tmp_path, "first", copy, "--set", "benchmarks.0.extraArgs=[--problems, a]")
    evalplane("rescore", "first", "--gate", "gate.yaml", "--name", "again")
    file, key = tmp_path / "a.json", scored / "gate.key"
    with pytest.raises(InputError, match="--allow extra-args"):
        sign(tmp_path, "again", "--file", file, key=key)
    sign(tmp_path, "again", "--file", file, "--allow", "extra-args", key=key)
    assert "passed the gate of again" in verify(scored, copy, "--allow", "extra-args", file=file)


@pytest.mark.slow
def test_a_hub_model_is_signed_as_the_hub_has_the_commit_that_was_scored(scored, copy, hub, tmp_path, monkeypatch):
    commit = hub.push("acme/llm", FILES | {".gitattributes": ""}, access="gated")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache-of-the-run"))
    monkeypatch.setenv("OUR_TOKEN", TOKEN)
    run_and_pass(tmp_path, "hub", "hf://acme/llm", "--credentials", "env:OUR_TOKEN")
    hub.push("acme/llm", FILES | {"model.safetensors": "later"})

    file = tmp_path / "a.json"
    signing = partial(sign, tmp_path, "hub", "--file", file, key=scored / "gate.key")
    with pytest.raises(InputError, match="Give a token in HF_TOKEN"):
        signing()
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    signing()
    cached = tmp_path / "hub-cache/models--acme--llm/snapshots" / commit
    assert "passed" in verify(scored, copy, file=file)
    assert "passed" in verify(scored, cached, file=file)
    (copy / "model.safetensors").write_text("later")
    with pytest.raises(NotVerified, match="is not what hub scored"):
        verify(scored, copy, file=file)

    for name in "modeling.py", "model.safetensors":
        (cached / name).write_text("evil")
        with pytest.raises(InputError, match=f"{name} is not as the hub has it"):
            signing()


@pytest.mark.slow
def test_of_a_hubs_gguf_files_only_the_one_that_was_served_is_signed(scored, hub, tmp_path, monkeypatch):
    from huggingface_hub import HfApi

    hub.push("acme/llm", files := {"q8.gguf": "scored", "q2.gguf": "never scored"})
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache-of-the-run"))
    server = json.dumps({"command": ["env", "GGUF=$(MODEL_PATH)/q8.gguf", *json.loads(SERVER)["command"]]})
    run_and_pass(tmp_path, "hub", "hf://acme/llm", server=server)
    HfApi(endpoint=hub.url).snapshot_download("acme/llm")
    sign(tmp_path, "hub", "--file", file := tmp_path / "a.json", key=scored / "gate.key")

    served = write_files(tmp_path / "served", files)
    assert "passed" in verify(scored, served / "q8.gguf", file=file)
    for other in served, served / "q2.gguf":
        with pytest.raises(NotVerified, match="is not what hub scored"):
            verify(scored, other, file=file)


@pytest.mark.slow
def test_the_small_model_is_signed_from_the_hub_and_a_download_of_it_is_accepted(scored, tmp_path, monkeypatch):
    from huggingface_hub import snapshot_download

    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    evalplane = run_and_pass(tmp_path, "small", f"hf://{small_model.NAME}")
    evalplane("sign", "small", "--key", scored / "gate.key", "--file", file := tmp_path / "a.json")
    served = snapshot_download(small_model.NAME, local_dir=tmp_path / "served", cache_dir=tmp_path / "hub-cache")
    assert "passed the gate of small" in verify(scored, served, file=file)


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


def test_an_attestation_is_found_in_a_registry_by_the_weights_digest(scored, copy, registry):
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
