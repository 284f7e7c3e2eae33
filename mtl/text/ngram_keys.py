"""An n-gram's key: its hash × 8 + its kind. Exports hold keys, so none of this may change.

The hash starts at 0, and each symbol makes it (hash + symbol + 1) × MULTIPLIER % PRIME. The kinds
are words 1 to 3 long, then stems 1 and 2 long, and for single texts CHARACTERS.
"""

PRIME = 268_435_399
MULTIPLIER = 1_000_000_007
KINDS = 5  # how many kinds the words and the stems have together
CHARACTERS = KINDS  # the kind of all character n-grams
LONGEST = 5  # the length of the longest character n-gram
