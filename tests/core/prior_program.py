"""A Stan program with priors alone, for testing the shared functions and the sampler."""

from pathlib import Path

from stanward_core.cards.borrowing import Borrowing
from stanward_core.priors import stan_priors

PROGRAM = str(Path(__file__).with_name("priors_and_borrowing.stan"))


def program_data(priors, borrowing=None):
    return {"n": len(priors), **stan_priors(priors), **(borrowing or Borrowing.none()).stan_data()}
