"""`drawless serve` in Chromium and Firefox. Its setting omits all that no guard claims, however trained."""

import re
import shutil
import subprocess
import sys

import pytest
from selenium import webdriver
from selenium.common import NoAlertPresentException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

MARKUP = "<img src=x onerror=alert(1)>"
# These are the sizes of windows. Firefox makes none narrower than 450 pixels.
LAPTOP, PHONE = (1280, 800), (375, 800)
HEADER = "time,sex,age,Na,K,Cl,HCO3,BUN,Cr,Ca,Mg,PO4,Hgb,Plt,WBC"
pytestmark = pytest.mark.xdist_group("browser")


def row(time, sex="F", age=71, **results):
    normal = {"Na": 140, "K": 4.2, "Cl": 102, "HCO3": 26, "BUN": 14, "Cr": 0.8, "Ca": 9.3}
    normal |= {"Mg": 2.0, "PO4": 3.5, "Hgb": 14, "Plt": 250, "WBC": 7}
    return ",".join(map(str, [time, sex, age, *(normal | results).values()]))


TWO_DAYS = [HEADER, row("2024-03-14 06:00"), row("2024-03-15 06:00", Na=141, K=4.3)]


class Page:
    """The page as its user works it. Each action waits for the page's answer."""

    def __init__(self, driver, folder):
        self.driver, self.folder = driver, folder

    def script(self, code, *arguments):
        return self.driver.execute_script(code, *arguments)

    def until(self, condition):
        return WebDriverWait(self.driver, 60, 0.05, [NoAlertPresentException]).until(lambda _: condition())

    def settle(self):
        self.until(lambda: self.script("return document.getElementById('main')?.ariaBusy") == "false")

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        """The text of each match that is displayed."""
        shown = "[...document.querySelectorAll(arguments[0])].filter(each => each.checkVisibility())"
        return self.script(f"return {shown}.map(each => each.innerText)", selector)

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def value(self, selector):
        return self.find(selector).get_property("value")

    def click(self, selector):
        self.find(selector).click()
        self.settle()

    def type(self, selector, text, then=""):
        field = self.find(selector)
        field.send_keys(Keys.CONTROL, "a")
        field.send_keys(text, then)
        self.settle()

    def choose(self, selector, value, *, confirm=None):
        Select(self.find(selector)).select_by_value(value)
        self.answer(confirm)

    def upload(self, lines, name="patient.csv", *, confirm=None):
        (self.folder / name).write_text("\n".join(lines), "utf-8")
        self.find("#upload").send_keys(str(self.folder / name))
        self.answer(confirm)

    def answer(self, confirm):
        if confirm is not None:
            question = self.until(lambda: self.driver.switch_to.alert)
            assert "discards what you have typed" in question.text
            question.accept() if confirm else question.dismiss()
        self.settle()

    def decision(self, lab):
        return self.text(f"[data-lab={lab}] [aria-pressed=true]")

    def asks_before_leaving(self):
        # A driver answers the real question itself, so the event is sent by hand.
        return self.script("return !dispatchEvent(new Event('beforeunload', {cancelable: true}))")

    def watch_for_errors(self):
        self.script(
            "window.errors = [];"
            "for (const kind of ['error', 'unhandledrejection', 'securitypolicyviolation'])"
            "  window.addEventListener(kind, event => window.errors.push(`${kind} ${event.message}`))"
        )

    def is_in_view(self, selector):
        box = self.script(
            "return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()", selector
        )
        width, height = self.script("return [innerWidth, innerHeight]")
        return 0 <= box["left"] < box["right"] <= width and 0 <= box["top"] < box["bottom"] <= height

    def scrolls_sideways(self):
        return self.script(
            "const page = document.documentElement; return page.scrollWidth > page.clientWidth"
        )

    def open_calculator(self):
        """Follow the link, and give the tabs of the advice and of the calculator."""
        advice = self.driver.current_window_handle
        self.find("#calculator").click()
        (calculator,) = self.until(lambda: set(self.driver.window_handles) - {advice})
        self.driver.switch_to.window(calculator)
        self.settle()
        self.watch_for_errors()
        self.until(lambda: "Filled from" in self.text("#filled"))
        self.settle()
        return advice, calculator


