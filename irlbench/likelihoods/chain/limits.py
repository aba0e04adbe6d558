"""What a sweep costs, and so how long a log it takes."""

# The multiplications of one sweep over offers, and over fixed arms, of which only the first rounds
# are then used.
MOST_WORK, MOST_FIXED_WORK = 4e11, 1e9
# The numbers in a chain, and those that a sweep keeps to refit its sites.
MOST_NUMBERS, MOST_KEPT = 3e8, 5e7


def round_work(d: int, slots: int, forgets: bool) -> int:
    """Count the multiplications of one round in a sweep, roughly."""
    size, rank = max(min(slots - 1, d), 1), d + 1 if forgets else 1
    return (20 * size + 24 * rank) * d**2 + 10 * size**3 + 6 * slots * size**2 + 1000


def most_rounds(d: int, slots: int, has_offers: bool = True, forgets: bool = False) -> int:
    """Give the most rounds that expectation propagation takes, with so many offers in each."""
    size = max(min(slots - 1, d), 1)
    numbers = (slots + forgets * d + 4) * d + size**2 + 5 * slots
    work = MOST_WORK if has_offers else MOST_FIXED_WORK
    return int(min(work / round_work(d, slots, forgets), MOST_NUMBERS / numbers))


def refitted_rounds(size: int, state: int) -> int:
    """Count the first choices whose sites are refitted, if each has this size in a state of that one."""
    return int(MOST_KEPT / (size * (3 * size + 3 + state)))
