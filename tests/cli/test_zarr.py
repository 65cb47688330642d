"""Reading Zarr: drawn stores against zarr-python and the specification, and public stores."""

import numpy as np
import pytest
from harness import DATA, computed, document, reduce
from zarr_files import (
    BIG,
    BYTES,
    CRC32C,
    GZIP,
    SEED,
    TRIALS,
    TYPES,
    noise,
    random_index,
    sharding,
    transpose,
    write_3,
    zarr_python,
)


def check_reads(rng, path, want):
    index, words = random_index(rng, want.shape)
    budget = ["--host-memory", "12M"] * (rng.random() < 0.3)
    for name, part in (path, want), (f"{path}[{words}]", want[index]):
        got = computed("copy", name, "--threads", rng.integers(1, 6), *budget)
        assert got.dtype == want.dtype.newbyteorder("="), name
        assert got.shape == np.shape(part), name
        np.testing.assert_array_equal(got, part, err_msg=name)


def draw_array(rng, types=TYPES, least_rank=0):
    """An array with a stretch of its fill value, its chunks, and that value."""
    shape = tuple(map(int, rng.integers(1, 14, rng.integers(least_rank, 4))))
    array = noise(rng, shape, rng.choice(types))
    fill = noise(rng, (), array.dtype).item()
    array[tuple(slice(rng.integers(0, n + 1)) for n in shape)] = fill
    return array, tuple(int(rng.integers(1, n + 3)) for n in shape), fill


def draw_codecs(rng, chunks, depth=0, compressed=False):
    order = rng.permutation(len(chunks)) if rng.random() < 0.5 else range(len(chunks))
    codecs = [transpose(*order)] * (list(order) != sorted(order))
    after = [codec for codec in (GZIP, CRC32C) if rng.random() < 0.5]
    if depth == 2 or rng.random() < 0.4:
        return [*codecs, BIG if rng.random() < 0.3 else BYTES, *after]
    after = after if not compressed and rng.random() < 0.4 else []
    inner = [rng.choice([d for d in range(1, 17) if not chunks[a] % d][-2:]) for a in order]
    index = [[BYTES, CRC32C], [BIG, CRC32C], [BYTES]][rng.integers(3)]
    within = draw_codecs(rng, inner, depth + 1, compressed or bool(after))
    return [*codecs, sharding(inner, within, rng.choice(["start", "end"]), index), *after]


@pytest.mark.parametrize("trial", range(TRIALS))
def test_drawn_shards_orders_and_keys(trial):
    rng = np.random.default_rng([SEED, trial])
    array, chunks, fill = draw_array(rng)
    keys = rng.choice(["default", "v2"]), rng.choice(["/", "."])
    check_reads(rng, write_3("a.zarr", array, chunks, draw_codecs(rng, chunks), fill, keys), array)


def compressors():
    numcodecs = pytest.importorskip("numcodecs")
    blosc = [numcodecs.Blosc(name, 3, i % 3) for i, name in enumerate(["lz4", "zstd", "zlib"])]
    plain = [numcodecs.Zstd, numcodecs.GZip, numcodecs.Zlib, numcodecs.LZ4, numcodecs.BZ2]
    return [None, numcodecs.LZMA(preset=1), *blosc, *(make() for make in plain)]


def create_2(zarr, array, chunks, **options):
    version = {} if zarr.__version__.startswith("2") else {"zarr_format": 2}
    store = zarr.open_array(
        "a.zarr",
        mode="w",
        shape=array.shape,
        chunks=chunks,
        dtype=array.dtype,
        **version,
        **options,
    )
    store[...] = array
    return store


@pytest.mark.parametrize("trial", range(TRIALS))
def test_drawn_stores_of_zarr_2(trial):
    zarr, numcodecs = zarr_python(), pytest.importorskip("numcodecs")
    rng = np.random.default_rng([SEED, trial, 2])
    array, chunks, fill = draw_array(rng, [*TYPES, ">u2", ">i8", ">f4"], 1)
    filters = [numcodecs.Shuffle(array.itemsize), numcodecs.CRC32(), numcodecs.Adler32()]
    if array.dtype.kind in "iu":
        filters.insert(0, numcodecs.Delta(array.dtype))
    create_2(
        zarr,
        array,
        chunks,
        fill_value=fill,
        compressor=compressors()[trial % len(compressors())],
        filters=[each for each in filters if rng.random() < 0.4] or None,
        order=rng.choice(["C", "F"]).item(),
        dimension_separator=rng.choice([".", "/"]).item(),
    )
    check_reads(rng, "a.zarr", array)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("trial", range(TRIALS))
