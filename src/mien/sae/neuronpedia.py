"""Features' labels from Neuronpedia: its API, or a local copy of its dumps."""

import threading
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from urllib.parse import quote

import httpx2
from pydantic import BaseModel, ValidationError

from mien import progress
from mien.errors import MienError
from mien.sae.label_dumps import dumped_descriptions
from mien.settings import user_path
from mien.storage.store import Store, cache_folder, content_key

NEURONPEDIA_URL = "https://www.neuronpedia.org"

_AT_A_TIME = 4
_TIMEOUT_SECONDS = 30
_WAITS_SECONDS = 1, 2, 4, 8
_LONGEST_WAIT_SECONDS = 60
_BUSY = 429, 502, 503, 504


class _Explanation(BaseModel):
    description: str | None = None


class _Feature(BaseModel):
    explanations: list[_Explanation]
    """The best-scored first."""


def neuronpedia_labels(
    source: str | Path, features: Sequence[int], *, base_url: str = NEURONPEDIA_URL
) -> dict[int, str]:
    """A one-line label for each of those features that has one.

    `source` is a file or folder of explanation dumps, or else `MODEL/SOURCE` as Neuronpedia names them.
    """
    wanted = dict.fromkeys(map(int, features))
    if source and (path := user_path(source)).exists():
        found = dumped_descriptions(path, wanted)
    else:
        found = _descriptions(_address(base_url, str(source)), wanted)
    return {index: label for index in wanted if (label := " ".join(found.get(index, "").split()))}


def _address(base_url: str, source: str) -> str:
    parts = source.split("/")
    is_path = source.endswith((".gz", ".jsonl")) or any(part[:1] in ("", ".", "~") for part in parts)
    if len(parts) != 2 or is_path:
        raise MienError(
            f"{source!r} is no file or folder here, and not a MODEL/SOURCE on Neuronpedia, "
            "such as gemma-3-27b-it/16-gemmascope-2-res-16k."
        )
    return "/".join([base_url.rstrip("/"), "api/feature", *(quote(part, safe="") for part in parts)])


def _descriptions(address: str, features: Collection[int]) -> dict[int, str]:
    """Each answer is stored as it arrives, even a blank one, so a stopped run resumes."""
    keys = {index: content_key(address, index) for index in features}
    stop = threading.Event()
    with (
        Store(cache_folder() / "neuronpedia.sqlite") as store,
        httpx2.Client(timeout=_TIMEOUT_SECONDS) as client,
    ):
        stored = store.get_many(keys.values())
        found = {index: stored[key].decode() for index, key in keys.items() if key in stored}
        missing = [index for index in keys if index not in found]

        def fetch(index: int) -> None:
            if (description := _ask(client, f"{address}/{index}", stop)) is not None:
                store.put_many({keys[index]: description.encode()})
                found[index] = description

        with ThreadPoolExecutor(_AT_A_TIME) as pool, progress.stage("Fetching labels", len(missing)):
            try:
                for job in as_completed([pool.submit(fetch, index) for index in missing]):
                    job.result()
                    progress.advance(1)
            finally:
                stop.set()
    if missing and not found:
        raise MienError(f"Neuronpedia has none of these features at {address}. Check the model and source.")
    return found


def _ask(client: httpx2.Client, url: str, stop: threading.Event) -> str | None:
    """The feature's best description, blank if it has none. None if there is no such feature."""
    response = _get(client, url, stop)
    if response is None or response.status_code == 404:
        return None
    if response.status_code != 200:
        advice = "Run again later, or use its dumps" if response.status_code in _BUSY else "Check the address"
        raise MienError(f"Neuronpedia answers {url} with status {response.status_code}. {advice}.")
    try:
        explanations = _Feature.model_validate_json(response.content).explanations
    except ValidationError as error:
        raise MienError(f"The answer from {url} is not one of Neuronpedia's features.") from error
    return next(filter(str.strip, (explanation.description or "" for explanation in explanations)), "")


def _get(client: httpx2.Client, url: str, stop: threading.Event) -> httpx2.Response | None:
    """The answer, after retries while the server is busy. None once the caller has given up."""
    waits = iter(_WAITS_SECONDS)
    wait = 0
    while not stop.wait(wait):
        try:
            response = client.get(url)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise MienError(f"Cannot reach {url} ({str(error) or type(error).__name__}).") from error
        if response.status_code not in _BUSY or (usual := next(waits, None)) is None:
            return response
        asked = response.headers.get("retry-after", "")
        if (wait := int(asked) if asked.isdecimal() else usual) > _LONGEST_WAIT_SECONDS:
            return response
    return None
