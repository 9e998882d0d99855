"""Build a change-set's edits onto its branch; or with `--refresh`, bring new source rows to production."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import replace

from reble_engine.apply.applied import Applied
from reble_engine.apply.committed import require_committed
from reble_engine.apply.leases import changeset_claim
from reble_engine.apply.observe import Observation
from reble_engine.apply.pipeline import Policy
from reble_engine.contract.errors import BlockedError, ConfigError, raise_problems
from reble_engine.contract.events import EventName
from reble_engine.contract.names import listed, split_names
from reble_engine.contract.records import Input, Purpose
from reble_engine.contract.requests import RunRequest
from reble_engine.contract.results import ModelResult, ModelStatus, Published, PublishStatus, RunData, Scope
from reble_engine.plan.acceptance import Acceptance, find_accepted, require_reason
from reble_engine.plan.build import BuildPlan
from reble_engine.plan.chosen import beyond_edits
from reble_engine.plan.dates import history_roots, read_days, require_backfill
from reble_engine.plan.drift import pin_drift
from reble_engine.plan.goals import Selection, edit_goal, refresh_goal
from reble_engine.plan.holds import half_published, overwrite_holds
from reble_engine.plan.outcomes import Current, NotSelected
from reble_engine.plan.overlay import Definitions, first_night, graph, overlay, unrefreshed
from reble_engine.plan.ownership import require_history_to_stay
from reble_engine.plan.params import Given, given_by
from reble_engine.plan.pins import released_pins
from reble_engine.plan.publishing import Publishing
from reble_engine.plan.scope import left_older, scope_of
from reble_engine.project import ancestors
from reble_engine.project.parses import parses_file, save_parses
from reble_engine.project.selector import choose
from reble_engine.project.source_checks import Freshness, freshness_rules
from reble_engine.session.journal import Journal
from reble_engine.session.session import Session
from reble_engine.session.workbench import Workbench
from reble_engine.state import Claim

_REFRESH_ATTEMPTS = 3


def run(session: Session, request: RunRequest) -> RunData:
    session.read_only = request.dry_run
    this = Run(session, request)
    with session.hold(this.claims), this.journal.keeping(this.target.changeset):
        data = this.apply()
        if not request.dry_run:
            save_parses(parses_file(session.config), session.parses)
    return data


class Run:
    def __init__(self, session: Session, request: RunRequest) -> None:
        self._session, self._request, self._started = session, request, time.monotonic()
        self._bench = Workbench(session, request.engine, request.jobs)
        self.journal = Journal(self._bench, "refresh" if request.refresh else "run")
        self._publishes = request.refresh and not request.no_publish
        self._caller = self._bench.caller(request.run_key)
        self._freshness = freshness_rules(session.config, session.project.names)
        self._check_request()
        self._days = read_days(request.start, request.end)
        purpose = Purpose.REFRESH if request.refresh else Purpose.PROMOTE
        self.target = self._bench.target(request.change_set, request.branch, purpose)
        models, only = (
            frozenset(session.project.find(it).key for it in split_names(names))
            for names in (request.models, request.only)
        )
        chosen = choose(session.project, request.select, request.exclude)
        self._selection = Selection(models, only, request.depth, request.force, chosen=chosen)
        self._own_models = (
            frozenset() if self._publishes else only or (models if request.depth == 0 else frozenset())
        )
        """Set where this is one task of several, which work side by side."""

    @property
    def claims(self) -> list[Claim]:
        changeset = self.target.changeset
        models = [Claim(f"{key} in {changeset}") for key in sorted(self._own_models)]
        return [changeset_claim(changeset, shared=bool(models)), *models]

    def plan(self) -> tuple[Observation, BuildPlan, Publishing | None]:
        """Observe, and plan what this run, its dry run and `estimate` all go by."""
        bench, keys = self._bench, self._session.project.keys
        if not self._request.refresh:
            seen = bench.observe(self.target, keys, bench.inputs)
            return seen, self._plan_edits(seen), None
        wanted = {*keys, *bench.inputs, *(rule.key for rule in self._freshness if self._publishes)}
        seen = bench.observe(self.target, (), wanted)
        if half_published(seen.tables, seen.branches):
            # Observe again once any publish in progress has ended. Until then it looks like one that crashed.
            with bench.publishing():
                seen = bench.observe(self.target, (), wanted)
        return seen, *self._plan_refresh(seen)

    def apply(self) -> RunData:
        session, ok = self._session, False
        with ExitStack() as pinning:
            if self._own_models:
                pinning.enter_context(session.hold([Claim(f"the pins of {self.target.changeset}")]))
            seen, plan, how = self.plan()
            if how and how.first_night and plan.goal:
                require_committed(session.config, seen, plan.goal.project, session.project.older)
            scope = scope_of(plan)
            session.emit(
                EventName.RUN_BEGIN,
                branch=seen.branch.name,
                changeset=seen.branch.changeset,
                edited=list(scope.edited),
                downstream=list(scope.downstream),
                upstream=list(scope.upstream),
                pinned_inputs=list(scope.pinned_inputs),
            )
            most = 1 if self._request.dry_run else _REFRESH_ATTEMPTS
            try:
                attempts = [self._attempt(seen, plan, how, pinning.close)]
                # A refresh that loses a race or a file plans again, and reuses whatever is still current.
                while (attempts[-1].race or attempts[-1].damaged) and len(attempts) < most:
                    attempts.append(self._attempt_again(attempts[-1]))
                data = self._result(scope, attempts)
                ok = not session.failed
                return data
            finally:
                session.emit(
                    EventName.RUN_END, run_id=self._bench.job.run_id, ok=ok, duration_ms=self._elapsed_ms()
                )

    def _attempt_again(self, last: Applied) -> Applied:
        """Others wait for one that fills slices, or a backfill's many runs would keep racing each other."""
        fills_slices = any(step.definition.replace_where for step in last.plan.to_build)
        with self._bench.publishing() if last.race and fills_slices else nullcontext():
            return self._attempt(*self.plan(), lambda: None)

    def _attempt(
        self, seen: Observation, plan: BuildPlan, how: Publishing | None, on_pinned: Callable[[], object]
    ) -> Applied:
        request = self._request
        policy = Policy(
            how,
            request.dry_run,
            bool(self._own_models),
            notes_all_pins=request.no_publish,
            freshness=self._watched(plan),
        )
        job = self._bench.job_for(plan, None if self._publishes else self._caller.run_key)
        if request.dry_run and plan.to_build:
            from reble_engine.apply.foresight import foreseen  # It imports DuckDB.

            plan = foreseen(plan, self._session.lake, self._bench.engines, self._session.warn)
        return self.journal.apply(seen, plan, policy, job, on_pinned)

    def _watched(self, plan: BuildPlan) -> tuple[Freshness, ...]:
        """A refresh of some models asks only whether their own sources are fresh."""
        goal = plan.goal
        if not (self._publishes and self._freshness and goal):
            return ()
        if len(goal.selected) == len(goal.project):
            return self._freshness
        read = ancestors(graph(goal.project), goal.selected)
        return tuple(rule for rule in self._freshness if rule.key in read)

    def _accepted(self, project: Definitions) -> Acceptance:
        reason = self._request.reason and self._session.redact(self._request.reason.strip())
        return find_accepted(self._request.accept, reason, project, (rule.name for rule in self._freshness))

    def _plan_edits(self, seen: Observation) -> BuildPlan:
        session, request, selection = self._session, self._request, self._selection
        raise_problems(
            (*session.project.problems, *session.project.mistakes) if session.project.mistakes else ()
        )
        edits = self._bench.edits(seen, selection.models, as_written=request.as_written)
        if edits.unclear:
            raise BlockedError(*edits.unclear.values())
        project = overlay(seen.tables, session.project.keys, edits.definitions)
        given, overwrite = self._given(project), self._bench.overwritten(request.overwrite, project)
        require_history_to_stay(edits.definitions, seen.tables, seen.branch, overwrite)
        named = selection.chosen.among(project) if selection.chosen.selected else selection.models
        also = history_roots(project, seen.tables, {*edits.definitions}, named, given, overwrite)
        selection = replace(selection, also=also)

        def plan_on(kept: Mapping[str, Input] | None) -> BuildPlan:
            goal = edit_goal(seen.tables, seen.branch, session.project.keys, edits, selection, kept, seen.at)
            return self._bench.plan(
                seen, replace(goal, given=given, caller=self._caller, overwrite=overwrite)
            )

        beyond = beyond_edits(selection.chosen, graph(project), edits.definitions)
        unedited = (selection.models | also | beyond) - edits.definitions.keys()
        plan = plan_on(self._pins_to_keep(seen, names_unedited=bool(unedited)))
        # A promote that drift stopped has removed tags that are still needed. A run removes only the others.
        needed, released = plan.to_pin, released_pins(seen.tables, seen.branch, seen.pin_names)
        if self._drifted(seen, (pin for pin in released if pin.version.table in needed)):
            plan = plan_on(None)
        if theirs := self._caller.others_values(seen.branch):
            session.warn(f"Another checkout built this branch. Its values for {listed(theirs)} are not kept.")
        if moved := self._drifted(seen, plan.to_pin.values()):
            session.warn(f"Production has moved past the pins of {listed(moved)}. --repin renews them.")
        return plan

    def _pins_to_keep(self, seen: Observation, *, names_unedited: bool) -> Mapping[str, Input] | None:
        """The branch's pins; none, to start from what production was built from; or None for the heads."""
        after_drift = seen.row is not None and seen.row.repin
        if after_drift or self._repins(seen) or not self._session.config.branching.pin_inputs:
            return None
        if self._is_same_run(seen):
            return seen.pins
        if self._request.force or names_unedited:
            return None
        if self._caller.run_key is None:
            return seen.pins
        return None if self._drifted(seen, seen.pins.values()) else {}

    def _drifted(self, seen: Observation, pins: Iterable[Input]) -> list[str]:
        sources = self._session.config.branching.source_drift
        found = (pin_drift(it, seen.tables.get(it.version.table), sources=sources) for it in pins)
        return [drift.table for drift in found if drift]

    def _repins(self, seen: Observation) -> bool:
        """The tasks of one DAG run may each say `--repin`. Only the first does, or none could finish."""
        return self._request.repin and not (self._own_models and self._is_same_run(seen))

    def _plan_refresh(self, seen: Observation) -> tuple[BuildPlan, Publishing | None]:
        session, request, bench, tables = self._session, self._request, self._bench, seen.tables
        files = bench.checkout(strict=False)
        unloaded = [seen.unreadable[key] for key in sorted(session.project.keys & seen.unreadable.keys())]
        night = first_night(files, tables)
        new = {
            key: it
            for key, it in files.items()
            if night and not (key in tables and tables[key].promoted.fingerprint)
        }
        if new and unloaded:
            raise unloaded[0]
        session.fail(*unloaded)
        project = overlay(tables, session.project.keys, new)
        if new or not project:
            raise_problems((*session.project.problems, *session.project.mistakes))
        self._warn_of_other_code(seen, project)
        held, overwrite = half_published(tables, seen.branches), bench.overwritten(request.overwrite, project)
        if self._publishes:
            held = overwrite_holds(tables, dict.fromkeys(project), overwrite) | held
        # Only the tasks of one DAG run share pins. Any other attempt starts from the sources as they are.
        shares = self._is_same_run(seen) and not self._repins(seen)
        pins = {key: pin for key, pin in seen.pins.items() if shares and key not in project}
        goal = refresh_goal(project, tables, self._selection, pins, seen.at, publish=self._publishes)
        goal = replace(goal, accept=self._accepted(project))
        clock = (bench.job.run_id, bench.job.started_at)
        given = self._given(project)
        require_backfill(project, goal.scope, given)
        plan = bench.plan(
            seen, replace(goal, given=given, held=held, resumes=shares, clock=clock, overwrite=overwrite)
        )
        resumes = seen.branch.publication if seen.branch.is_resuming and not plan.to_build else None
        how = Publishing(
            in_part=True, overwrite=overwrite, resumes=resumes, first_night=night if new else None
        )
        return plan, how if self._publishes else None

    def _warn_of_other_code(self, seen: Observation, project: Definitions) -> None:
        session, files = self._session, self._bench.checkout(strict=False)
        # Promoted definitions need no file, so a broken one must not cost the night's rows.
        session.warn(*map(str, session.project.problems))
        other = {
            key: it
            for key, it in files.items()
            if key not in project or project[key].fingerprint != it.fingerprint
        }
        if other:
            session.warn(
                f"This checkout differs from production in {listed(it.name for it in other.values())}. "
                "A refresh moves data and never code: `reble run` and `reble promote` do that."
            )
        rendered = (key for key, it in other.items() if it.made_from and key in project)
        if same := [other[it].name for it in rendered if other[it].made_from == project[it].made_from]:
            session.warn(
                f"The files of {listed(same)} are as promoted, so look for a change in a source's columns, "
                "a variable or a package."
            )
        if orphans := [it.name for it in unrefreshed(seen.tables, session.project.keys, project)]:
            session.warn(f"Not refreshed, since this checkout has no model file for: {listed(orphans)}.")

    def _result(self, scope: Scope, attempts: list[Applied]) -> RunData:
        session, request, last = self._session, self._request, attempts[-1]
        session.fail(*last.failures)
        if last.plan.goal:
            session.warn(*left_older(last.plan.goal, last.on_branch if self._publishes else ()))
        if not self._publishes:
            tables = last.seen.tables
            session.warn(*(f"{tables[key].name}: {reason}." for key, reason in last.overwrites().items()))
        whole_scope = self._own_models or request.dry_run
        published: dict[str, Published] = {}
        for applied in attempts:
            moved = applied.progress.results.items()
            published |= {
                name: it for name, it in moved if applied is last or it.status is PublishStatus.PROMOTED
            }
        return RunData(
            run_id=self._bench.job.run_id,
            branch=last.seen.branch.name,
            engine=request.engine or session.config.compute_policy.prefer,
            duration_ms=self._elapsed_ms(),
            scope=scope,
            results=self._model_results(attempts),
            checks=last.checks,
            published=published,
            refresh=request.refresh,
            dry_run=request.dry_run,
            next_step=self._next_step(last),
            review_id=None if request.refresh or request.dry_run else last.seen.branch.review_id,
            code_id=None if request.refresh else (last.plan if whole_scope else last.seen.branch).code_id,
            atomic=last.progress.atomic,
        )

    def _model_results(self, attempts: list[Applied]) -> tuple[ModelResult, ...]:
        """A model that an earlier attempt built is not shown as current."""
        last, named = attempts[-1], self._selection.models | self._selection.only
        *earlier, results = (
            self._bench.pipeline.results(it, dry_run=self._request.dry_run) for it in attempts
        )
        ran = {key: it for found in earlier for key, it in found.items() if it.status is ModelStatus.RAN}
        results |= {key: it for key, it in ran.items() if isinstance(last.outcomes.get(key), Current)}
        # On most nights most models are current, and listing them would bury the rest.
        quiet = {key for key, it in last.outcomes.items() if self._request.refresh and it == Current()}
        return tuple(it for key, it in results.items() if key not in quiet or key in named or key in ran)

    def _next_step(self, applied: Applied) -> str | None:
        request = self._request
        if self._session.failed or request.dry_run or not applied.on_branch or self._publishes:
            return None
        flags = f" --branch {applied.seen.branch.name}" if request.change_set or request.branch else ""
        if not request.refresh and any(isinstance(it, NotSelected) for it in applied.outcomes.values()):
            return f"`reble run{flags}` builds the rest of the scope."
        verb = "run --refresh" if request.refresh else "promote"
        return (
            f"`reble diff{flags}` shows the rows that will change, and `reble {verb}{flags}` publishes them."
        )

    def _is_same_run(self, seen: Observation) -> bool:
        earlier = {seen.row and seen.row.run_key, *(record.run_key for record in seen.branch.records)}
        return self._caller.run_key is not None and self._caller.run_key in earlier

    def _given(self, project: Definitions) -> Given:
        date = self._request.logical_date or self._session.environ.get("AIRFLOW_CTX_LOGICAL_DATE")
        definitions = (*project.values(), *self._bench.checkout(strict=False).values())
        given = given_by(self._request.params, self._days[-1] if self._days else date, definitions)
        return replace(given, days=self._days)

    def _elapsed_ms(self) -> int:
        return round((time.monotonic() - self._started) * 1000)

    def _check_request(self) -> None:
        request = self._request
        if request.no_publish and not request.refresh:
            raise ConfigError("--no-publish goes with --refresh. A plain run never publishes.")
        if request.as_written and request.refresh:
            raise ConfigError(
                "--as-written does not go with --refresh, which never takes SQL from the checkout."
            )
        require_reason(request.accept, request.reason, refresh=request.refresh)
        if request.jobs is not None and request.jobs < 1:
            raise ConfigError(f"--jobs is 1 or more, not {request.jobs}.")
        if request.depth is not None and request.depth < 0:
            raise ConfigError(f"--depth is 0 or more, not {request.depth}.")
        selects = bool(request.select or request.exclude)
        if selects and (request.models or request.depth is not None):
            raise ConfigError("--select and --exclude do not go with --models or --depth. Write `NAME+2`.")
        self._session.config.require_no_secrets(request.params)
        if request.engine is not None:
            self._session.compute.default_jobs(request.engine)
        # A refresh forgives a broken file, but not one that it is asked about by name.
        self._bench.checkout(strict=not request.refresh or bool(request.models) or selects)
