"""Keeps what a command built in the state store, for `reble runs`, however the command ends."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from reble_engine.apply.applied import Applied
from reble_engine.apply.model import Job
from reble_engine.apply.observe import Observation
from reble_engine.apply.pipeline import Policy
from reble_engine.contract.errors import Outcome, RebleError, UnreachableError
from reble_engine.contract.results import SkipReason
from reble_engine.contract.runs import ModelRun, PastRun
from reble_engine.plan.build import BuildPlan
from reble_engine.plan.outcomes import Current, HeldBack
from reble_engine.plan.reasons import reasons
from reble_engine.session.workbench import Workbench


class Journal:
    def __init__(self, bench: Workbench, verb: str) -> None:
        self._bench, self._session, self._verb = bench, bench.session, verb
        self._started = time.monotonic()
        self._attempts: list[Applied] = []

    def apply(
        self,
        seen: Observation,
        plan: BuildPlan,
        policy: Policy,
        job: Job,
        on_pinned: Callable[[], object] = lambda: None,
    ) -> Applied:
        """As `Pipeline.apply`. If that raises, the plan's forecast stands for the attempt."""
        self._attempts.append(Applied(plan, seen, plan.forecast))
        self._attempts[-1] = self._bench.pipeline.apply(seen, plan, policy, job, on_pinned)
        return self._attempts[-1]

    @contextmanager
    def keeping(self, changeset: str) -> Iterator[None]:
        """Store the run on the way out. A promote or a rollback is one only if it planned a build."""
        outcome = Outcome.ERROR
        try:
            yield
            outcome = self._session.outcome
        except RebleError as error:
            outcome = error.outcome
            raise
        finally:
            builds = self._session.command == "run" or any(it.plan.goal for it in self._attempts)
            if builds and not self._session.read_only:
                self._store(changeset, outcome)

    def _store(self, changeset: str, outcome: Outcome) -> None:
        session, attempts = self._session, self._attempts
        results: dict[str, ModelRun] = {}
        for applied in attempts:
            for key, it in self._results(applied).items():
                # A model that an earlier attempt built is not shown as current.
                if key not in results or it.reason is not SkipReason.CURRENT:
                    results[key] = it
        run = PastRun(
            run_id=self._bench.job.run_id,
            verb=self._verb,
            branch=session.names.data or "",
            by=session.who,
            duration_ms=round((time.monotonic() - self._started) * 1000),
            results=tuple(results.values()),
            checks=attempts[-1].checks if attempts else (),
            publish_id=next(filter(None, (it.progress.publish_id for it in reversed(attempts))), None),
        )
        try:
            session.state.runs.add(changeset, run, outcome)
        except UnreachableError as error:
            session.warn(f"`reble runs` will not list this run. {error}")

    def _results(self, applied: Applied) -> dict[str, ModelRun]:
        """Without the models that production already has current, which are most on most nights."""
        job, found = self._bench.job, {}
        why = reasons(applied.plan, self._session.config.namespace, job.run_id, job.started_at)
        for key, result in self._bench.pipeline.results(applied, dry_run=False).items():
            outcome = applied.outcomes[key]
            if outcome != Current():
                held = outcome.reason if isinstance(outcome, HeldBack) else None
                run = ModelRun(**vars(result), held_because=held and self._session.redact(held))
                is_idle = result.reason is SkipReason.CURRENT
                found[key] = run if is_idle else replace(run, causes=why.get(key, ()))
        return found
