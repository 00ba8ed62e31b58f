"""Published offline results, for comparison with recbook's."""

import pandas as pd

RANKING_METRICS = ["HR@10", "HR@5", "NDCG@10", "MRR@10"]

# From RecAgent's README: ml-100k, seed 42. "(RecAgent)" marks an engine that needs preset="recagent".
RECAGENT_RATING = pd.DataFrame.from_dict(
    {
        "item (RecAgent)": [0.9874, 0.7856],
        "mf (RecAgent)": [0.9920, 0.7614],
        "user (RecAgent)": [1.0090, 0.8029],
        "item-mean (0 if unrated)": [1.0276, 0.8184],
        "user-mean": [1.0420, 0.8351],
        "global-mean": [1.1256, 0.9447],
    },
    orient="index",
    columns=["RMSE", "MAE"],
)
RECAGENT_RANKING = pd.DataFrame.from_dict(
    {
        "als (RecAgent)": [0.2853, 0.1919, 0.1658, 0.1297],
        "popular": [0.1368, 0.0838, 0.0700, 0.0498],
        "user (RecAgent)": [0.1166, 0.0753, 0.0635, 0.0473],
        "mf (RecAgent)": [0.0467, 0.0276, 0.0225, 0.0152],
        "random": [0.0042, 0.0011, 0.0021, 0.0015],
        "item (RecAgent)": [0.0021, 0.0011, 0.0008, 0.0004],
    },
    orient="index",
    columns=RANKING_METRICS,
)
RECAGENT_LONG_TAIL = pd.DataFrame.from_dict(
    {
        "als (RecAgent)": [0.2186, 0.1358, 0.1202, 0.0908],
        "user (RecAgent)": [0.0556, 0.0285, 0.0251, 0.0160],
        "mf (RecAgent)": [0.0401, 0.0207, 0.0174, 0.0106],
        "popular": [0.0078, 0.0013, 0.0026, 0.0012],
        "random": [0.0078, 0.0052, 0.0038, 0.0026],
        "item (RecAgent)": [0.0026, 0.0013, 0.0009, 0.0005],
    },
    orient="index",
    columns=RANKING_METRICS,
)

# ml-20m under Liang et al.'s (2018) protocol. The last column gives each row's provenance.
LIANG_COUNTS = {"events": 9_990_682, "users": 136_677, "items": 20_720}
STRONG_GENERALIZATION = pd.DataFrame(
    [
        ["Mult-VAE (Liang et al. 2018)", 0.395, 0.535, 0.426, "published"],
        ["EASE (Steck 2019)", 0.391, 0.521, 0.420, "second-hand"],
        ["iALS (Rendle et al. 2022)", 0.395, 0.532, 0.425, "second-hand"],
        ["VASP", 0.414, 0.552, 0.448, "published, mean of five folds"],
    ],
    columns=["model", "Recall@20", "Recall@50", "NDCG@100", "source"],
)


def compare_with_published(measured: pd.DataFrame, published: pd.DataFrame) -> pd.DataFrame:
    """Interleave the measured and the published columns, and add each row's largest absolute difference."""
    measured = measured.loc[published.index, published.columns]
    columns: dict[str, pd.Series] = {}
    for metric in published:
        columns |= {metric: measured[metric], f"{metric} published": published[metric]}
    columns["largest gap"] = (measured.round(4) - published).abs().max(axis=1)
    return pd.DataFrame(columns).rename_axis("engine")
