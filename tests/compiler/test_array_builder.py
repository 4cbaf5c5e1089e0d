import tracemalloc

import numpy as np

from mdpl.compiler.evaluation import columns


def test_builder_equals_concatenation_across_growth_and_dtype_promotion(monkeypatch):
    monkeypatch.setattr(columns, "MAX_PENDING_ENTRIES", 16)
    monkeypatch.setattr(columns, "MAX_UNUSED_ENTRIES", 8)
    rng, builder, chunks = np.random.default_rng(0), columns.ArrayBuilder(), []
    for dtype in [np.int32] * 20 + [np.int64] * 20 + [object] * 20:
        chunks.append(rng.integers(100, size=rng.integers(12)).astype(dtype))
        builder.extend(chunks[-1])
        if rng.random() < 0.3:
            np.testing.assert_array_equal(builder.entries, np.concatenate(chunks), strict=True)
    np.testing.assert_array_equal(builder.build_array(), np.concatenate(chunks), strict=True)


def test_builder_reserves_no_more_address_space_than_its_entries_need():
    chunk, builder = np.ones(100_000), columns.ArrayBuilder()
    tracemalloc.start()
    try:
        for _ in range(10):
            builder.extend(chunk)
        array = builder.build_array()
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2.1 * array.nbytes  # tracemalloc counts both sizes of a resized array
