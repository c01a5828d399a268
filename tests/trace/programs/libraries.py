"""Python programs to trace on a GPU. Usage: libraries.py CASE. Tests find lines by their `site:` comments."""

import importlib
import sys


def bindings() -> None:
    runtime = importlib.import_module("cuda.bindings.runtime")
    pool = [runtime.cudaStreamCreate()[1] for _ in range(50)]  # site: kept
    for _ in range(100):
        runtime.cudaStreamCreate()  # site: bindings
    for step in range(2000):
        runtime.cudaStreamSynchronize(pool[step % 50])


def cupy() -> None:
    cp = importlib.import_module("cupy")
    for _ in range(100):
        cp.cuda.Stream().synchronize()  # site: collected
        float((cp.arange(1000) * 2).sum())
        cp.cuda.runtime.streamCreate()  # site: raw


def streams() -> None:
    torch = importlib.import_module("torch")
    for _ in range(1000):
        torch.cuda.Stream()  # site: torch-pool


def train() -> None:
    torch = importlib.import_module("torch")
    nn = torch.nn
    layers = [nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 30 * 30, 256), nn.ReLU(), nn.Linear(256, 10)]
    model = nn.Sequential(*layers).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(200):
        images = torch.randn(64, 3, 32, 32).pin_memory().cuda(non_blocking=True)
        loss = nn.functional.cross_entropy(model(images), torch.randint(10, (64,), device="cuda"))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()


globals()[sys.argv[1]]()