def test_drawn_stores_of_zarr_3(trial):
    zarr = zarr_python(3)
    from zarr import codecs
    from zarr.codecs import numcodecs

    rng = np.random.default_rng([SEED, trial, 3])
    array, chunks, fill = draw_array(rng, least_rank=1)
    choices = [
        "auto",
        None,
        [codecs.BloscCodec(cname="lz4", shuffle="bitshuffle")],
        [codecs.GzipCodec(), codecs.Crc32cCodec()],
        [codecs.ZstdCodec(checksum=True)],
        [numcodecs.Shuffle(elementsize=array.itemsize), numcodecs.Zlib()],
        [numcodecs.LZ4(), numcodecs.Fletcher32()],
        [numcodecs.CRC32C(), numcodecs.BZ2()],
    ]
    filters = [None, [codecs.TransposeCodec(order=rng.permutation(array.ndim).tolist())]]
    if array.dtype.kind in "iu":
        filters.append([numcodecs.Delta(dtype=array.dtype.name)])
    store = zarr.create_array(
        "a.zarr",
        shape=array.shape,
        dtype=array.dtype,
        chunks=chunks,
        shards=tuple(c * int(rng.integers(1, 4)) for c in chunks) if rng.random() < 0.5 else None,
        fill_value=fill,
        filters=filters[rng.integers(len(filters))],
        compressors=choices[trial % len(choices)],
    )
    store[...] = array
    check_reads(rng, "a.zarr", array)


@pytest.mark.parametrize(
    ("dtype", "name", "settings"),
    [
        ("i8", "Delta", {"dtype": "i8", "astype": "i1"}),
        ("f4", "Delta", {"dtype": "f4"}),
        ("f8", "Delta", {"dtype": "f8", "astype": "f4"}),
        ("f8", "FixedScaleOffset", {"offset": 3, "scale": 7, "dtype": "f8", "astype": "i2"}),
        ("f4", "FixedScaleOffset", {"offset": 0.1, "scale": 3, "dtype": "f4", "astype": "f4"}),
        ("f8", "Quantize", {"digits": 1, "dtype": "f8", "astype": "f2"}),
        ("f4", "BitRound", {"keepbits": 3}),
        ("i4", "AsType", {"encode_dtype": ">i2", "decode_dtype": "i4"}),
        ("?", "PackBits", {}),
    ],
)
def test_filters_give_what_numcodecs_gives(dtype, name, settings):
    zarr, numcodecs = zarr_python(), pytest.importorskip("numcodecs")
    array = np.random.default_rng(SEED).normal(0, 9, (9, 31))
    array = array > 0 if dtype == "?" else array.astype(dtype)
    store = create_2(zarr, array, (5, 21), filters=[getattr(numcodecs, name)(**settings)])
    np.testing.assert_array_equal(computed("copy", "a.zarr"), store[...])


def public_stores():
    for table in sorted(DATA.glob("zarr*/EXPECTED.tsv")):
        for line in table.read_text().splitlines()[2:]:
            name, _, _, *figures = line.split("\t")
            yield pytest.param(table.parent / name, figures, id=name)


@pytest.mark.parametrize(("path", "figures"), list(public_stores()))
def test_stores_of_other_implementations(path, figures):
    got = reduce("sum,min,max", path, "--device", "cpu")
    np.testing.assert_allclose([float(value) for value in got.values()], np.float64(figures), 1e-12)


def test_devices_read_stores(full_device):
    array = noise(np.random.default_rng(SEED), (40, 50, 60))
    write_3("a.zarr", array, (16, 32, 32), [sharding((8, 16, 16), [BYTES, GZIP])])
    got = computed("reduce", "max", "a.zarr[3:]", "--axis", "0", "--device", full_device)
    np.testing.assert_array_equal(got, array[3:].max(0))


@pytest.mark.parametrize("budget", [2 << 30, 12 << 20])
def test_wide_store_is_read_many_rows_at_once(budget):
    corner = noise(np.random.default_rng(SEED), (256, 512))
    rows, columns = 4096, 32768
    write_3("a.zarr", corner, (256, 256), fill=1, shape=[rows, columns])
    job = document("reduce", "sum", "a.zarr", "--device", "cpu", "--host-memory", budget)
    assert job["result"]["sum"] == int(corner.sum(dtype="u8")) + rows * columns - corner.size
    assert job["run"]["peak_host_memory"] <= budget
    if budget > 1 << 30:
        assert job["run"]["chunk_bytes"] >= 32 * columns * corner.itemsize
