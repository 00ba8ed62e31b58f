"""Speed benchmarks: recbook and the baseline libraries, side by side in one run."""