def cell(lab, name):
    return f"[data-lab={lab}] [data-is={name}]"


def field(variable, name):
    return f"[data-name={variable}] [data-is={name}]"


@pytest.fixture(scope="module")
def address(small_run):
    code = "from drawless.experiments.cli import main; main()"
    command = [sys.executable, "-c", code, "serve", small_run, "--port", "0", "--setting", "1000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.findall(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
        finally:
            server.terminate()


def installed(*names):
    """Selenium is given each program's path, so that it downloads none."""
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]}")


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def driver(request):
    if request.param == "chromium":
        start, options = webdriver.Chrome, webdriver.ChromeOptions()
        options.binary_location = installed("chromium", "google-chrome")
        service = webdriver.ChromeService(installed("chromedriver"))
        for argument in ("--no-sandbox", "--disable-gpu", "--disable-quic", "--disable-dev-shm-usage"):
            options.add_argument(argument)
    else:
        start, options = webdriver.Firefox, webdriver.FirefoxOptions()
        options.binary_location = installed("firefox-esr", "firefox")
        service = webdriver.FirefoxService(installed("geckodriver"))
    options.add_argument("--headless")
    options.unhandled_prompt_behavior = "ignore"
    with start(options, service) as started:
        started.set_window_size(*LAPTOP)
        yield started


@pytest.fixture
def page(driver, address, tmp_path):
    """Every test also shows that nothing is loaded from another host, and that no script fails."""
    page, first_tab = Page(driver, tmp_path), driver.current_window_handle
    driver.get(address)
    page.settle()
    page.watch_for_errors()
    yield page
    errors = []
    loaded = page.script("return performance.getEntriesByType('resource').map(each => each.name)")
    for tab in set(driver.window_handles) - {first_tab}:
        driver.switch_to.window(tab)
        errors += page.script("return window.errors")
        driver.close()
    driver.switch_to.window(first_tab)
    assert len(loaded) > 3
    assert [url for url in loaded if not url.startswith(address)] == []
    assert errors + page.script("return window.errors") == []


def test_a_result_typed_while_the_time_is_being_read_is_kept(page):
    page.upload(TWO_DAYS)
    page.type("#time", "2024-03-15 20:00")
    page.click(cell("K", "result"))
    assert "2024-03-15 20:00" in page.text("#when")
    ActionChains(page.driver).send_keys("6.8").perform()
    assert page.find("[data-lab=K] [value=omit]").get_property("disabled")
    page.click("[data-panel=basic] .panel [value=omit]")
    page.choose("#setting", "return")
    page.click("#forward")
    assert page.text(cell("K", "last")) == "6.8"
    assert "critical" in page.text(cell("K", "reason"))


def test_stepping_back_loses_no_later_entry(page):
    page.upload(TWO_DAYS)
    page.type(cell("Hgb", "result"), "6,4")
    page.click("#forward")
    page.type(cell("K", "result"), "5.9")
    page.click("#back")
    assert (page.value(cell("Hgb", "result")), page.value(cell("K", "result"))) == ("6,4", "")
    page.click("#back")
    page.click("#forward")
    page.click("#forward")
    assert (page.text(cell("Hgb", "last")), page.value(cell("K", "result"))) == ("6.4", "5.9")


def test_an_entry_made_while_a_draw_is_being_taken_is_kept(page):
    page.upload(TWO_DAYS)
    when = page.text("#when")
    page.script(
        "const send = window.fetch, held = new Promise(resolve => { window.release = resolve });"
        "window.fetch = (...all) => held.then(() => send(...all))"
    )
    page.find("#forward").click()
    page.find(cell("K", "result")).send_keys("6.8")
    page.script("window.release()")
    page.settle()
    assert (page.text("#when"), page.value(cell("K", "result"))) == (when, "6.8")
    assert "Try again" in page.text("#error")


