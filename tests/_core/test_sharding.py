import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

STORED, STREAMED = "10000000", "20000"


def start(devices, *arguments):
    return subprocess.Popen(
        [sys.executable, "-m", "tests._core.on_devices", *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)},
        stderr=subprocess.PIPE,
        text=True,
    )


def assert_succeed(*processes):
    try:
        for process in processes:
            errors = process.communicate(timeout=240)[1]
            assert process.returncode == 0, errors
    finally:
        for process in processes:
            process.kill()


@pytest.mark.parametrize(("axes", "memory"), [("automatic", STREAMED), ("explicit", STORED)])
def test_four_devices_give_one_devices_answer_without_moving_rows(axes, memory):
    assert_succeed(start(4, axes, memory))


def test_two_processes_give_one_devices_answer():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    assert_succeed(*(start(2, "automatic", STORED, address, rank) for rank in "01"))
