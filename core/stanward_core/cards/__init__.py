"""Model cards: what a fit learned about its population, with no patient in it."""
