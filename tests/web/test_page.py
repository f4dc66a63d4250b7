import re

import polars as pl
import pytest
from playwright.sync_api import expect
from xlsxwriter import Workbook

from stanward import Client
from stanward_core.families.registry import FAMILIES
from tests.web.browser import PATIENCE_MS, section, wait_for_plot

MARKUP = "<script>"
FIT_NAME = '</title><img src=x onerror="alert(1)">'


def title(name):
    return name.replace("_", " ").capitalize()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def download(page, button, folder):
    with page.expect_download(timeout=PATIENCE_MS) as started:
        press(page, button)
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def enter(control, value):
    if control.evaluate("element => element.tagName") == "SELECT":
        control.select_option(str(value))
    else:
        control.fill(", ".join(map(str, value)) if isinstance(value, list) else str(value))


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def with_markup(example):
    """The example with its outcome, or its first item, renamed."""
    columns = dict(example.model["columns"])
    if "outcome" in columns:
        renamed, columns["outcome"] = columns["outcome"], MARKUP
    else:
        renamed, columns["items"] = columns["items"][0], [MARKUP, *columns["items"][1:]]
    data, new = (frame.rename({renamed: MARKUP}) for frame in (example.data, example.new))
    return example._replace(data=data, new=new, model=example.model | {"columns": columns})


def map_columns(page, model):
    for role, chosen in model["columns"].items():
        if isinstance(chosen, list):
            for column in chosen:
                page.get_by_role("group", name=title(role)).get_by_label(column, exact=True).check()
        else:
            page.get_by_role("combobox", name=title(role), exact=True).select_option(chosen)
    for option in set(model) - {"family", "columns", "covariates"}:
        enter(page.get_by_label(title(option), exact=True), model[option])


def type_patient(form, example):
    """Returns the rows typed: the first new patient's, in the fit's own columns."""
    columns = example.model["columns"]
    rows = example.new.filter(pl.col(columns["patient"]) == example.new[columns["patient"]][0])
    if "time" not in columns:
        rows = rows.select(columns["items"])
        for item, answer in rows.row(0, named=True).items():
            enter(form.get_by_label(item, exact=True), "" if answer is None else answer)
        return rows
    rows = rows.select(columns["time"], MARKUP).drop_nulls()
    for visit, row in enumerate(rows.to_dicts(), start=1):
        if visit > 3:
            press(form, "Add a visit")
        for column, value in row.items():
            enter(form.get_by_label(f"{column}, visit {visit}", exact=True), value)
    enter(form.get_by_label("Times to forecast"), example.options["times"])
    return rows


@pytest.mark.parametrize("family", FAMILIES)
def test_from_upload_to_forecast_and_report(page, stack, key, family, tmp_path):
    client = Client(stack.url, key)
    described, example = client.families()[family], with_markup(client.example(family))

    with Workbook(tmp_path / "two_tables.xlsx") as workbook:
        for sheet in (MARKUP, "other"):
            example.new.write_excel(workbook, sheet)
    page.get_by_label("Data file").set_input_files(tmp_path / "two_tables.xlsx")
    expect(section(page, "1. Data").get_by_role("alert")).to_contain_text(MARKUP)

    example.data.write_csv(tmp_path / "study.csv")
    page.get_by_label("Data file").set_input_files(tmp_path / "study.csv")
    expect(page.get_by_text(f"Read {example.data.height:,} rows")).to_be_visible()
    page.get_by_role("radio", name=title(family)).check()
    map_columns(page, example.model)
    page.get_by_text("More options").click()
    page.get_by_label("Seed").fill("1")
    page.get_by_label("Name of the fit").fill(FIT_NAME)
    press(page, "Fit the model")
    expect(page.get_by_role("heading", level=1)).to_have_text(FIT_NAME)
    expect(page.get_by_text("The fit converged.")).to_be_visible()
    wait_for_plot(section(page, "Plots"))
    if "time" in example.model["columns"]:
        second = example.data[example.model["columns"]["patient"]].unique().sort()[1]
        page.get_by_label("Patients to draw").fill(second)
        press(page, "Draw")
        expect(section(page, "Plots").get_by_role("img")).to_have_attribute(
            "src", re.compile(f"%3E{second}%3C")
        )

    form = section(page, "Forecast a new patient")
    typed = type_patient(form, example).with_columns(pl.lit("A").alias(example.model["columns"]["patient"]))
    press(form, "Forecast")
    wait_for_plot(form)
    fit = client.get_fit(FIT_NAME)
    expected = fit.predict(typed, times=example.options.get("times")).table("predictions").drop("patient")
    shown = pl.read_csv(download(page, "Download predictions.csv", tmp_path)).drop("patient")
    assert shown.select(pl.selectors.numeric()).to_numpy() == pytest.approx(
        expected.select(pl.selectors.numeric()).to_numpy(), rel=0.05, abs=0.02
    )
    page.set_viewport_size({"width": 360, "height": 740})
    assert not overflows(page)

    page.goto(download(page, "Download the report", tmp_path).as_uri())
    expect(page).to_have_title(FIT_NAME)
    expect(section(page, "Forecast of a new patient")).to_contain_text(MARKUP)
    assert described["assumptions"]
    for assumption in described["assumptions"]:
        expect(section(page, "What forecasts assume")).to_contain_text(assumption)
    assert section(page, "Plots").locator("img").count() == len(fit.plots)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.locator("script").count() == 0
    assert not overflows(page)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_example_fills_the_form_with_its_own_model(page, stack, key, family):
    press(page, title(family))
    press(page, "Fit the model")
    page.wait_for_url("**/fits/*")
    [job] = Client(stack.url, key).jobs()
    model_type = FAMILIES[family].model_type
    sent = job.cancel().refresh().document["request"]["model"]
    assert model_type.model_validate(sent) == model_type.model_validate(FAMILIES[family].example().model)


