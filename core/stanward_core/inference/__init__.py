"""Running a Stan program until it converges, and judging whether it has."""
