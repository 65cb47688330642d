"""Times reductions of a resident float32 tensor against PyTorch's own."""

import contextlib
import ctypes
import math

import harness
import libferry
from harness import Contender, Table, require
from libferry import Stat
from tensors import finish, torch, wrap

TARGET = 0.85
COLUMNS = 16384
SUM_TOLERANCE = 1e-13  # of the sum of magnitudes
STD_TOLERANCE = 1e-9
FIVE_STATS = Stat.SUM | Stat.MIN | Stat.MAX | Stat.MEAN | Stat.STD


def cuda_state() -> tuple[int, int | None]:
    """PyTorch's current device, and this thread's current context as the driver sees it."""
    context = ctypes.c_void_p()
    code = ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context))
    require(code == 0, f"cuCtxGetCurrent gave error {code}")
    return torch.cuda.current_device(), context.value


class Races:
    """Each method returns ferry's median seconds and PyTorch's, having checked ferry's result."""

    def __init__(self, ferry: libferry.Context, matrix: torch.Tensor, rounds: int) -> None:
        self.ferry, self.matrix, self.rounds = ferry, matrix, rounds
        self.flat = matrix.view(-1)
        self.stats = libferry.Stats()
        # The reference is worked out in float64, on a copy that is dropped before any timing.
        exact = matrix.double()
        self.sum, self.std = exact.sum().item(), exact.std(unbiased=False).item()
        self.axis_sums = [exact.sum(axis) for axis in range(2)]
        exact.abs_()
        self.tolerance = SUM_TOLERANCE * exact.sum().item()
        self.axis_tolerances = [SUM_TOLERANCE * exact.sum(axis) for axis in range(2)]

    def check_whole(self, stats: Stat) -> None:
        got, count = self.stats, self.flat.numel()
        expected = {
            Stat.SUM: (got.sum.real, self.sum, self.tolerance),
            Stat.MIN: (got.min.real, self.flat.min().item(), 0),
            Stat.MAX: (got.max.real, self.flat.max().item(), 0),
            Stat.MEAN: (got.mean, self.sum / count, self.tolerance / count),
            Stat.STD: (got.std, self.std, STD_TOLERANCE * self.std),
        }
        for stat, (value, want, tolerance) in expected.items():
            if stat in stats:
                require(abs(value - want) <= tolerance, f"{stat.name} is {value!r}, not {want!r}")

    def ferry_whole(self, stats: Stat) -> Contender:
        array = wrap(self.ferry, self.flat)
        return Contender(
            run=lambda: self.ferry.reduce(array, stats, self.stats),
            poison=self.stats.poison,
            check=lambda: self.check_whole(stats),
        )

    def whole_sum(self) -> list[float]:
        baseline = Contender(lambda: torch.sum(self.flat).item())
        return harness.race([self.ferry_whole(Stat.SUM), baseline], self.rounds)

    def five_stats(self) -> list[float]:
        def fewest_passes() -> object:
            """Two fused kernels and one wait. The sum follows from the mean."""
            std_mean = torch.std_mean(self.flat, unbiased=False)
            return torch.stack((*torch.aminmax(self.flat), *std_mean)).tolist()

        return harness.race([self.ferry_whole(FIVE_STATS), Contender(fewest_passes)], self.rounds)

    def axis_sum(self, axis: int) -> list[float]:
        want = self.axis_sums[axis]
        ours, theirs = torch.empty_like(want), torch.empty_like(want, dtype=torch.float32)
        array, outputs = wrap(self.ferry, self.matrix), {Stat.SUM: wrap(self.ferry, ours)}

        def poison() -> None:
            ours.fill_(math.nan)
            finish(self.matrix)

        def check() -> None:
            right = (ours - want).abs() <= self.axis_tolerances[axis]
            require(bool(right.all()), f"{int((~right).sum())} sums along axis {axis} are wrong")

        def baseline() -> None:
            torch.sum(self.matrix, axis, out=theirs)
            finish(self.matrix)

        ferry = Contender(lambda: self.ferry.reduce_axes(array, [axis], outputs), poison, check)
        return harness.race([ferry, Contender(baseline)], self.rounds)


def measure(table: Table) -> None:
    flags = harness.parser(__doc__, rounds=51)
    flags.add_argument("--bytes", type=harness.size, default="2G", help="the tensor's size")
    flags.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="where it lives")
    args = flags.parse_args()
    on_gpu = args.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        print("skipped: PyTorch finds no CUDA device")
        return

    torch.manual_seed(0)
    rows = max(1, args.bytes // (4 * COLUMNS))
    matrix = torch.randn(rows, COLUMNS, dtype=torch.float32, device=args.device)
    count = 4 * matrix.numel()
    sum_before = torch.sum(matrix).item()
    state_before = cuda_state() if on_gpu else None

    name = torch.cuda.get_device_name() if on_gpu else "cpu"
    print(f"{name}: {harness.size_text(count)} of float32 against PyTorch {torch.__version__}")
    table.head()
    ferry = libferry.Context(args.build, args.threads or 0, args.chunk or 0)
    with contextlib.closing(ferry):
        races = Races(ferry, matrix, args.rounds)
        table.row("sum", count, races.whole_sum(), TARGET)
        table.row("sum,min,max,mean,std", count, races.five_stats())
        for axis in range(2):
            table.row(f"{rows}x{COLUMNS} axis {axis}", count, races.axis_sum(axis), TARGET)
        require(not on_gpu or cuda_state() == state_before, "jobs changed the device or context")
    require(not on_gpu or cuda_state() == state_before, "closing changed the device or context")
    require(torch.sum(matrix.clone()).item() == sum_before, "PyTorch's own sum has changed")
    print("PyTorch still works, on the same device and context")


if __name__ == "__main__":
    harness.main(measure)
