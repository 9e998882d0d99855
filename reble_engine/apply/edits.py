"""What git knows about a model's files: whether they have taken in the change that production runs."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from reble_engine.apply.reverts import Reverts, paths_of
from reble_engine.config import Config
from reble_engine.config.text import FileError, decode_text
from reble_engine.contract.definitions import CheckKind, Definition, Language, Part, PartKind, file_digest
from reble_engine.contract.tables import TableState
from reble_engine.plan.edits import goes_back, same_file, was_rolled_back
from reble_engine.project import Git, Model
from reble_engine.project.bodies import csv_digest
from reble_engine.project.commits import Commits
from reble_engine.project.promoted_code import find_code
from reble_engine.project.python_code import Checkout, read_python_code
from reble_engine.sql import SqlError
from reble_engine.sql.fingerprint import part_digest
from reble_engine.sql.macros import MacroText, split_macros


def has_promoted_change(
    commits: Commits | None, model: Model, table: TableState, checkout: str
) -> bool | None:
    """Whether the checkout's model descends from the promoted one. None if git cannot tell."""
    if commits is None:
        return None
    git, config = commits.git, commits.config
    own = (config.root / path for path in paths_of(model.definition))
    reverts = Reverts(
        commits, table, (*own, *_imported_files(config, model), *_settings_files(config, model))
    )
    if was_rolled_back(model.definition, table):
        return reverts.was_restored()
    if table.promoted_definition is None:
        return None
    if model.definition.language is Language.CSV and git.is_filtered(model.definition.path):
        # Its history holds other bytes than were built, and getting those may mean a download.
        commit = table.promoted.commit
        lacks_it = commit is not None and git.has_whole_history and not git.contains(commit)
        return False if lacks_it else None
    if reverts.is_behind_a_revert(checkout):
        return False
    history = _History(git, config, model, table, table.promoted_definition, checkout)
    return history.is_revert() if goes_back(model.definition, table) else history.holds_promoted()


