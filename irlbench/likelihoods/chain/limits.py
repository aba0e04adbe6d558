"""What a sweep costs, and so how long a log it takes."""

# The multiplications of one sweep over offers, and over fixed arms, of which only the first rounds
# are then used. The last is the numbers that a sweep may keep.
MOST_WORK, MOST_FIXED_WORK, MOST_NUMBERS = 4e11, 1e9, 3e8


def most_rounds(d: int, slots: int, has_offers: bool = True, forgets: bool = False) -> int:
    """Give the most rounds that expectation propagation takes, with so many offers in each."""
    size = max(min(slots - 1, d), 1)
    rank = d + 1 if forgets else 1
    work = (20 * size + 24 * rank) * d**2 + 10 * size**3 + 6 * slots * size**2 + 1000
    numbers = (2 * size + slots + rank + 4) * d + 4 * size * (size + 1) + 4 * slots
    return int(min((MOST_WORK if has_offers else MOST_FIXED_WORK) / work, MOST_NUMBERS / numbers))
