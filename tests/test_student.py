import numpy as np

import recbook as rb


class CoRated(rb.Engine):
    def learn(self, ratings):
        self.cooccurrence = (ratings.seen.T @ ratings.seen).toarray() / np.sqrt(ratings.item_counts + 1)

    def score(self, histories):
        return histories.seen @ self.cooccurrence


def test_custom_engine_coursework_workflow(ml100k, tmp_path):
    data = rb.load("ml-100k")
    result = rb.compare(data, ["popular", "user", "als", CoRated()], protocol="loo")
    assert result.table.loc["CoRated", "HR@10"] > result.table.loc["popular", "HR@10"]
    assert result.table.loc["als", "HR@10 p"] < 0.001
    liked_titles = ["Star Wars", "Alien", "Blade Runner", "The Terminator", "The Empire Strikes Back"]
    assert "Return of the Jedi (1983)" in CoRated().fit(data).recommend_for(liked_titles, n=10)["title"].tolist()
    (tmp_path / "table.tex").write_text(result.to_latex())
    best_hit_rate = result.table["HR@10"].max()
    assert rf"\textbf{{{best_hit_rate:.4f}}}" in (tmp_path / "table.tex").read_text()
