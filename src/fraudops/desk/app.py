"""The desk's pages, and the forms that they post. No GET changes a case."""

import logging
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote

import jinja2
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request
from fastapi import Path as InPath
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MultiDict
from starlette.exceptions import HTTPException as AnyHTTPException

from fraudops.desk import cases, verdicts, wording
from fraudops.desk.access import COOKIE, HEADERS, Access
from fraudops.desk.cases import Case, Conflict
from fraudops.desk.desk import Desk
from fraudops.desk.payments import DAYS_KEPT
from fraudops.errors import FraudopsError, InputError
from fraudops.lifecycle.results import status

log = logging.getLogger(__name__)
_PAGE = 50  # cases
_MOST_BYTES = 200_000
_UNDO_SECONDS = 3600  # for which a page offers to undo the last verdict
_REPORTS = {"training": "evaluate", "monitoring": "monitor"}
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'; sandbox"
_router = APIRouter()


def create(desk: Desk, access: Access) -> FastAPI:
    app, folder = FastAPI(openapi_url=None), Path(__file__).parent
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder / "pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in ("masked", "age", "money", "percent", "iso", "moment", "cell"):
        pages.filters[name] = getattr(wording, name)
    pages.globals |= {"words": verdicts.WORDS, "days_kept": DAYS_KEPT, "access": access}
    app.state.desk, app.state.access, app.state.pages = desk, access, pages
    app.include_router(_router)
    app.mount("/static", StaticFiles(directory=folder / "static"))
    app.middleware("http")(_guard)
    for kind in (FraudopsError, AnyHTTPException, RequestValidationError):
        app.exception_handler(kind)(_problem)
    return app


async def _guard(request: Request, call: Callable[[Request], Awaitable[Response]]) -> Response:
    if objection := request.app.state.access.objection(request):
        response = _problem(request, HTTPException(403, objection))
    else:
        try:
            response = await call(request)
        except Exception as error:  # its message, which a traceback shows, may hold a value
            log.error("A page failed with %s.", type(error).__name__)
            response = _problem(request, HTTPException(500, "The desk failed. Try again."))
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _problem(request: Request, error: Exception) -> Response:
    if isinstance(error, AnyHTTPException):
        code, message = error.status_code, error.detail
    elif isinstance(error, InputError):
        code, message = 409 if isinstance(error, Conflict) else 400, str(error)
    elif isinstance(error, FraudopsError):
        code, message = 503, str(error)
    else:
        code, message = 404, "There is no such page."
    if _is_scripted(request):
        return JSONResponse({"problem": message}, code)
    if code == 401:
        return RedirectResponse("/name", 303)
    page = request.app.state.pages.get_template("problem.html")
    return HTMLResponse(page.render(message=message, me=None), code)


def _is_scripted(request: Request) -> bool:
    return request.headers.get("accept") == "application/json"


def _desk(request: Request) -> Desk:
    return request.app.state.desk


def _investigator(request: Request) -> str:
    if not (name := request.app.state.access.investigator(request)):
        raise HTTPException(401, "Reload the page, and give your name.")
    return name


async def _form(request: Request) -> MultiDict:
    body = b""
    async for piece in request.stream():
        body += piece
        if len(body) > _MOST_BYTES:
            raise HTTPException(413, "The form is too large.")
    return MultiDict(parse_qsl(body.decode(errors="replace")))


TheDesk = Annotated[Desk, Depends(_desk)]
Me = Annotated[str, Depends(_investigator)]
Form = Annotated[MultiDict, Depends(_form)]
Number = Annotated[int, InPath(ge=1, lt=2**62)]


def _page(request: Request, name: str, me: str, **values: Any) -> Response:
    about = None
    with _desk(request).reading() as db:
        if last := verdicts.latest(db, me, _UNDO_SECONDS):
            about = verdicts.alerts_of(db, last.number)[0]
    page = request.app.state.pages.get_template(f"{name}.html")
    return HTMLResponse(page.render(values, page=name, me=me, last=last, last_alert=about))


def _go(request: Request, to: Case | str | None) -> Response:
    """Send the browser to a case, an address, or else the queue."""
    address = f"/cases/{to.number}" if isinstance(to, Case) else to or "/"
    if _is_scripted(request):
        return JSONResponse({"next": address})
    return RedirectResponse(address, 303)


def _numbers(texts: list[str]) -> list[int]:
    return [int(text) for text in texts if text.isdecimal() and len(text) < 18]


@_router.get("/name")
def ask_name(request: Request) -> Response:
    if request.app.state.access.user_header:
        return _go(request, "/")
    return HTMLResponse(request.app.state.pages.get_template("name.html").render(me=None))


@_router.post("/name")
def set_name(request: Request, form: Form) -> Response:
    name, response = verdicts.checked_name(form.get("name", "")), _go(request, "/")
    response.set_cookie(COOKIE, quote(name, safe=""), max_age=30 * 86400, httponly=True)
    return response


