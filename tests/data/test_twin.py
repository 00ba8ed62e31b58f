import recbook as rb
from recbook.data.twin import write_twin


def test_write_twin_gives_exact_counts_and_synthetic_name(tmp_path):
    data = rb.load(write_twin(tmp_path, fraction=0.002, items=1000))
    assert (len(data), data.n_users, data.n_items) == (40_001, 277, 1000)
    assert data.scale == (0.5, 5)
    assert any(data.items["genres"])
    assert data.name.startswith("synthetic")
