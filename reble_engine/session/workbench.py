"""The parts of apply/, put together for one session, with the steps that verbs on a change-set share."""

import secrets
import socket
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property

from reble_engine.apply.checks import TableChecks
from reble_engine.apply.compare import Comparer
from reble_engine.apply.credit import Credit
from reble_engine.apply.edits import has_promoted_change
from reble_engine.apply.engines import Engines, code_in_git
from reble_engine.apply.leases import publish_claim
from reble_engine.apply.model import Job, ModelBuilder
from reble_engine.apply.observe import Observation, observe
from reble_engine.apply.pins import Pins
from reble_engine.apply.pipeline import Pipeline
from reble_engine.apply.publish import Publisher
from reble_engine.apply.scheduler import Scheduler
from reble_engine.config.nodes import suggest
from reble_engine.contract.errors import ConfigError, raise_problems
from reble_engine.contract.names import bare, find_key, split_names
from reble_engine.contract.records import Purpose
from reble_engine.contract.tables import MAIN, TableState
from reble_engine.plan.binding import Caller
from reble_engine.plan.branches import Branch, digest
from reble_engine.plan.build import BuildPlan, plan_build
from reble_engine.plan.edits import Edits, find_edits, left_alone
from reble_engine.plan.goals import Goal
from reble_engine.plan.overlay import Definitions, moves, reads
from reble_engine.plan.ownership import require_list_to_stay, require_own_tables
from reble_engine.project import branch_name, choose_changeset
from reble_engine.project.commits import Commits
from reble_engine.session.session import Session


@dataclass(frozen=True)
class Target:
    """The branch that a command means, before the catalog has had its say on the name."""

    blank: Branch
    explicit: bool = False

    @property
    def changeset(self) -> str:
        return self.blank.changeset


