"""Published packs and outside scores, on a cluster."""

import httpx

from tests.support.cluster.lab import jobs
from tests.support.command import primary


def test_outside_scores_reach_the_status_the_store_the_matrix_and_prometheus(release, cluster, evalplane, tmp_path):
    where = ("--cluster", "-n", cluster.namespace)
    evalplane("bench", "new", "rig", "--runner", "external")
    evalplane("bench", "publish", "rig", "--owner", "acme", *where)
    assert {"acme.rig", "gsm8k"} <= {row["name"] for row in evalplane.json(*where, "bench", "ls")}

    name = evalplane("external", "create", "--name", "acme.rig", "-m", "board", *where).stdout.strip()
    (tmp_path / "scores.csv").write_text("id,pass_rate\na,1\nb,0\nc,1\nd,1\n")
    submit = ("external", "submit", name, "--scores", "scores.csv", *where)
    assert primary(evalplane.json(*submit))["label"] == "Pass rate"

    run = cluster.get("evalrun", name)
    assert (run["status"]["phase"], run["status"]["score"]) == ("Succeeded", "0.75 (external)")
    assert jobs(cluster, run, gpu=False) == []
    assert len(evalplane.json("samples", name, *where)) == 4
    assert evalplane("matrix", "-o", "csv", *where).stdout.splitlines()[1] == "board,0.75,external"
    with evalplane.start("ui", "--port", 0, *where) as ui:
        try:
            url = ui.stdout.readline().strip()
            [row] = httpx.get(f"{url}api/matrix").json()["models"]
            detail = httpx.get(f"{url}api/results/acme.rig/{run['metadata']['uid']}").json()
        finally:
            ui.terminate()
    assert (row["cells"]["acme.rig"]["value"], row["runs"][0]["phase"]) == (0.75, "Succeeded")
    evalplane("report", name, "--html", "report.html", *where)
    written = (tmp_path / "report.html").read_text()
    assert f'data-route="results/acme.rig/{run["metadata"]["uid"]}"' in written and '"value":0.75' in written
    assert [score for _, _, score, _ in detail["problems"]] == [1, 0, 1, 1]
    assert "takes no scores" in evalplane(*submit, status=2).stderr
    exported = httpx.get(f"http://{release.metrics_address}/metrics").text.splitlines()
    assert [line.split()[-1] for line in exported if line.startswith("evalplane_score{") and "acme.rig" in line] == [
        "0.75"
    ]
