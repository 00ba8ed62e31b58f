"""`AdaptiveRec`, and the rating models that it selects from."""
