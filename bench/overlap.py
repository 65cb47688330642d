"""Whether two jobs share a device: by the wall clock, and by the device's own in a trace."""

import json
import time
from collections.abc import Callable
from pathlib import Path

import harness
import libferry
from harness import Table, require
from tensors import REST_SECONDS, Expected, noise, torch, wrap

SPEEDUP_TARGET = 1.5  # two equal jobs can reach 2
SHARED_TARGET = 0.5  # of the shorter kernel's time
ROUNDS = 7

# Long chains of dependent steps on a few elements, which leave nearly all of a GPU idle. Powers
# modulo a prime give their exact results at once.
COUNT, STEPS, PRIME = 64, 300_000, 2**31 - 1
CHAIN = """
FERRY_ELEMENT(int64_t seed, int64_t *out, FERRY_PARAM int32_t steps)
{
    uint64_t x = seed;
    for (int32_t step = 0; step < steps; step++)
        x = x * FACTOR % 2147483647u;
    *out = x;
}
"""
KERNELS: dict[str, Callable[[int], int]] = {
    CHAIN.replace("FACTOR", "x"): lambda seed: pow(seed, pow(2, STEPS, PRIME - 1), PRIME),
    CHAIN.replace("FACTOR", "seed"): lambda seed: pow(seed, STEPS + 1, PRIME),
}


def kernel_spans(trace: Path, device: str) -> list[tuple[float, float]]:
    """When the longest kernel of each of the device's tracks began and ended, longest first."""
    events = json.loads(trace.read_text())["traceEvents"]
    processes = {
        event["pid"]
        for event in events
        if event["name"] == "process_name" and event["args"]["name"].startswith(device)
    }
    steps = [event for event in events if event["name"] == "kernel" and event["pid"] in processes]
    longest: dict[int, tuple[float, float]] = {}
    for step in sorted(steps, key=lambda step: -step["dur"]):
        longest.setdefault(step["tid"], (step["ts"], step["ts"] + step["dur"]))
    return list(longest.values())


def measure(table: Table, ferry: libferry.Context, device: str, trace: Path) -> None:
    seeds = torch.randint(2, PRIME, (COUNT,))
    want = torch.tensor([[result(seed) for seed in seeds.tolist()] for result in KERNELS.values()])
    expected = Expected(torch.empty_like(want), want, 0, 0)
    source = wrap(ferry, seeds)
    jobs = [(wrap(ferry, row), text) for row, text in zip(expected.output, KERNELS, strict=True)]

    def in_turn() -> None:
        for output, text in jobs:
            ferry.wait(ferry.submit(output, text, source, steps=STEPS))

    def together() -> None:
        for job in [ferry.submit(output, text, source, steps=STEPS) for output, text in jobs]:
            ferry.wait(job)

    contenders = [expected.contender("a job", run) for run in (in_turn, together)]
    apart, at_once = harness.race(contenders, ROUNDS)
    speedup = apart / at_once
    print(
        f"{device}: two jobs take {1e3 * apart:.1f} ms in turn and {1e3 * at_once:.1f} together:",
        f"{speedup:.2f} x, target {SPEEDUP_TARGET} {table.judge(speedup >= SPEEDUP_TARGET)}",
    )

    with ferry.tracing(trace):
        together()
    spans = kernel_spans(trace, device)[:2]
    require(len(spans) == 2, f"the trace has kernels on {len(spans)} tracks of {device}")
    starts, ends = zip(*spans, strict=True)
    longer, shorter = (end - start for start, end in spans)
    shared = max(0, min(ends) - max(starts)) / shorter
    print(
        f"  traced kernels of {longer / 1e3:.1f} and {shorter / 1e3:.1f} ms overlap:",
        f"{shared:.2f}, target {SHARED_TARGET} {table.judge(shared >= SHARED_TARGET)}",
    )


def trace_staged_map(ferry: libferry.Context, size: int, trace: Path) -> None:
    """Records a warm map of ordinary memory, in which copies and kernels should overlap."""
    x = noise(size // 4, device="cpu")
    exact = x.double()
    expected = Expected(torch.empty_like(x), exact.sin() * exact.exp())
    job = wrap(ferry, expected.output), "sin(a)*exp(a)", wrap(ferry, x)
    ferry.map(*job)
    expected.poison()
    time.sleep(REST_SECONDS)
    with ferry.tracing(trace):
        ferry.map(*job)
    expected.check("the traced map")
