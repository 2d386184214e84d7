"""The evalkit image: both simulators and cocotb work in the sandbox, in a restricted pod."""

from tests.support.cluster.images import reference

PROBE = """
from pathlib import Path
from evalplane.runners.rtl.compose import run_tests
from evalplane.runners.rtl.simulator import find_icarus
from evalplane.runners.sandbox import Sandbox

TESTS = {
    "docker-compose.yml": "services: {direct: {command: pytest /src/test_runner.py}}",
    "src/test_runner.py": '''
import cocotb
from cocotb.triggers import Timer
from cocotb_tools.runner import get_runner

@cocotb.test()
async def is_one(dut):
    await Timer(1)
    assert dut.y.value == 1

def test_runner():
    runner = get_runner("icarus")
    runner.build(sources=["/code/rtl/top.sv"], hdl_toplevel="top", always=True)
    runner.test(hdl_toplevel="top", test_module="test_runner")
''',
}
with Sandbox(Path("/tmp")) as sandbox:
    old, new = find_icarus(12, sandbox), find_icarus(13, sandbox)
    designs = [{"rtl/top.sv": f"module top(output y); assign y = {y}; endmodule"} for y in (1, 0)]
    print(old.version, new.version, *(run_tests(TESTS, design, new, 60).flaw for design in designs), sep=", ")
"""


def test_the_evalkit_image_simulates_in_a_restricted_pod(image_values, cluster):
    cluster.run_pod(reference(image_values, "evalkit"), "python", "-c", PROBE)

    assert cluster.logs("probe").strip() == "Icarus Verilog 12.0, Icarus Verilog 13.0, None, mismatch"
