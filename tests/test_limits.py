"""Requests past a limit are refused by name, in a process that has little memory to take."""

import json
import subprocess
import sys

import pytest

# Each would take from 17 GB to terabytes.
SCRIPT = """
import json, resource, zipfile
import numpy as np
import jaxbss
from jaxbss.cli.app import main

x = np.random.default_rng(0).laplace(size=(60_000, 16)).astype(np.float32)
jaxbss.separate(x[:1000, :2], "pca")  # so that the threads have started
mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + 3 * 10**9,) * 2)
endless = lambda *shape: np.broadcast_to(np.int8(1), shape)

with zipfile.ZipFile("bomb.npz", "w") as archive:
    archive.writestr("header.npy", b"")
    archive.filelist[0].file_size = 10**11
greedy = jaxbss.FastMNMF(window=16, bases=256, iterations=1)
requests = {
    "samples": lambda: jaxbss.separate(endless(10**10, 2), "auxiva"),
    "values": lambda: jaxbss.separate(endless(10**8, 64), "picard"),
    "channels": lambda: jaxbss.separate(endless(10**5, 2000), "picard"),
    "taps": lambda: jaxbss.separate(x, "decorrelation", taps=4096),
    "particles": lambda: jaxbss.separate(x[:99], "nsica-smc", particles=10**5, lag=1000),
    "chains": lambda: jaxbss.separate(x, "nsica-gibbs", chains=64),
    "stream": lambda: jaxbss.OnlineIVA(window=2**18).init(16),
    "settings": lambda: jaxbss.separate(np.tile(x[:, :2], (70, 1)), greedy, sources=8),
    "saved": lambda: jaxbss.load("bomb.npz"),
}
said = {}
for name, request in requests.items():
    try:
        request()
    except jaxbss.InputError as error:
        said[name] = str(error)
print(json.dumps(said), flush=True)

# Within the limits, but not within this process's.
np.save("x.npy", x.reshape(-1, 2))
main("separate x.npy -o out --method fastmnmf --sources 8 --set window=16 "
     "--set bases=256 --set iterations=1".split())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_each_is_refused_before_it_takes_the_memory(tmp_path):
    run = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.stdout, run.stderr
    said = json.loads(run.stdout.splitlines()[0])
    assert len(said) == 9 and all("limit" in text or "at most" in text for text in said.values())
    assert run.stderr.endswith(
        "There is not enough memory. Use fewer samples or channels, or free some.\n"
    )
