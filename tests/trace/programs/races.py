"""`races.py racy [CASE…]` runs each race of PyTorch and CuPy once, and `races.py cured [CASE…]` their cures."""

import sys

import cupy
import numpy
import torch

N = 1 << 20
CURED = sys.argv[1] == "cured"
side, main = torch.cuda.Stream(), torch.cuda.current_stream()


def sevens(count: int = N) -> torch.Tensor:
    return torch.full((count,), 7.0, device="cuda")


def download() -> float:
    host = sevens().to("cpu", non_blocking=True)  # site: download queued
    if CURED:
        main.synchronize()
    return float(host[0].item())  # site: download


def scalar() -> float:
    host = sevens().max().to("cpu", non_blocking=True)  # site: scalar queued
    if CURED:
        sevens(1).item()
    return float(host)  # site: scalar


def upload() -> float:
    host = torch.full((N,), 7.0, pin_memory=not CURED)
    on_device = host.to("cuda", non_blocking=True)  # site: upload queued
    host.zero_()  # site: upload
    return float(on_device[0].item())


def dropped() -> float:
    out, x = torch.zeros(N, device="cuda"), sevens()
    side.wait_stream(main)
    with torch.cuda.stream(side):
        out.copy_(x)  # site: dropped queued
    if CURED:
        x.record_stream(side)
    del x  # site: dropped released
    others = [torch.zeros(N, device="cuda") for _ in range(8)]  # site: dropped
    others[0][0].item()
    torch.cuda.synchronize()
    return float(out[0].item())


def dropped_factor() -> float:
    x = torch.full((256, 256), 0.5, device="cuda")
    side.wait_stream(main)
    with torch.cuda.stream(side):
        out = x @ x  # site: dropped-factor queued
    if CURED:
        main.wait_stream(side)
    del x
    others = [torch.zeros(256, 256, device="cuda") for _ in range(8)]  # site: dropped-factor
    others[0][0, 0].item()
    torch.cuda.synchronize()
    return float(out[0, 0].item()) - 57


def result() -> float:
    out = torch.zeros(N, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        out.fill_(7)  # site: result queued
    if CURED:
        main.wait_stream(side)
    return float(out[0].item())  # site: result


def product() -> float:
    x = torch.ones(7, 7, device="cuda")
    side.wait_stream(main)
    with torch.cuda.stream(side):
        out = x @ x  # site: product queued
    if CURED:
        main.wait_stream(side)
    total = out.sum()  # site: product
    torch.cuda.synchronize()
    return float(total.item()) / 49


def array() -> float:
    host = numpy.frombuffer(cupy.cuda.alloc_pinned_memory(4 * N), numpy.float32, N)
    cupy.full(N, 7, dtype=numpy.float32).get(out=host, blocking=CURED)  # site: array queued
    return float(host[0])  # site: array


def train() -> float:
    """Prefetches on a side stream from a loader's pinned batches, and then replays a graph."""
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(3, 16, 3), torch.nn.BatchNorm2d(16), torch.nn.ReLU(), torch.nn.Flatten(2)]
    attention = torch.nn.TransformerEncoderLayer(196, 4, 64, batch_first=True)
    model = torch.nn.Sequential(*layers, attention, torch.nn.Flatten(), torch.nn.Linear(16 * 196, 10)).cuda()
    optimiser = torch.optim.AdamW(model.parameters())
    data = torch.utils.data.TensorDataset(torch.rand(640, 3, 16, 16), torch.zeros(640, dtype=torch.long))
    mean, losses = torch.full((1, 3, 1, 1), 0.5, device="cuda"), []
    side.wait_stream(main)
    ready = None
    for images, labels in torch.utils.data.DataLoader(data, 16, num_workers=2, pin_memory=True):
        with torch.cuda.stream(side):
            following = images.cuda(non_blocking=True).sub_(mean), labels.cuda(non_blocking=True)
        if ready is not None:
            with torch.autocast("cuda", torch.bfloat16):
                loss = torch.nn.functional.cross_entropy(model(ready[0]), ready[1])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.detach().to("cpu", non_blocking=True))
        main.wait_stream(side)
        ready = following
        for tensor in ready:
            tensor.record_stream(main)
    total, graph = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total += 1
    for _ in range(7):
        graph.replay()
    return float(total.item()) * bool(losses[-1] < losses[0])


RACES = [download, scalar, upload, dropped, dropped_factor, result, product, array]
for case in [globals()[name] for name in sys.argv[2:]] or RACES:
    print(case.__name__, "right" if case() == 7 else "wrong")
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