def test_a_refused_entry_blocks_the_draw_and_its_message_stays(page):
    page.upload(TWO_DAYS)
    when = page.text("#when")
    page.type(cell("Na", "result"), "1400", Keys.ENTER)
    ActionChains(page.driver).send_keys("5.9").perform()
    page.type("#time", "20:00")
    page.click("#forward")
    page.choose("#setting", "return")
    sodium, time = sorted(page.texts("#refusals li"))
    assert "'20:00'" in time
    assert "'1400' (implausible value)" in sodium
    assert (page.text("#when"), page.value("#time"), page.text(cell("K", "last"))) == (when, "20:00", "4.3")

    page.type("#time", "2024-03-15 20:00")
    page.click("#forward")
    assert (page.texts("#refusals li"), page.text(cell("K", "last"))) == ([sodium], "4.3")
    page.type(cell("Na", "result"), "140")
    page.click("#forward")
    assert page.texts("#refusals li") == []
    assert "K rose from 4.2 to 5.9 in 38 hours" in page.text(cell("K", "reason"))


def test_within_an_upload_decisions_default_to_what_was_really_done(page):
    page.upload([*TWO_DAYS, row("2024-03-16 06:00", Na=118, Mg="omitted", PO4="")])
    page.click("#back")
    assert (page.text(cell("Na", "action")), page.decision("Na")) == ("Omit", "Check")
    assert page.text(cell("Na", "overruled")) == "as really done"
    assert (page.decision("Mg"), page.text(cell("PO4", "reason"))) == ("Omit", "not ordered at this draw")
    page.click("#forward")
    assert (page.text(cell("Na", "last")), page.text(cell("Na", "action"))) == ("118", "Check")
    assert page.text(cell("Na", "changed")) == "“omit” had the last advice been followed"


def test_a_lab_that_stands_in_for_another_is_kept_whether_recorded_or_typed(page):
    page.upload([HEADER.replace("Hgb", "Hct"), row(0, Hgb=42), row(24, Hgb=39)])
    uploaded = page.texts("[data-is=last], .why [data-is=reason]")
    page.click("#back")
    page.click("#forward")
    assert page.texts("[data-is=last], .why [data-is=reason]") == uploaded
    assert (page.text(cell("Hgb", "last")), page.decision("Hgb")) == ("13", "Omit")
    page.type(cell("Hct", "result"), "18")
    page.click("#forward")
    assert page.texts("b.critical") == ["6", "18"]


def test_overruling_changes_the_next_advice_and_an_omitted_result_stays_hidden(page):
    page.upload([HEADER, row(0), row(30, Na=143, K=4.4), row(52)])
    page.click("#back")
    page.click("#back")
    page.click("[data-panel=basic] .panel [value=omit]")
    page.click("[data-lab=K] [value=check]")
    assert (page.decision("Na"), page.text(cell("K", "overruled"))) == ("Omit", "overruled")
    page.click("#forward")
    assert (page.text(cell("Na", "last")), page.text(cell("Na", "reason"))) == (
        "140",
        "last seen 52 hours ago",
    )
    assert (page.text(cell("K", "last")), page.text(cell("K", "action"))) == ("4.4", "Omit")
    assert len(page.texts("[data-lab=Na] circle.omitted")) == 1


def test_a_double_click_takes_one_draw_of_a_labelled_synthetic_stay(page):
    assert re.search("research only.*SYNTHETIC", page.text(".notices"))
    button = page.find("#forward")
    # The answer may come before the second click, or after it.
    ActionChains(page.driver, 0).double_click(button).perform()
    page.settle()
    assert re.search("Synthetic stay 1.*draw 3 of", page.text("#who"))
    page.script("arguments[0].dispatchEvent(new MouseEvent('click', {detail: 2}))", button)
    page.settle()
    assert "draw 3 of" in page.text("#who")
    page.script("arguments[0].click(); arguments[0].click()", button)
    page.settle()
    assert "draw 4 of" in page.text("#who")


def test_a_draw_within_the_hour_cannot_replace_the_last(page):
    page.upload([*TWO_DAYS, row("2024-03-16 06:00", K=6.8)])
    page.type("#time", "2024-03-16 06:40")
    page.type(cell("K", "result"), "4.4")
    page.click("#forward")
    assert "less than an hour apart" in page.text("#refusals")
    assert page.text(cell("K", "last")) == "6.8"
    page.type("#time", "+1h")
    page.click("#forward")
    assert page.text(cell("K", "last")) == "4.4"
    assert len(page.texts("[data-lab=K] circle.critical")) == 1


