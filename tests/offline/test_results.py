import pytest

import recbook as rb


def test_labels_are_escaped_in_every_format(small_ratings):
    result = rb.compare(small_ratings, {"random": "random", "<b>50%_$x^": "popular"})
    assert r"\textless{}b\textgreater{}50\%\_\$x\textasciicircum{} & \textbf{" in result.to_latex()
    assert "$p<0.001$" in result.to_latex()
    assert "<b>" not in result._repr_html_()
    axes = result.plot()
    axes.figure.canvas.draw()
    assert axes.get_yticklabels()[-1].get_text() == "<b>50%_$x^"


def test_verdict_and_best_errors_list_choices(small_ratings):
    result = rb.compare(small_ratings, ["popular", "random"], resamples=50)
    assert result.verdict("popular") == "the baseline itself"
    with pytest.raises(rb.InputError, match="popular, random"):
        result.verdict("ease")
    with pytest.raises(rb.InputError, match="NDCG@10"):
        result.verdict("random", "Coverage@10")
    with pytest.raises(rb.InputError, match="NDCG@10"):
        result.best("ndcg")


def test_result_without_per_user_metrics_has_no_tests(small_ratings):
    result = rb.compare(small_ratings, ["popular", "random"], metrics="coverage")
    assert list(result.table) == ["Coverage@10"]
    assert result.per_user.shape == (2 * small_ratings.n_users, 2)
    assert result.best() == "random"


def test_compare_groups_equals_filtering_the_users(ml100k):
    result = rb.compare(ml100k, ["random", "popular"], metrics="hr", resamples=100)
    groups = result.compare_groups("gender")
    expected = result.filter_users(ml100k.users.query("gender == 'F'").index, "").table
    assert groups["users"].tolist() == [273, 273, 670, 670]
    assert groups.loc["F", "HR@10"].equals(expected["HR@10"])
    assert groups.loc[("F", "popular"), "HR@10 p"] == 2 * expected.loc["popular", "HR@10 p"]
    assert result.compare_groups(ml100k.users["gender"][:10]).loc[("missing", "random"), "users"] == 933
    with pytest.raises(rb.InputError, match="Unknown user column 'height'"):
        result.compare_groups("height")