@dataclass(frozen=True)
class _History:
    git: Git
    config: Config
    model: Model
    table: TableState
    promoted: Definition
    checkout: str
    within: str = "HEAD"

    def holds_promoted(self) -> bool | None:
        """The promoted commit proves little. A squash leaves it out, and the edit may not have been in it."""
        git, commit = self.git, self.table.promoted.commit
        contained = commit is not None and git.contains(commit)
        if contained and self.table.promoted.checkout in (None, self.checkout):
            # This folder has the change, committed or not, unless it was left on another git branch.
            elsewhere = not all(self._files_held()) and all(replace(self, within="--all")._files_held())
            return not elsewhere and not self._has_old_values()
        if not contained and not git.has_whole_history:
            return None
        if all(self._files_held()) and not self._has_old_values():
            return True
        is_same_project = commit is not None or any(map(self._has_held, self._previous()))
        return False if is_same_project and git.has_whole_history else None

    def is_revert(self) -> bool | None:
        """Whether files that hold an earlier definition were changed back, and are not merely behind."""
        git, commit = self.git, self.table.promoted.commit
        if commit is not None and git.contains(commit):
            changed = any(git.changed_since(commit, file) for file in self._deciding_files())
            holds = self.holds_promoted()
            return None if holds and not changed else holds
        held = list(self._files_held())
        return bool(held) and all(held) if git.has_whole_history else None

    def _files_held(self) -> Iterator[bool]:
        """For each of production's files that the checkout differs from, whether the history has held it."""
        if not same_file(self.model.definition, self.promoted):
            yield self._has_held(self.promoted)
        for check in set(self.promoted.checks) - set(self.model.definition.checks):
            if check.made_from:
                yield self._has_held_files(check.made_from)
            elif check.kind is CheckKind.QUERY:
                yield any(text.split() == check.text.split() for text in self._texts(check.name))
        for part in _parts_not_in(self.promoted, self.model.definition):
            yield self._has_held_part(part)

    def _has_held_part(self, theirs: Part) -> bool:
        mine = (it.path for it in self.model.definition.every_part if it.name == theirs.name)
        texts = self._texts(theirs.path, *mine)
        if theirs.kind is PartKind.MACRO:
            texts = (macro for text in texts for macro in _macros_called(theirs.name, text))
        return any(part_digest(replace(theirs, text=text)) == part_digest(theirs) for text in texts)

    def _has_held_files(self, digests: Mapping[str, str]) -> bool:
        here = _made_from(self.model.definition)
        return all(
            here.get(path) == digest
            or digest in map(file_digest, self.git.versions(path, within=self.within))
            for path, digest in digests.items()
        )

    def _has_held(self, theirs: Definition) -> bool:
        if theirs.made_from:
            return self._has_held_files(theirs.made_from)
        paths = (self.model.definition.path, theirs.path)
        if theirs.language is Language.PYTHON:
            return any(
                find_code(self.config.root, path, theirs.text, within=self.within) for path in set(paths)
            )
        if theirs.language is Language.CSV:
            # Git may have given their working tree other line endings than it stores.
            files = (
                it
                for data in self.git.versions(*paths, within=self.within)
                for it in (data, data.replace(b"\n", b"\r\n"))
            )
            return any(csv_digest(data, theirs.params) == theirs.text for data in files)
        return any(same_file(replace(theirs, text=text), theirs) for text in self._texts(*paths))

    def _has_old_values(self) -> bool:
        """Whether the params or settings are those from before the promote, with no sign of the change."""
        mine, commit = _values(self.model.definition), self.table.promoted.commit
        before = next((it for it in self._previous() if _values(it) == mine != _values(self.promoted)), None)
        if before is None or commit is None:
            return False
        promoted = self.promoted
        # A header is part of the file, but two SQL files that differ only there are the same to `_has_held`.
        is_sql = promoted.language is Language.SQL
        held = promoted.text in self._texts(promoted.path) if is_sql else self._has_held(promoted)
        in_header = before.text != promoted.text and held
        return not in_header and not any(
            self.git.changed_since(commit, it) for it in _settings_files(self.config, self.model)
        )

    def _previous(self) -> list[Definition]:
        """The definition that production ran before this one, if the table still has it."""
        definitions = self.table.definitions
        return [definitions[it] for it in self.table.promoted.earlier[-1:] if it in definitions]

    def _texts(self, *paths: str) -> Iterator[str]:
        for data in self.git.versions(*paths, within=self.within):
            with suppress(FileError):
                yield decode_text(data)

    def _deciding_files(self) -> list[Path]:
        """Where the model's difference from production is written."""
        mine = self.model.definition
        if changed := _made_from(mine).items() ^ _made_from(self.promoted).items():
            return [self.config.root / path for path in (mine.path, *dict(changed))]
        if not same_file(mine, self.promoted):
            return [self.model.file, *_imported_files(self.config, self.model)]
        differing = set(mine.checks) ^ set(self.promoted.checks)
        files = [self.config.root / check.name for check in differing if check.kind is CheckKind.QUERY]
        files += [self.config.path for check in differing if check.kind is CheckKind.SOURCE]
        parts = (*_parts_not_in(mine, self.promoted), *_parts_not_in(self.promoted, mine))
        files += [self.config.root / part.path for part in parts]
        return files + (
            [self.model.file, *_settings_files(self.config, self.model)]
            if _values(mine) != _values(self.promoted)
            else []
        )


def _settings_files(config: Config, model: Model) -> list[Path]:
    """Where the model's values may be set. An inline model's header and folders set some too."""
    inline = [config.root / part.path for part in model.definition.parts if part.kind is PartKind.INLINE]
    parents = dict.fromkeys(folder for file in (model.file, *inline) for folder in file.parents)
    folders = (it for it in parents if it.is_relative_to(config.lineage.models_path))
    return [config.path, *inline, *(folder / "_settings.yml" for folder in folders)]


def _imported_files(config: Config, model: Model) -> list[Path]:
    """The project's files that a Python model imports."""
    if model.definition.language is Language.PYTHON:
        with suppress(FileError):
            code = read_python_code(Checkout(config.root), model.definition.path)
            return [config.root / path for path in code.files]
    return []


def _made_from(definition: Definition) -> dict[str, str]:
    in_checks = (item for check in definition.checks for item in check.made_from.items())
    return {**dict(in_checks), **definition.made_from}


def _parts_not_in(one: Definition, other: Definition) -> list[Part]:
    theirs = {(part.name, part_digest(part)) for part in other.every_part}
    return [part for part in one.every_part if (part.name, part_digest(part)) not in theirs]


def _macros_called(name: str, file: str) -> Iterator[str]:
    with suppress(SqlError):
        yield from (it.text for it in split_macros(file) if isinstance(it, MacroText) and it.name == name)


def _values(definition: Definition) -> object:
    return definition.params, definition.settings