def test_typed_draws_are_not_discarded_without_asking(page):
    page.upload([HEADER, row("01/02/2024 06:00")])
    assert page.text("#error").endswith("choose under Dates")
    page.choose("#dates", "day")
    assert not page.asks_before_leaving()
    page.type(cell("K", "result"), "6.8")
    page.click("#forward")
    assert page.asks_before_leaving()

    page.choose("#dates", "month", confirm=False)
    page.choose("#example", "1", confirm=False)
    page.upload(TWO_DAYS, confirm=False)
    assert (page.value("#dates"), page.value("#example"), page.text(cell("K", "last"))) == ("day", "", "6.8")
    page.choose("#dates", "month", confirm=True)
    assert (page.text("#span"), page.text(cell("K", "last"))) == ("from 2024-01-02 06:00", "4.2")


def test_after_a_failed_request_the_menus_show_what_the_table_does(page):
    before = page.text("#main")
    page.script("window.send = window.fetch; window.fetch = () => Promise.reject(new TypeError())")
    for menu, chosen, kept in (("#setting", "risk", "1000"), ("#example", "1", "0"), ("#dates", "day", "")):
        page.choose(menu, chosen)
        assert page.value(menu) == kept
        assert page.text("#error").startswith("No reply")
    page.script("window.fetch = window.send")
    page.choose("#example", "1")
    page.choose("#example", "0")
    assert page.text("#main") == before
    page.choose("#setting", "risk")
    assert "Check everything" in page.text(".promise")
    assert page.text("#tally").endswith("omit 0")


def test_labs_that_the_run_does_not_judge_are_shown_and_raise_an_alarm(page):
    page.upload([f"{HEADER},Lactate,Glucose,pH", f"{row(0)},1.1,99,7.4", f"{row(24)},8.5,104,7.1"])
    assert page.texts("b.critical") == ["8.5"]
    assert page.text(cell("Glucose", "last")) == "104"
    assert re.search("Lactate.*8.5, was critical", page.text("#needle"))
    assert page.text("#verdict") == "Draw lactate"
    assert "Glucose, Lactate, pH" in page.text("#notes")


def test_messages_offer_only_what_the_page_has_and_entries_are_read_as_a_table_is(page):
    page.upload([HEADER, row("2024-03-01 06:00", Cr=158)])
    assert "give the unit in the lab's header" in page.text(cell("Cr", "reason"))
    assert not re.search(r"--set|`data\.", page.text("#main"))
    page.type(cell("Cl", "result"), "104 mmol/L")
    page.type(cell("Cr", "result"), "158 umol/L")
    page.type("#time", "02/03/2024 06:00", Keys.ENTER)
    assert page.text("#refusals").endswith("choose under Dates")
    page.choose("#dates", "day")
    assert "2024-03-02 06:00" in page.text("#when")
    page.click("#forward")
    assert (page.text(cell("Cl", "last")), page.text(cell("Cr", "last"))) == ("104", "1.79")


def test_users_text_stays_text_and_a_bad_upload_loses_nothing(page):
    page.upload([f"{HEADER},{MARKUP}", f"{row(0, K=MARKUP)},1"], f"{MARKUP}.csv")
    page.upload(["nothing"], f"{MARKUP}2.csv")
    for place in ("#who", "#notes", "#error", cell("K", "reason")):
        assert MARKUP in page.text(place)
    assert not page.driver.find_elements("css selector", "img")


WARD = [
    f"patient_id,{HEADER}",
    *(f"{patient},{row(f'2024-03-{day} 06:00')}" for patient in ("A1", MARKUP) for day in (14, 15)),
    f"C3,{row('2024-03-14 06:00', 'M', 58, K=6.9)}",
    "D4,2024-03-15 06:00,F,40" + "," * 12,
]


def test_a_ward_lists_its_patients_and_opens_each_with_what_was_typed_for_it(page):
    page.upload(WARD)
    assert page.texts("#patients button") == ["A1", MARKUP, "C3", "D4"]
    verdicts = ["No draw needed", "No draw needed", "Draw basic", "Check by hand: draw as ordered"]
    assert page.texts("[data-is=verdict]") == verdicts
    assert "6.9, was critical" in page.text("#patients tr:nth-child(3)")
    times = page.texts("[data-is=time]")

    page.click("#patients [value='2']")
    assert page.text("#who").startswith("Patient C3 · male · 58 years")
    assert times[2] in page.text("#when")
    assert page.text("#verdict") == "Draw basic"
    assert page.texts(".panel th") == ["Basic", "Magnesium", "Phosphate", "Blood count"]
    assert page.texts(".panel [data-is=action]") == ["Check", "Omit", "Omit", "Omit"]
    page.type(cell("K", "result"), "5.1")

    page.click("#to-ward")
    assert "until you take the draw" in page.text("#patients tr:nth-child(3)")
    page.click("#patients [value='0']")
    assert page.value(cell("K", "result")) == ""
    page.type(cell("Hgb", "result"), "6.1")
    page.click("#forward")
    page.click("#to-ward")
    assert page.texts("[data-is=verdict]") == ["Draw blood count", *verdicts[1:]]
    assert page.texts("[data-is=time]")[1:] == times[1:]
    page.choose("#setting", "risk")
    assert page.text("#count") == "4 patients, 0 with no draw needed"
    page.click("#patients [value='2']")
    assert page.value(cell("K", "result")) == "5.1"


def test_on_a_phone_the_advice_is_in_view(page, request):
    page.driver.set_window_size(*PHONE)
    request.addfinalizer(lambda: page.driver.set_window_size(*LAPTOP))
    page.upload(WARD)
    assert page.is_in_view("[data-is=verdict]")
    assert not page.scrolls_sideways()
    page.click("#patients [value='2']")
    assert page.is_in_view("#verdict")
    assert page.is_in_view(".panel .why")
    page.type(cell("K", "result"), "41", Keys.ENTER)
    for part in (cell("K", "result"), "#refusals", "#forward"):
        assert page.is_in_view(part)
    assert not page.scrolls_sideways()
    page.open_calculator()
    page.type(field("Na", "typed"), "150")
    assert page.is_in_view("#risk")
    assert not page.scrolls_sideways()


def test_the_calculator_refuses_what_it_would_misread(page):
    page.upload(TWO_DAYS)
    page.open_calculator()
    for variable, text in {
        "Cr": "158",
        "Albumin": "28",
        "pCO2": "5.4",
        "age": "671",
        "Lactate": "3,5",
    }.items():
        page.type(field(variable, "typed"), text)
    assert [refusal.partition(":")[0] for refusal in sorted(page.texts("#refusals li"))] == [
        "Age", "Albumin", "Creatinine", "pCO2",
    ]  # fmt: skip
    assert not re.search(r"\d|low", page.text("dl dd"))
    assert page.texts("#levels [aria-current=true]") == []

    page.choose("#units", "si")
    page.type(field("age", "typed"), "67")
    used = [page.text(field(variable, "used")) for variable in ("Cr", "Albumin", "pCO2", "Lactate")]
    assert used == ["1.79 mg/dL", "2.8 g/dL", "40.5 mmHg", "3.5 mmol/L"]
    assert page.text("#risk") == "12.7%"  # worked by hand from the paper's coefficients
    page.find(field("Bilirubin", "slider")).send_keys(Keys.END)
    page.settle()
    assert (page.text(field("Bilirubin", "used")), page.text("#level")) == ("30 mg/dL", "very high")


def test_the_calculator_follows_the_draw_and_the_patient(page):
    page.upload([HEADER, row(0, Na=140), row(24, Na=130), row(24.5, Na=130)])
    advice, calculator = page.open_calculator()
    assert page.text(field("Na", "used")) == "135 mmol/L"
    page.type(field("Lactate", "typed"), "9")

    def shows(sodium):
        page.driver.switch_to.window(calculator)
        page.until(lambda: page.text(field("Na", "used")) == f"{sodium} mmol/L")
        lactate = page.text(field("Lactate", "source"))
        page.driver.switch_to.window(advice)
        return lactate

    page.driver.switch_to.window(advice)
    page.click("#back")
    assert shows(140) == "you"
    page.upload([HEADER, row(0, Na=151)])
    assert shows(151) == "typical"
    page.upload(WARD)
    assert shows(138.69) == "typical"
