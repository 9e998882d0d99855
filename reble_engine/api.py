"""The typed Python API. The command line, the MCP server and the operators all go through it."""

import os
import time
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from reble_engine.contract import requests
from reble_engine.contract.cancellation import Cancellation
from reble_engine.contract.envelope import Result
from reble_engine.contract.errors import RebleError, unexpected
from reble_engine.contract.events import Listener
from reble_engine.contract.lineage import ASK_FOR_COLUMNS
from reble_engine.session.session import Session

T = TypeVar("T")
P = ParamSpec("P")


def _verb(request: Callable[P, requests.Request[T]]) -> Callable[Concatenate["Reble", P], Result[T]]:
    def method(self: "Reble", /, *args: P.args, **fields: P.kwargs) -> Result[T]:
        return self.execute(request(*args, **fields))

    return method


class Reble:
    """One project. Each call reads the files and the catalog afresh, and returns its failure as a result.

    result = Reble("analytics").run(change_set="fix", models=["orders"])
    print(result.unwrap().scope)
    """

    def __init__(
        self,
        project_dir: str | Path | None = None,
        *,
        config: str | Path | None = None,
        profile: str | None = None,
        environ: Mapping[str, str] | None = None,
        on_event: Listener | None = None,
        cancellation: Cancellation | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._start = Path(project_dir or ".").absolute()
        self._config = None if config is None else Path(config)
        self._profile = profile
        self._environ = os.environ if environ is None else environ
        self._on_event = on_event
        self._cancellation = cancellation
        self._clock = clock
        self._running: set[Cancellation] = set()

    init = _verb(requests.InitRequest)
    run = _verb(requests.RunRequest)
    diff = _verb(requests.DiffRequest)
    status = _verb(requests.StatusRequest)
    promote = _verb(requests.PromoteRequest)
    rollback = _verb(requests.RollbackRequest)
    check = _verb(requests.CheckRequest)
    verify = _verb(requests.VerifyRequest)
    log = _verb(requests.LogRequest)
    runs = _verb(requests.RunsRequest)
    gc = _verb(requests.GcRequest)
    drop = _verb(requests.DropRequest)
    branch_create = _verb(requests.BranchCreateRequest)
    branch_list = _verb(requests.BranchListRequest)
    branch_show = _verb(requests.BranchShowRequest)
    branch_discard = _verb(requests.BranchDiscardRequest)
    estimate = _verb(requests.EstimateRequest)
    validate = _verb(requests.ValidateRequest)
    test = _verb(requests.UnitTestRequest)
    describe = _verb(requests.DescribeRequest)
    generate = _verb(requests.GenerateRequest)
    lineage = _verb(requests.LineageRequest)
    query = _verb(requests.QueryRequest)
    load = _verb(requests.LoadRequest)
    sources = _verb(requests.SourcesRequest)

    def execute(self, request: requests.Request[T]) -> Result[T]:
        cancellation = self._cancellation or Cancellation()
        session = Session(
            command=request.command,
            start=self._start,
            config_path=self._config,
            profile=self._profile,
            environ=self._environ,
            listener=self._on_event,
            cancellation=cancellation,
            now=self._clock,
        )
        data = None
        self._running.add(cancellation)
        try:
            module = import_module(f"reble_engine.verbs.{request.command.split()[0]}")
            data = getattr(module, request.command.replace(" ", "_"))(session, request)
            if self._environ.get(ASK_FOR_COLUMNS) == "1":
                data = import_module("reble_engine.verbs.lineage").with_column_lineage(session, data)
        except RebleError as error:
            session.fail(error)
        except Exception as error:  # noqa: BLE001 - the one catch-all
            session.fail(unexpected(error, debug=bool(self._environ.get("REBLE_DEBUG"))))
        finally:
            self._running.discard(cancellation)
            session.close()
        return session.result(data)

    def cancel(self) -> None:
        """Interrupt the calls that are running, from another thread or a signal handler."""
        for cancellation in list(self._running):
            cancellation.cancel()