@dataclass
class Workbench:
    session: Session
    engine: str | None = None
    jobs: int | None = None

    def checkout(self, *, strict: bool = True) -> Definitions:
        """The model files. A verb that only publishes or cleans up is not `strict` about a broken one."""
        if strict:
            raise_problems(self.session.project.problems)
        return {key: model.definition for key, model in self.session.project.models.items()}

    def checkout_for(self, seen: Observation) -> Definitions:
        """The model files, with as comments the lines that the tables show to be older comments."""
        self.session.keep_older_comments(seen.tables.values())
        return self.checkout()

    @property
    def inputs(self) -> set[str]:
        """The tables that the model files and their checks read."""
        return {key for definition in self.checkout(strict=False).values() for key in reads(definition)}

    def target(
        self, change_set: str | None, branch: str | None, purpose: Purpose = Purpose.PROMOTE
    ) -> Target:
        session, config = self.session, self.session.config
        if branch is not None and not branch.strip():
            raise ConfigError("--branch is empty. Name a data branch, or leave the flag out.")
        if branch and change_set is None and not session.environ.get("REBLE_CHANGE_SET"):
            owners = (
                it.changeset for it in self.observe_all().branches if it.name == branch_name(branch, config)
            )
            change_set = next(owners, branch)
        session.names = choose_changeset(change_set, config, session.environ)
        changeset = session.names.changeset or ""
        base_ref, suffix = config.warehouse.default_base, ""
        if purpose is not Purpose.PROMOTE:
            suffix = f"__{purpose}" if base_ref == MAIN else f"__{purpose}__{branch_name(base_ref, config)}"
        wanted = branch_name(branch or changeset, config).removesuffix(suffix) + suffix
        return Target(Branch(wanted, changeset, purpose, base_ref), explicit=bool(branch))

    def observe_all(self, wanted: Iterable[str] = (), needed: Iterable[str] = ()) -> Observation:
        """Observe the catalog from the side of no branch."""
        blank = Branch("", "", Purpose.PROMOTE, MAIN)
        return observe(self.session.lake, self.session.state.changesets.all(), blank, needed, wanted)

    def observe(self, target: Target, needed: Iterable[str] = (), wanted: Iterable[str] = ()) -> Observation:
        return self.choose(self.observe_all(wanted, needed), target)

    def choose(self, seen: Observation, target: Target) -> Observation:
        """`seen` from the side of the target's branch."""
        seen = seen.choosing(target.blank, explicit=target.explicit)
        self.session.names = replace(self.session.names, data=seen.branch.name)
        self.session.keep_older_comments(seen.tables.values())
        self._check_base(seen.branch, target.blank.base_ref)
        if seen.branch.purpose is Purpose.PROMOTE:
            # An input of this branch that did not load must not pass for one that was dropped.
            for key in {it.version.table for record in seen.branch.records for it in record.inputs}:
                if key in seen.unreadable:
                    raise seen.unreadable[key]
        return seen

    def edits(self, seen: Observation, named: Collection[str] = (), *, as_written: bool = False) -> Edits:
        session, models = self.session, self.session.project.models

        def has_promoted(key: str) -> bool | None:
            return has_promoted_change(
                self.credit.commits, models[key], seen.tables[key], self.caller().checkout
            )

        files = self.checkout(strict=False)
        with session.parses.in_use():
            edits = find_edits(files, seen.tables, seen.branch, has_promoted, named, as_written=as_written)
        session.warn(
            *(left_alone(files[key], seen.tables[key]) for key in edits.behind),
            *(
                f"Git shows that {files[key].path} lacks a promoted change, so a promote will refuse "
                "it. Merge that change and run again. If you amended or squashed it, or mean to replace it, "
                "use `reble run --as-written`."
                for key in edits.lacking
            ),
            *(
                f"{files[key].path}: its `namespace` moves {old} to {key}. Once that is promoted, "
                f"{old} is no longer refreshed, and `reble drop {old}` removes it."
                for key, old in moves(seen.tables, edits.definitions).items()
            ),
        )
        return edits

    def plan(self, seen: Observation, goal: Goal) -> BuildPlan:
        checkout, lake = self.session.project.models_of(goal.project), self.session.lake
        require_own_tables(self.session.config.namespace, goal, seen.tables)
        require_list_to_stay(lake.namespace_list, lake.project_namespaces(), goal)
        in_scope = {key: it for key, it in goal.project.items() if key in goal.scope}
        in_git = code_in_git(self.session.config.root, in_scope, checkout, seen.tables)
        goal = replace(goal, checkout=checkout, in_git=in_git, unreadable=seen.unreadable)
        return plan_build(goal, seen.tables, seen.branch)

    def overwritten(self, names: Sequence[str], models: Collection[str]) -> frozenset[str]:
        """The keys of the tables that `--overwrite` names."""
        keys = set()
        for name in split_names(names):
            key = find_key(self.session.project.names.key(name), models) or find_key(name, models)
            if key is None:
                raise ConfigError(
                    f"--overwrite {name}: no model makes that table. {suggest(name, map(bare, models))}"
                )
            keys.add(key)
        return frozenset(keys)

    def publishing(self) -> AbstractContextManager[None]:
        """Hold the lease that keeps the project's publishes from interleaving."""
        return self.session.hold([publish_claim(self.session.config.namespace)])

    def caller(self, run_key: str | None = None) -> Caller:
        checkout = digest([socket.gethostname(), self.session.config.root.resolve()])
        return Caller(checkout, run_key or self.session.environ.get("AIRFLOW_CTX_DAG_RUN_ID") or None)

    @cached_property
    def job(self) -> Job:
        now = self.session.now()
        return Job(
            f"{datetime.fromtimestamp(now, UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(4)}",
            now,
            self.caller().checkout,
        )

    def job_for(self, plan: BuildPlan, run_key: str | None = None) -> Job:
        git = self.session.git if plan.to_build else None
        job = replace(self.job, run_key=run_key, commit=git.commit() if git else None)
        return replace(job, commit_holds=self.credit.edits_held(job.commit, plan))

    @cached_property
    def credit(self) -> Credit:
        session, project = self.session, self.session.project
        commits = Commits(session.git, session.config, project.older) if session.git else None
        return Credit(commits, project.models, session.parses)

    @cached_property
    def pins(self) -> Pins:
        return Pins(self.session.lake, self.session.state.changesets)

    @cached_property
    def engines(self) -> Engines:
        session = self.session

        def find_table(key: str) -> TableState | None:
            return handle.state if (handle := session.lake.find(key)) else None

        return Engines(
            session.config, session.project.model_of, session.open_compute, find_table, self.engine
        )

    @cached_property
    def comparer(self) -> Comparer:
        session = self.session
        return Comparer(session.lake, self.engines, session.project.models, session.emit, session.warn)

    @cached_property
    def pipeline(self) -> Pipeline:
        session, lake = self.session, self.session.lake
        builder, debug = (
            ModelBuilder(lake, self.engines, session.warn),
            bool(session.environ.get("REBLE_DEBUG")),
        )
        return Pipeline(
            lake=lake,
            pins=self.pins,
            scheduler=Scheduler(
                builder, session.cancellation, session.emit, session.redact, self.jobs, debug
            ),
            checks=TableChecks(lake, self.engines, session.emit, session.project.keys),
            publisher=Publisher(lake, session.state.history, session.who, session.emit, session.warn),
            observe_again=lambda seen, needed: self.observe_all(seen.tables, needed).following(seen.branch),
            publish_lease=self.publishing,
        )

    def _check_base(self, branch: Branch, default_base: str) -> None:
        """A profile that names a base ref must never publish to another."""
        if branch.base_ref == default_base:
            return
        based = f"The change-set {branch.changeset} is based on {branch.base_ref}"
        if default_base != MAIN:
            raise ConfigError(
                f"{based}, but `warehouse.default_base` is {default_base}. Use another --change-set, or "
                f"`reble branch discard {branch.name}`."
            )
        self.session.warn(f"{based}, so its promote moves that ref and not main.")
