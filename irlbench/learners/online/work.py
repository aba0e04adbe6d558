"""What a pass of the filter costs, and so how long a log it takes."""

# In multiplications, times the features: the most for one pass over offers, and over fixed arms, of
# which only the first rounds are then used.
MOST_WORK, MOST_FIXED_WORK = 2e10, 1e9


def multiplications(d: int, rivals: int, offers: int) -> int:
    """Count those of one round, roughly."""
    size = min(rivals, d)
    return 3 * rivals * size**2 + 3 * size * d**2 + 4 * d**2 + offers * d + 100


def most_rounds(d: int, rivals: int, offers: int) -> int:
    """Give the most rounds of changing offers that the filter takes."""
    return int(MOST_WORK / (d * multiplications(d, rivals, offers)))
