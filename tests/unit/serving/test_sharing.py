import pytest

from evalplane.api.errors import Fault, Reason
from evalplane.api.status import ModelIdentity
from evalplane.serving import launch, sharing
from evalplane.serving.adapters import LoraAdapter
from evalplane.serving.replica_api import UNREACHABLE, ReplicaApi
from evalplane.testing import ScriptedServer
from tests.support.adapters import write_adapter
from tests.support.model_plans import plan_for

IDENTITY = ModelIdentity(scope="model-1", weights="c0ffee")
MODEL = {"source": "hf://acme/llm", "adapter": "pvc://tuning/1"}
Q, V, HEAD = "self_attn.q_proj", "self_attn.v_proj", "model.lm_head"


@pytest.mark.parametrize(
    ("change", "shared"),
    [
        ({"adapter": "pvc://tuning/2", "name": "second"}, True),
        ({"source": "hf://acme/llm@main"}, True),
        ({"source": "hf://acme/other"}, False),
        ({"gpus": 2}, False),
        ({"server": {"args": ["--dtype", "float16"]}}, False),
        ({"credentialsRef": "env:ANOTHER"}, False),
    ],
)
def test_runs_share_a_server_only_if_they_would_start_the_same_one(change, shared):
    one, other = (sharing.sharing_key(plan_for(**model), IDENTITY) for model in (MODEL, MODEL | change))
    assert (one == other) == shared


@pytest.mark.parametrize(
    ("adapter", "room", "fits"),
    [
        ((8, {Q}), (4, {Q, V}), True),
        ((9, {Q}), (8, {Q}), False),
        ((8, {Q, V}), (8, {Q}), False),
        ((8, {Q, HEAD}), (8, {Q}), False),
        ((8, {Q}), (8, {Q, HEAD}), False),
        ((8, {V, HEAD}), (8, {HEAD}), True),
        ((8, set()), (8, {Q}), False),
    ],
)
def test_an_adapter_fits_a_server_that_wraps_its_layers_at_its_rank(adapter, room, fits):
    assert LoraAdapter(*adapter).fits(LoraAdapter(*room)) == fits


def test_a_shared_server_starts_with_no_adapter_and_the_runs_arguments_come_last():
    plan = plan_for(**MODEL, server={"args": ["--max-loras", "2"]})
    how = sharing.guarded(sharing.adapter_server(plan, IDENTITY, LoraAdapter(12, {Q, V})), launch.POD, "/own")
    line = " ".join(how.args)
    assert line.startswith(
        "acme/llm --enable-lora --max-lora-rank 16 --lora-target-modules q_proj v_proj --max-loras 4"
    )
    assert "--max-loras 2" in line and "--served-model-name base" in line and "--lora-modules" not in line
    assert how.env["PYTHONPATH"] == "/scratch/guard:/own"


@pytest.mark.parametrize("server", [{"args": ["-dp", "2"]}, {"args": ["--api-server-count=2"]}, {"command": ["x"]}])
def test_some_servers_cannot_be_given_adapters(server):
    assert sharing.can_change_while_running(plan_for(**MODEL))
    assert not sharing.can_change_while_running(plan_for(**MODEL, server=server))


async def test_a_refused_adapter_is_told_from_a_replica_that_is_at_fault(tmp_path):
    good, bad = str(write_adapter(tmp_path / "good", 1)), str(write_adapter(tmp_path / "bad", 2, use_dora=True))
    with ScriptedServer(model="base", api_key="key") as server:
        replica = ReplicaApi(server.url, "key")
        for _ in range(2):
            await replica.load_adapter("good", good)
        with pytest.raises(Fault, match=r"spec\.model\.adapter: .*DoRA") as caught:
            await replica.load_adapter("bad", bad)
        assert caught.value.reason == Reason.MODEL_LOAD_FAILED
        assert await replica.adapters() == {"good": good}
        with pytest.raises(UNREACHABLE):
            await ReplicaApi(server.url, "another key").load_adapter("good", good)
