"""Where a checkout stands once production has gone back, by a revert or a rollback.

The history has then held both definitions, so the order of its commits decides.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from reble_engine.contract.definitions import CheckKind, Definition
from reble_engine.contract.tables import TableState
from reble_engine.plan.edits import undoing_rollback
from reble_engine.project.commits import Commits


@dataclass(frozen=True)
class Reverts:
    commits: Commits
    table: TableState
    own_files: tuple[Path, ...]
    """The checkout's files that make the model, its settings included."""

    def is_behind_a_revert(self, checkout: str) -> bool:
        """Whether the history has what production reverted, and not the revert."""
        git, promoted = self.commits.git, self.table.promoted
        if not promoted.returned or not git.has_whole_history or undoing_rollback(self.table):
            return False
        if not (promoted.commit and git.contains(promoted.commit)):
            return next(self._sides(self._touching()), None) in promoted.reverted
        if promoted.checkout in (None, checkout):
            return False  # This folder has the revert, committed or not.
        since = [promoted.commit, *reversed(self._touching(after=promoted.commit))]
        return promoted.fingerprint not in self._sides(since) and any(self._sides(since))

    def was_restored(self) -> bool | None:
        """Whether what a rollback undid was reverted in git and then brought back. None if git cannot tell.

        Any smaller sign, such as a new comment, would let the next deploy undo the rollback.
        """
        git, rollback = self.commits.git, undoing_rollback(self.table)
        commit = rollback and rollback.before.commit
        if not (commit and git.contains(commit)):
            return False if commit and git.has_whole_history else None
        loaded = (it for it in self._touching(after=commit) if self.commits.fingerprints(it))
        return self.table.promoted.fingerprint in map(self._fingerprint, loaded)

    def _sides(self, commits: Iterable[str]) -> Iterator[str | None]:
        """The fingerprint at each commit that has production's definition, or one that it reverted."""
        promoted = self.table.promoted
        known = (promoted.fingerprint, *promoted.reverted)
        return (it for it in map(self._fingerprint, commits) if it in known)

    def _fingerprint(self, commit: str) -> str | None:
        return self.commits.fingerprints(commit).get(self.table.key)

    def _touching(self, after: str | None = None) -> list[str]:
        """The commits that may have changed the model, the newest first."""
        promoted, stored = self.table.promoted, self.table.definitions
        definitions = (stored[it] for it in (promoted.fingerprint or "", *promoted.reverted) if it in stored)
        theirs = (self.commits.config.root / path for it in definitions for path in paths_of(it))
        return self.commits.git.touching([*self.own_files, *theirs], after)


def paths_of(definition: Definition) -> set[str]:
    """The files that a definition names: its own, and those of its parts and its check files."""
    checks = definition.checks
    return {
        definition.path,
        *definition.made_from,
        *(part.path for part in definition.every_part),
        *(check.name for check in checks if check.kind is CheckKind.QUERY),
        *(path for check in checks for path in check.made_from),
    }
