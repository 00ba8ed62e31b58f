from recbook.agent.reranking import fuse_rankings


def test_fusion_interpolates_between_engine_and_model():
    assert [fuse_rankings([1, 2, 3, 4], [4, 2], weight) for weight in (0, 0.5, 1)] == [
        [1, 2, 3, 4],
        [1, 2, 4, 3],
        [4, 2, 1, 3],
    ]
