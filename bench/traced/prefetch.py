"""Prints the microseconds that a training step takes when a side stream uploads its pinned batch."""

import importlib
import sys
import time

torch = importlib.import_module("torch")
steps = int(sys.argv[1])
model = torch.nn.Sequential(torch.nn.Linear(256, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 10)).cuda()
optimiser = torch.optim.AdamW(model.parameters())
batch, labels = torch.rand(256, 256).pin_memory(), torch.zeros(256, dtype=torch.long, device="cuda")
side, main = torch.cuda.Stream(), torch.cuda.current_stream()


def train(count: int) -> None:
    for _ in range(count):
        with torch.cuda.stream(side):
            inputs = batch.cuda(non_blocking=True)
        main.wait_stream(side)
        inputs.record_stream(main)
        loss = torch.nn.functional.cross_entropy(model(inputs), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()


train(20)
start = time.perf_counter()
train(steps)
print("each", (time.perf_counter() - start) / steps * 1e6)
