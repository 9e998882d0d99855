"""The little that Reble asks of git. It only reads, and a question that git cannot answer is not an error."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

_TIMEOUT_SECONDS = 30
_VERSIONS_READ = 50
# A commit may come from a table's properties, so it must not be able to pass for an option.
COMMIT = re.compile(r"[0-9a-f]{7,64}")
# A hook exports these for its own working directory, which need not be the project's folder.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


@dataclass(frozen=True)
class Git:
    root: Path
    """The project's folder."""
    top: Path
    """The top of the working tree."""
    _contained: dict[str, bool] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def find(cls, root: Path) -> "Git | None":
        if not any((folder / ".git").exists() for folder in (root, *root.parents)):
            return None
        top = _git(root, "rev-parse", "--show-toplevel")
        return cls(root, Path(top)) if top else None

    def branch(self) -> str | None:
        """None when HEAD is detached. A branch with no commit yet has its name."""
        # `--short` would answer `heads/x` where a tag is called x too.
        ref = _git(self.root, "symbolic-ref", "--quiet", "HEAD")
        return ref.removeprefix("refs/heads/") if ref else None

    def commit(self) -> str | None:
        return _git(self.root, "rev-parse", "--quiet", "--verify", "HEAD") or None

    def uncommitted(self, paths: Sequence[Path]) -> tuple[str, ...]:
        """The files under `paths` that are changed, new or deleted, from the project's folder."""
        inside = self._inside(paths)
        if not inside:
            return ()
        options = ("--porcelain", "-z", "--untracked-files=all", "--no-renames")
        entries = (_git(self.root, "status", *options, "--", *inside) or "").split("\0")
        files = (self.top / entry[3:] for entry in entries if entry)
        return tuple(sorted({Path(os.path.relpath(file, self.root)).as_posix() for file in files}))

    @cached_property
    def has_whole_history(self) -> bool:
        """False for a shallow clone, and for a repository with no commit."""
        return bool(self.commit()) and _git(self.root, "rev-parse", "--is-shallow-repository") == "false"

    def contains(self, commit: str) -> bool:
        """Whether `commit` is HEAD or one of its ancestors."""
        if commit not in self._contained:
            found = COMMIT.fullmatch(commit) and _git(
                self.root, "merge-base", "--is-ancestor", commit, "HEAD"
            )
            self._contained[commit] = found is not None
        return self._contained[commit]

    def is_filtered(self, path: str) -> bool:
        """Whether git stores other bytes than the file has, as it does under LFS."""
        answer = _git(self.root, "check-attr", "filter", "--", path) or "unspecified"
        return not answer.endswith(("unspecified", "unset"))

    def versions(self, *paths: str, within: str = "HEAD") -> Iterator[bytes]:
        """What the files at `paths`, from the project's folder, have held in the history of `within`."""
        for path in dict.fromkeys(paths):
            listing = ("rev-list", "--full-history", f"--max-count={_VERSIONS_READ}", within, "--", path)
            for commit in (_git(self.root, *listing) or "").split():
                if (data := run_git(self.root, "cat-file", "blob", f"{commit}:./{path}")) is not None:
                    yield data

    def touching(self, files: Sequence[Path], after: str | None = None) -> list[str]:
        """HEAD's last commits that touch `files`, the newest first. With `after`, only its descendants."""
        span = ("--ancestry-path", f"{after}..HEAD") if after else ("HEAD",)
        listing = ("rev-list", "--topo-order", f"--max-count={_VERSIONS_READ}", *span)
        return (_git(self.root, *listing, "--", *self._inside(files)) or "").split()

    def _inside(self, paths: Sequence[Path]) -> list[str]:
        """Git refuses a whole command for one path outside the repository."""
        return [str(path) for path in paths if (self.root / path).resolve().is_relative_to(self.top)]

    def changed_since(self, commit: str, file: Path) -> bool:
        """Whether `commit` is an ancestor of HEAD, and a later commit or the working tree touches `file`."""
        if not self.contains(commit):
            return False
        later = _git(self.root, "rev-list", "--max-count=1", f"{commit}..HEAD", "--", str(file))
        return bool(later or self.uncommitted([file]))


def _git(folder: Path, *arguments: str) -> str | None:
    output = run_git(folder, "--literal-pathspecs", *arguments)
    return None if output is None else output.decode(errors="replace").removesuffix("\n")


def run_git(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes | None:
    """What git prints. None when it is missing or fails."""
    environ = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *arguments],
            cwd=folder,
            # A partial clone would otherwise download the files that it lacks.
            env=environ | {"GIT_NO_LAZY_FETCH": "1"},
            input=stdin,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout
