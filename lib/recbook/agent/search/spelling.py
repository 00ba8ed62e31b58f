"""Spelling correction against an index's vocabulary. It also maps cognates, such as "vampiro" to "vampire"."""

import bisect
from collections import Counter
from collections.abc import Iterable

import numpy as np

MIN_WORD_LENGTH, MAX_WORD_LENGTH = 5, 24
# A shorter word is one substitution, or two edits, away from too many valid words.
MIN_SUBSTITUTION_LENGTH, MIN_TWO_EDIT_LENGTH = 7, 10
COGNATE_PREFIX_LENGTH = 5


class SpellingCorrector:
    """`texts` holds pairs of normalized text and its number of items. A more frequent word wins a tie."""

    def __init__(self, texts: Iterable[tuple[str, int]]) -> None:
        self._frequencies: Counter[str] = Counter()
        for text, item_count in texts:
            for word in text.split():
                self._frequencies[word] += item_count
        self._words = sorted(self._frequencies)
        self._letter_masks = np.array([_compute_letter_mask(word) for word in self._words], np.uint32)
        self._lengths = np.array([len(word) for word in self._words], int)

    def correct_word(self, word: str, is_foreign: bool = False) -> str | None:
        """Return the nearest word with the same first letter, or None. A foreign word may differ more in its ending."""
        if not (MIN_WORD_LENGTH <= len(word) <= MAX_WORD_LENGTH and word.isalpha()):
            return None
        correction = self._find_nearest(word, word[0], 1 + (len(word) >= MIN_TWO_EDIT_LENGTH))
        if is_foreign and not correction and len(word) > COGNATE_PREFIX_LENGTH:
            return self._find_nearest(word, word[:COGNATE_PREFIX_LENGTH], 2)
        return correction

    def _find_nearest(self, word: str, prefix: str, max_distance: int) -> str | None:
        start, stop = (bisect.bisect_left(self._words, key) for key in (prefix, prefix + "\U0010ffff"))
        # An edit changes the length by at most 1, and the set of letters by at most 2.
        is_near = np.abs(self._lengths[start:stop] - len(word)) <= max_distance
        is_near &= np.bitwise_count(self._letter_masks[start:stop] ^ _compute_letter_mask(word)) <= 2 * max_distance
        candidates = [self._words[start + offset] for offset in np.flatnonzero(is_near).tolist()]
        letters = Counter(word)
        if len(word) < MIN_SUBSTITUTION_LENGTH and len(prefix) == 1:
            candidates = [candidate for candidate in candidates if letters <= Counter(candidate)]
        ranked = [
            (compute_edit_distance(word, candidate), -self._frequencies[candidate], candidate)
            for candidate in candidates
            if (letters - Counter(candidate)).total() <= max_distance
        ]
        return min(ranked)[2] if ranked and min(ranked)[0] <= max_distance else None


def _compute_letter_mask(word: str) -> int:
    return sum({1 << ord(letter) % 32 for letter in word})


def compute_edit_distance(a: str, b: str) -> int:
    """Count the insertions, deletions, substitutions and adjacent transpositions (optimal string alignment)."""
    table = [[max(i, j) for j in range(len(b) + 1)] for i in range(len(a) + 1)]
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            table[i][j] = min(table[i - 1][j] + 1, table[i][j - 1] + 1, table[i - 1][j - 1] + (a[i - 1] != b[j - 1]))
            if i > 1 and j > 1 and a[i - 1] == b[j - 2] and a[i - 2] == b[j - 1]:
                table[i][j] = min(table[i][j], table[i - 2][j - 2] + 1)
    return table[-1][-1]