def test_the_keyboard_alone_starts_and_cancels_a_fit(visitor, stack, key):
    page = visitor

    def tab_to(control):
        control.wait_for()
        for _ in range(80):
            if control.evaluate("element => element === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail("Tab never reached it")

    def type_at(control, text=""):
        tab_to(control)
        page.keyboard.type(text + "\n")

    page.goto(stack.url)
    type_at(page.get_by_label("API key"), "wrong")
    expect(page.get_by_role("alert")).to_contain_text("unknown or has been revoked")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(key + "\n")
    type_at(page.get_by_role("button", name="Progression"))
    type_at(page.get_by_text("More options"))
    type_at(page.get_by_label("Draws per chain"), "20000")
    type_at(page.get_by_role("button", name="Cancel the fit"))
    expect(page.get_by_text("The fit was cancelled.")).to_be_visible()
    page.once("dialog", lambda dialog: dialog.accept())
    type_at(page.get_by_role("button", name="Erase this fit"))
    expect(page.get_by_text("None yet.")).to_be_visible()
    assert Client(stack.url, key).datasets() == []
    page.keyboard.press("Shift+Tab")
    type_at(page.get_by_role("link", name="Sign out"))
    expect(page.get_by_label("API key")).to_be_visible()
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_a_refused_model_is_explained_and_its_upload_is_not_left_behind(page, stack, key):
    press(page, "Progression")
    page.get_by_label("Bounds").fill("0, 10")
    press(page, "Fit the model")
    expect(section(page, "3. Columns and options").get_by_role("alert")).to_contain_text("bounds")
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        page.get_by_role("link", name="Your fits").click()
    assert Client(stack.url, key).datasets() == []


@pytest.mark.filterwarnings("ignore::stanward.ConvergenceWarning")
def test_an_unconverged_fit_and_its_imported_card_say_so(page, stack, key, tmp_path):
    client = Client(stack.url, key)
    example = client.example("progression")
    model = {"family": "progression", "columns": example.model["columns"], "serial": "none"}
    fit = client.fit(example.data, model, seed=1, sampler={"draws": 30, "chains": 1}, allow_unconverged=True)
    fit.card(tmp_path / "card.json", allow_unconverged=True)
    page.get_by_role("link", name="Your fits").click()
    expect(page.get_by_role("listitem")).to_contain_text("Not converged")
    page.get_by_label("Model card").set_input_files(tmp_path / "card.json")
    expect(page.get_by_text("This fit did not converge.")).to_be_visible()

    form = section(page, "Forecast a new patient")
    form.get_by_label("Times to forecast").fill("90")
    press(form, "Forecast")
    assert client.jobs(kind="prediction") == []
    form.get_by_label("Forecast although").check()
    press(form, "Forecast")
    wait_for_plot(form)
    form.get_by_label("Times to forecast").fill("91")
    expect(form.get_by_role("img")).to_have_count(0)


def test_the_form_asks_for_a_column_that_only_the_family_knows_of(page, stack, key):
    client = Client(stack.url, key)
    example = client.example("progression")
    model = {"family": "progression", "columns": example.model["columns"], "serial": "none"}
    curve = {"type": "cosine", "terms": 1, "start": 0, "end": "planned_end"}
    fit = client.fit(example.data.with_columns(planned_end=700), model | {"curve": curve}, seed=1)
    page.goto(f"{stack.url}/#/fits/{fit.id}")
    form = section(page, "Forecast a new patient")
    form.get_by_label("Times to forecast").fill("90")
    press(form, "Forecast")
    expect(form.get_by_label("planned_end")).to_be_focused()
    page.keyboard.type("700\n")
    wait_for_plot(form)


def test_the_page_allows_only_its_own_scripts(api):
    assert "default-src 'none'; script-src 'self';" in api.get("/").headers["content-security-policy"]
    assert api.get("/static/absent.js").status_code == 404
