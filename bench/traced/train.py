"""Prints the microseconds that one training step takes. Usage: train.py STEPS

The model is small, so the step is bound by the CPU's calls to CUDA, where a tracer costs most.
"""

import importlib
import sys
import time

torch = importlib.import_module("torch")
nn = torch.nn
layers = [nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 30 * 30, 256), nn.ReLU(), nn.Linear(256, 10)]
model = nn.Sequential(*layers).cuda()
optimizer = torch.optim.Adam(model.parameters())


def train(steps: int) -> None:
    for _ in range(steps):
        images, labels = torch.randn(64, 3, 32, 32, device="cuda"), torch.randint(10, (64,), device="cuda")
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()


train(3)
count = int(sys.argv[1])
start = time.perf_counter()
train(count)
print("each", (time.perf_counter() - start) * 1e6 / count)
