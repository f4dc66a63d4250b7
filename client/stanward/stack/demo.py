"""`stanward up --demo`: the first family's example, from upload to forecast, over HTTP."""

from stanward.client import Client
from stanward.stack.programs import Say
from stanward.text import format_table


def run_demo(url: str, key: str, say: Say) -> None:
    client = Client(url, key)
    family = next(iter(client.families()))
    example = client.example(family)
    say(f"Fitting a simulated cohort ({family}). The first fit compiles its model, in a few minutes.")
    fit = client.fit(example.data, example.model, name="demo", seed=1)
    say(f"\n{fit!r}\n\nA new patient:\n{format_table(example.new.to_dicts())}")
    forecast = fit.predict(example.new, **example.options)
    say(f"\nTheir forecast:\n{format_table(forecast.rows('predictions'))}\n")