@_router.get("/")
def queue(
    request: Request, desk: TheDesk, me: Me, start: Annotated[int, Query(ge=0, lt=2**31)] = 0
) -> Response:
    desk.follow()
    with desk.reading() as db:
        shown, backlog = cases.queue(db, _PAGE, start), cases.backlog(db)
    return _page(request, "queue", me, cases=shown, backlog=backlog, start=start, size=_PAGE)


@_router.post("/search")
def search(request: Request, desk: TheDesk, me: Me, form: Form) -> Response:
    """A POST, which keeps a card's number out of the browser's history and a proxy's log."""
    desk.follow()
    with desk.reading() as db:
        found = cases.search(db, form.get("words", ""), desk.cards)
    if len(found) == 1:
        return _go(request, found[0])
    return _go(request, "/found?cases=" + ",".join(str(case.number) for case in found))


@_router.get("/found")
def found(request: Request, desk: TheDesk, me: Me) -> Response:
    with desk.reading() as db:
        numbers = _numbers(request.query_params.get("cases", "").split(","))
        shown = cases.with_alerts(db, numbers[:_PAGE])[::-1]
    return _page(request, "found", me, cases=shown)


@_router.get("/cases/{number}")
def case(request: Request, desk: TheDesk, me: Me, number: Number) -> Response:
    with desk.reading() as db:
        shown = cases.with_alert(db, number)
        verdict, earlier = verdicts.of_case(db, shown), verdicts.on_card(db, shown)
        standing_label = verdicts.standing_label(db, shown.alerts)
    evidence, payments = desk.evidence(shown), desk.payments()
    return _page(
        request,
        "case",
        me,
        case=shown,
        verdict=verdict,
        earlier=earlier,
        standing_label=standing_label,
        evidence=evidence,
        roles=payments.roles,
        kinds=payments.kinds,
        lists=desk.list_names(),
    )


@_router.post("/next")
def take_next(request: Request, desk: TheDesk, me: Me) -> Response:
    desk.follow()
    with desk.writing() as db:
        return _go(request, cases.take_next(db, me))


@_router.post("/cases/{number}/take")
def take(request: Request, desk: TheDesk, me: Me, number: Number) -> Response:
    with desk.writing() as db:
        wanted = cases.with_alert(db, number)
        if not wanted.verdict:
            cases.take(db, wanted, me)
    return _go(request, wanted)


@_router.post("/put-back")
def put_back(request: Request, desk: TheDesk, me: Me) -> Response:
    with desk.writing() as db:
        cases.put_back(db, me)
    return _go(request, "/")


@_router.post("/verdicts")
def give(request: Request, desk: TheDesk, me: Me, form: Form) -> Response:
    """Only the payments that were on the page get it. One that has come since stays waiting."""
    numbers, list_name = _numbers(form.getlist("alert")), form.get("list", "").strip() or None
    with desk.writing() as db:
        verdicts.give(db, numbers, form.get("verdict", ""), me, form.get("note", ""), list_name)
        return _go(request, cases.take_next(db, me))


@_router.post("/verdicts/{number}/undo")
def undo(request: Request, desk: TheDesk, me: Me, number: Number) -> Response:
    reopened = desk.undo(number, me).number
    with desk.writing() as db:
        wanted = cases.with_alert(db, reopened)
        if not (wanted.holder or wanted.verdict):
            cases.take(db, wanted, me)
    return _go(request, wanted)


@_router.get("/today")
def today(request: Request, desk: TheDesk, me: Me) -> Response:
    desk.follow()
    with desk.reading() as db:
        backlog, tally = cases.backlog(db), verdicts.tally(db, 86400)
    layout, payments, team = desk.layout, desk.payments(), desk.layout.settings().team
    links = {
        f"The {name} report": f"/reports/{name}"
        for name, folder in _REPORTS.items()
        if (layout.data / folder / "report.html").exists()
    }
    # `up` gives the addresses of the servers that it started.
    links["MLflow"] = os.environ.get("FRAUDOPS_MLFLOW_UI") or team.mlflow or ""
    prefect = os.environ.get("PREFECT_API_URL") or team.prefect or ""
    links["Prefect"] = prefect.removesuffix("/api")
    return _page(
        request,
        "today",
        me,
        day=payments.today(),
        time_kind=payments.kinds.get(payments.roles.time or ""),
        backlog=backlog,
        tally=tally,
        status=status(layout),
        links=links,
    )


@_router.get("/reports/{name}")
def report(desk: TheDesk, me: Me, name: str) -> Response:
    page = desk.layout.data / _REPORTS[name] / "report.html" if name in _REPORTS else None
    if not (page and page.exists()):
        raise HTTPException(404, "There is no such report yet.")
    return HTMLResponse(page.read_bytes(), headers={"Content-Security-Policy": _REPORT_POLICY})
