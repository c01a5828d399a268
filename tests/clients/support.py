import os
import subprocess
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
CASES = TOP / "fixtures/cases"
BINARY = Path(os.environ.get("GPULINT") or Path(os.environ.get("CARGO_TARGET_DIR", TOP / "target")) / "debug/gpulint")

LEAK = """\
void work() {
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  cudaStreamSynchronize(stream);
}
"""
CURED = LEAK.replace("Synchronize", "Destroy")
MISMATCH = """\
void probe(size_t n) {
  void *p;
  cudaMallocHost(&p, n);
  cudaFree(p);
}
"""


def run(*command: str | Path, cwd: Path) -> subprocess.CompletedProcess[str]:
    """Standard error is merged into standard output."""
    return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)


def succeed(*command: str | Path, cwd: Path) -> str:
    done = run(*command, cwd=cwd)
    assert done.returncode == 0, done.stdout
    return done.stdout
