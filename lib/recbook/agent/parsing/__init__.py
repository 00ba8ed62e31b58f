"""The rule-based request parser.

A message becomes a string of lowercase words. Each recognized phrase (a mention) is replaced by an uppercase
placeholder, such as G0 for a genre, which later patterns can match.
"""
