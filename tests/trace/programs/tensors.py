"""Training loops that keep something at each step, or nothing. Usage: tensors.py CASE."""

import importlib
import sys
import threading
from typing import Any

kept: list[Any] = []


def with_torch(case: str) -> None:
    torch = importlib.import_module("torch")
    nn = torch.nn
    model = nn.Sequential(nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1024)).cuda()
    optimiser = torch.optim.Adam(model.parameters())
    local = []
    kept.append(torch.zeros(1, 1024, device="cuda"))
    for step in range(300):
        rows = 64 + step * 37 % 448 if case == "ragged" else 512
        y = model(torch.randn(rows, 1024, device="cuda"))
        optimiser.zero_grad()
        y.square().mean().backward()  # site: backward
        optimiser.step()
        if case == "outputs":
            kept.append(y.detach() * 2)  # site: outputs
        elif case == "small":
            kept.append(torch.ones(256, device="cuda"))  # site: small
        elif case == "gradients":
            kept.append(model[0].weight.grad)
        elif case == "concatenated":
            kept[0] = torch.cat([kept[0], y.detach()[:16]])  # site: concatenated
        elif case == "local":
            local.append(y.detach() * 2)  # site: local


def loaded() -> None:
    torch = importlib.import_module("torch")
    kept.append(torch.nn.Sequential(*[torch.nn.Linear(512, 512) for _ in range(100)]).cuda())


def streams() -> None:
    """CuPy's pool keeps a block for each stream that it has seen."""
    cp = importlib.import_module("cupy")
    for _ in range(100):
        with cp.cuda.Stream() as stream:
            kept.append(stream)
            cp.ones(1 << 20).sum()  # site: per-stream


def with_cupy(case: str) -> None:
    cp = importlib.import_module("cupy")

    def work() -> None:
        for _ in range(100):
            x = cp.ones(1 << 18) * 2  # site: cupy-temporary
            kept.append(x + 1)  # site: cupy-kept
            float(x.sum())

    for _ in range(5):
        worker = threading.Thread(target=work)
        worker.start()
        worker.join()
        if case == "cupy-clean":
            # On another thread than the one that made them.
            kept.clear()


if sys.argv[1] == "loaded":
    loaded()
elif sys.argv[1] == "streams":
    streams()
else:
    (with_cupy if sys.argv[1].startswith("cupy") else with_torch)(sys.argv[1])
