"""The Bayesian factorization machine, `fm`.

Throughout the package, `axis` is 0 for users and 1 for items, and a *vector* is a bias followed by the factors.
"""
