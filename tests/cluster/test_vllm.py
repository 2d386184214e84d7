"""A run whose server pod is real vLLM, started as the chart's own vLLM image would be."""

import json
import shutil
import sys

import pytest

from tests.support import needs, real_vllm, small_model
from tests.support.cluster import images
from tests.support.cluster.lab import SMALL, ended, resource, secret
from tests.support.cluster.waiting import wait_until
from tests.support.polling import HTTP
from tests.support.s3 import S3Server

pytestmark = pytest.mark.slow

PROBLEMS = 2


@pytest.fixture(scope="session")
def vllm_image():
    return images.publish_vllm()


def gpu_jobs(cluster):
    def has_gpu(job):
        return "nvidia.com/gpu" in job["spec"]["template"]["spec"]["containers"][0]["resources"].get("limits", {})

    return [job["metadata"]["name"] for job in cluster.list("jobs") if has_gpu(job)]


def test_a_run_on_vllm_succeeds_and_gives_its_gpu_back(vllm_image, release, cluster, tmp_path):
    cluster.volume("data", needs.data())
    cluster.volume("models", small_model.copy(tmp_path / "smol"))
    # The node's GPUs are pretend ones, so the arguments are those for a CPU.
    arguments = [*real_vllm.CPU_ARGS, "--enforce-eager", "--max-model-len", "2048"]
    env = [{"name": name, "value": value} for name, value in real_vllm.CPU_ENV.items()]
    manifest = resource(
        "EvalRun",
        "real",
        model={"source": "pvc://models", "server": {"args": arguments}},
        benchmarks=[{"name": name, "sample": PROBLEMS, "numFewshot": 0} for name in ("gsm8k", "mmlu")],
        generation={"maxTokens": 12},
        pods={"runner": SMALL, "server": {"env": env}},
    )

    with release.configured({"images": {"vllm": vllm_image}, "runs": {"dataMirror": {"claim": "data"}}}):
        cluster.apply(manifest)
        wait_until(lambda: gpu_jobs(cluster), "the server's Job", timeout=600)
        status = ended(cluster, "real", timeout=1500)["status"]
        assert status["phase"] == "Succeeded", status
        wait_until(lambda: not gpu_jobs(cluster), "the server's Job to go")

    assert [(result["samples"], result["errors"]) for result in status["results"]] == [(PROBLEMS, 0)] * 2
    assert vllm_image["digest"] in status["provenance"]["model"]["engine"]


def write_adapters(folder, seeds):
    """Returns, by name, a function from a prompt to the log-probabilities of A to D that peft gives."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(small_model.folder())
    choices = [tokenizer.encode(f" {letter}")[0] for letter in "ABCD"]

    def write(name, seed):
        base = transformers.AutoModelForCausalLM.from_pretrained(small_model.folder(), dtype="float32")
        network = small_model.write_adapter(base, folder / name, seed, ["q_proj", "v_proj"])

        @torch.no_grad()
        def logprobs(prompt):
            return network(torch.tensor([tokenizer.encode(prompt)])).logits[0, -1].log_softmax(-1)[choices].tolist()

        return logprobs

    return {name: write(name, seed) for name, seed in seeds.items()}


def write_misshapen(origin, target):
    """An adapter of another base, whose layers are narrower."""
    from safetensors.torch import load_file, save_file

    weights = shutil.copytree(origin, target) / "adapter_model.safetensors"
    tensors = load_file(weights)
    save_file({name: each[:, :100].clone() if "lora_A" in name else each for name, each in tensors.items()}, weights)


def test_adapters_from_a_volume_and_a_bucket_share_one_start_of_vllm(vllm_image, release, cluster, tmp_path):
    models = tmp_path / "models"
    small_model.copy(models / "base")
    in_peft = write_adapters(models, {"first": 1, "second": 2})
    write_misshapen(models / "first", models / "misshapen")
    for path in models.rglob("*"):
        path.chmod(0o755)
    cluster.volume("data", needs.data())
    cluster.volume("models", models)
    facts = resource("Benchmark", "facts", runner="lm-eval", suites=["mmlu_world_religions"], numFewshot=0, limit=2)
    arguments = [*real_vllm.CPU_ARGS, "--enforce-eager", "--max-model-len", "2048"]

    def run(name, adapter):
        server = {"args": arguments, "idleTimeout": "10m"}
        model = {"source": "pvc://models/base", "adapter": adapter, "pool": {}, "server": server}
        pods = {"runner": SMALL, "server": {"env": env}}
        return resource("EvalRun", name, model=model, benchmarks=[{"name": "facts"}], pods=pods)

    with (
        S3Server(tmp_path / "s3", host=cluster.host_address) as s3,
        release.configured({"images": {"vllm": vllm_image}, "runs": {"dataMirror": {"claim": "data"}}}),
    ):
        bucket = s3.bucket()
        for file in (models / "second").iterdir():
            bucket.store().put(f"second/{file.name}", file)
        env = [{"name": name, "value": value} for name, value in real_vllm.CPU_ENV.items()]
        env += [{"name": "PYTHONPATH", "value": "/opt/vllm"}]  # The image sets it.
        env += [{"name": name, "valueFrom": {"secretKeyRef": {"name": "s3", "key": name}}} for name in bucket.env]
        cluster.apply(facts, secret("s3", **bucket.env), run("first", "pvc://models/first"))
        cluster.apply(run("misshapen", "pvc://models/misshapen"))
        statuses = {name: ended(cluster, name, timeout=900)["status"] for name in ("first", "misshapen")}
        assert statuses["first"]["phase"] == "Succeeded", statuses["first"]
        (pod,) = cluster.list("pods", "app.kubernetes.io/component=server")
        cluster.apply(run("second", f"{bucket.url}/second"))
        assert (status := ended(cluster, "second", timeout=600)["status"])["phase"] == "Succeeded", status

        (same,) = cluster.list("pods", "app.kubernetes.io/component=server")
        assert same["metadata"]["uid"] == pod["metadata"]["uid"]
        assert statuses["misshapen"].get("failure", {}).get("reason") == "ModelLoadFailed", statuses["misshapen"]
        keyless = HTTP.post(f"http://{pod['status']['podIP']}:8000/adapters", json={"name": "x", "src": "/scratch"})
        assert keyless.status_code == 401
        for name, other in ("first", "second"), ("second", "first"):
            command = sys.executable, "-m", "evalplane", "--cluster", "-n", cluster.namespace, "samples", name
            samples = json.loads(cluster.run(*command, "-o", "json").stdout)
            assert len(samples) == 2
            for sample in samples:
                assert sample["logprobs"] == pytest.approx(in_peft[name](sample["prompt"]), abs=real_vllm.ROUNDING)
                assert sample["logprobs"] != pytest.approx(in_peft[other](sample["prompt"]), abs=real_vllm.ROUNDING)
