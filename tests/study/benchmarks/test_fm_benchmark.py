from study.benchmarks.fm import compare_curves


def build_curve(seconds_per_sweep, errors):
    return [
        {"iterations": count, "seconds": 1 + seconds_per_sweep * count, "RMSE": error}
        for count, error in zip((1, 2, 4, 100), errors, strict=True)
    ]


def test_compare_curves_stops_both_at_start_of_plateau():
    baseline_curve, fm_curve = build_curve(5, [0.95, 0.9, 0.881, 0.88]), build_curve(1, [0.9, 0.8815, 0.87, 0.86])
    race, sweep = compare_curves("baseline", baseline_curve, fm_curve, target=3)
    assert (race["peer (s)"], race["recbook (s)"], sweep["speed-up"]) == (21, 3, 5)


def test_compare_curves_reports_unreached_target_as_zero():
    race, _ = compare_curves("baseline", build_curve(5, [0.8] * 4), build_curve(1, [0.9] * 4), target=3)
    assert race["speed-up"] == 0
