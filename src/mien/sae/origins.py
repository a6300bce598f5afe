"""List and fetch an SAE's files, in a folder or on the Hugging Face hub."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath, PurePosixPath

from huggingface_hub import RepoFile, hf_hub_download, list_repo_tree, try_to_load_from_cache
from huggingface_hub.errors import (
    GatedRepoError,
    HFValidationError,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)

from mien.errors import MienError, first_line
from mien.settings import user_path

_DEPTHS = "*", "*/*", "*/*/*", "*/*/*/*"
_UNKNOWN = "it is no folder here, and no repository on the hub that you can read. Check the name."
_HUB_FAULTS = {
    GatedRepoError: "it is gated. Accept its terms on huggingface.co, then run `hf auth login`.",
    RevisionNotFoundError: "the repository has no such revision.",
    RemoteEntryNotFoundError: "the repository has no such folder.",
    RepositoryNotFoundError: _UNKNOWN,
    HFValidationError: _UNKNOWN,
}


def unreadable(name: object, cause: str) -> MienError:
    return MienError(f"Cannot load the SAE {name}: {cause.rstrip('.')}.")


class Disk:
    revision = None

    def __init__(self, root: Path) -> None:
        self.root = root

    def files(self, wanted: Collection[str]) -> list[PurePath]:
        """The `wanted` files in the root, or if it has none, all files a few folders down."""
        here: list[PurePath] = [self.root / name for name in wanted if (self.root / name).is_file()]
        return here or [file for depth in _DEPTHS for file in self.root.glob(depth)]

    def fetch(self, file: PurePath) -> Path | None:
        return Path(file) if Path(file).is_file() else None


class Hub:
    """Its paths start with `owner/repo`."""

    def __init__(self, root: PurePosixPath, revision: str | None) -> None:
        self.root = root
        self.revision = revision
        """The commit, once a file has been fetched."""
        self._repository = PurePosixPath(*root.parts[:2])
        self._is_offline = False

    def files(self, wanted: Collection[str]) -> list[PurePath]:
        """All files below the root, or if the hub is out of reach, the root's cached `wanted` files."""
        folder = "/".join(self.root.parts[2:]) or None
        try:
            with self._explained():
                tree = list_repo_tree(str(self._repository), folder, recursive=True, revision=self.revision)
                return [self._repository / entry.path for entry in tree if isinstance(entry, RepoFile)]
        except MienError:
            self._is_offline = True
            cached: list[PurePath] = [self.root / name for name in wanted if self.fetch(self.root / name)]
            if not cached:
                raise
            return cached

    def fetch(self, file: PurePath) -> Path | None:
        if not file.is_relative_to(self._repository):
            return None
        inside = file.relative_to(self._repository)
        get = try_to_load_from_cache if self._is_offline else hf_hub_download
        with self._explained():
            try:
                path = get(str(self._repository), str(inside), revision=self.revision)
            except RemoteEntryNotFoundError:
                return None
        if not isinstance(path, str):
            return None
        # The hub's cache keeps each commit in a folder of that name. All later files come from this one.
        self.revision = Path(path).parents[len(inside.parts) - 1].name
        return Path(path)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The hub client's faults share no base class.
            detail = first_line(error) or type(error).__name__
            causes = (cause for kind, cause in _HUB_FAULTS.items() if isinstance(error, kind))
            otherwise = f"it is no folder here, and fetching it from the hub failed ({detail})"
            raise unreadable(self.root, next(causes, otherwise)) from error


Origin = Disk | Hub


def open_origin(source: str | Path, revision: str | None) -> Origin:
    """A folder that exists comes before a repository of the same name."""
    path = user_path(source)
    if source and path.is_dir():
        if revision is not None:
            raise unreadable(source, "it is a folder, and only a repository on the hub has revisions")
        return Disk(path.resolve())
    if path.is_file():
        raise unreadable(source, "it is a file. Give its folder")
    parts = path.parts
    if len(parts) < 2 or path.is_absolute() or ".." in parts or str(source).startswith((".", "~")):
        raise unreadable(repr(str(source)), "there is no such folder. On the hub, give owner/repo[/folder]")
    return Hub(PurePosixPath(*parts), revision)
