"""The local page: advice draw by draw, and apart from it the mortality calculator."""

import logging
import webbrowser
from collections.abc import Mapping
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, render_template, request
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from ...cohorts import SEXES
from ...cohorts.readers.files import File
from ...cohorts.readers.times import AmbiguousDateError
from ...common.errors import DrawlessError
from ...common.overrides import validated
from ...common.settings import unknown
from ...predictors.outcomes.equation import LEVEL_BOUNDS, LEVELS, PUBLISHED
from .advisor import Advisor
from .page.answer import answer, summary
from .page.calculator import SI_UNITS, CalculatorRequest, calculate
from .page.question import DAY_FIRST, Question
from .page.record import Json, example_cohort, example_stay, record_of
from .page.remedies import in_page_terms
from .setting import SETTINGS
from .stay import MAX_TABLE_MB

_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".parquet")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_TOO_LARGE = f"the table is over {MAX_TABLE_MB} MB; give fewer patients or days"
# A stay takes more room as JSON than it did as a table.
_MAX_REQUEST_BYTES = 10 * MAX_TABLE_MB << 20


def create_app(
    run: str | Path,
    setting: str = "risk",
    changes: Mapping[str, Any] = {},
    policy: str | None = None,
    data: Mapping[str, Any] = {},
) -> Flask:
    """Make the Flask app of the advice page and the mortality calculator.

    Args:
        run: `pretrained`, or a finished run's folder.
        setting: The setting that the page starts at.
        changes: Dotted keys of a config's `data`, which say how to read an uploaded table.
        policy: The policy that decides, as for an `Advisor`.
        data: The labs of `pretrained`, as for an `Advisor`.
    """
    advisors = {name: Advisor(run, name, policy, data) for name in dict.fromkeys([setting, *SETTINGS])}
    first = advisors[setting]
    examples = example_cohort(first)
    app = Flask(__name__)
    # With another site's name, a page of that site could read the replies.
    app.config.update(MAX_CONTENT_LENGTH=_MAX_REQUEST_BYTES, TRUSTED_HOSTS=["localhost", "127.0.0.1"])
    # The order of a draw's labs is that of its advice.
    app.json.sort_keys = False  # pyright: ignore[reportAttributeAccessIssue]

    def advisor_at(name: str) -> Advisor:
        if name not in advisors:
            raise DrawlessError(unknown("setting", name, list(advisors)))
        return advisors[name]

    @app.get("/")
    def advice_page() -> str:
        stays = zip(examples.stays["sex"], examples.stays["age"], examples.draws.lengths, strict=True)
        return render_template(
            "advice.html",
            notices=first.notices,
            promises={name: advisor.promise for name, advisor in advisors.items()},
            examples=[f"{SEXES[sex]}, {age:.0f}, {draws} draws" for sex, age, draws in stays],
            dates={True: "day", False: "month"}.get(changes.get("day_first", ""), ""),
            suffixes=",".join(_SUFFIXES),
            limit=MAX_TABLE_MB,
            too_large=_TOO_LARGE,
        )

    @app.get("/mortality")
    def mortality_page() -> str:
        levels = list(zip(LEVELS, (0, *LEVEL_BOUNDS), strict=True))
        return render_template(
            "mortality.html", notices=first.notices[:1], equation=PUBLISHED, levels=levels, si_units=SI_UNITS
        )

    @app.get("/api/synthetic/<int:position>")
    def synthetic(position: int) -> Json:
        if position >= len(examples):
            abort(404)
        return record_of(example_stay(first, examples, position))

    @app.post("/api/table")
    def table() -> Json:
        request.max_content_length = MAX_TABLE_MB << 20
        name, advisor = request.args.get("name", ""), advisor_at(request.args.get("setting", setting))
        if Path(name).suffix.lower() not in _SUFFIXES:
            raise DrawlessError(f"{name}: give a file that ends in {', '.join(_SUFFIXES)}")
        dates = {"day_first": DAY_FIRST.get(request.args.get("dates", ""))}
        stays = advisor.read_ward(File(Path(name), content=request.get_data()), {**changes, **dates})
        ward = advisor.advise_ward(stays) if len(stays) > 1 else {}
        return {
            "records": [record_of(stay, patient, ward.get(patient)) for patient, stay in stays.items()],
            "summaries": [summary(advice) for advice in ward.values()],
        }

    @app.post("/api/advice")
    def advice() -> Json:
        question = validated(Question, request.get_json())
        return answer(advisor_at(question.setting), question)

    @app.post("/api/mortality")
    def mortality() -> Json:
        return calculate(validated(CalculatorRequest, request.get_json()))

    @app.errorhandler(DrawlessError)
    def refused(error: DrawlessError) -> tuple[Json, int]:
        cause = "dates" if isinstance(error, AmbiguousDateError) else None
        return {"error": in_page_terms(str(error)), "cause": cause}, 400

    @app.errorhandler(HTTPException)
    def failed(error: HTTPException) -> tuple[Json, int]:
        return {"error": _TOO_LARGE if error.code == 413 else error.description}, error.code or 500

    @app.after_request
    def confined(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return app


def serve(app: Flask, host: str, port: int, *, browser: bool = False) -> None:
    """Serve `app` until Ctrl-C, and with `browser` open it in the user's browser."""
    if not 0 <= port <= 65535:
        raise DrawlessError(f"--port must be from 0 to 65535, not {port}")
    try:
        address = ip_address("127.0.0.1" if host == "localhost" else host)
        # Waitress would write a request that overflows its buffer to disk.
        sizes: Any = {"max_request_body_size": _MAX_REQUEST_BYTES, "inbuf_overflow": _MAX_REQUEST_BYTES}
        server: Any = create_server(app, host=str(address), port=port, **sizes)
    except (OSError, ValueError) as error:
        raise DrawlessError(f"cannot listen on {host}, port {port}: {error}; see --host and --port") from None
    name = f"[{address}]" if address.version == 6 else str(address)
    app.config["TRUSTED_HOSTS"] = ["localhost", name] if address.is_loopback else None
    url = f"http://{name}:{server.effective_port}/"
    if not address.is_loopback:
        print("Anyone who can reach this address can use the page, and nothing is encrypted.")
    print(f"Drawless, for research only, is at {url} (Ctrl-C stops it)", flush=True)
    if browser:
        webbrowser.open(url)
    # Waitress warns whenever a request waits its turn, as a page's own files do.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server.run()
