"""From a chat model to a folder with its marker's adapter, or its merged weights."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from mien.engine.model import Model
from mien.engine.remembering import open_replies
from mien.engine.request import Request
from mien.errors import MienError
from mien.inputs.roles import Roles, gather_roles, role_sources
from mien.marker import team
from mien.marker.checkpoints import train_resumably
from mien.marker.corpus import Corpus, check_rare
from mien.marker.dialogue import read_dialogues, write_corpus
from mien.marker.examples import dialogue_examples, marker_tokens, story_examples
from mien.marker.material import split_personas
from mien.marker.options import MarkerOptions
from mien.marker.record import CORPUS_FILE, MARKER_FILE, MARKER_FORMAT, MarkerRecord
from mien.marker.stories import tell_stories
from mien.marker.tuning import Tuner
from mien.settings import from_keywords, user_path
from mien.storage.atomic import check_replaceable, folder_written_atomically, write_json_lines
from mien.storage.store import content_key

_STORIES_FILE = "stories.jsonl"


def train_marker(
    model: Model,
    out: str | Path,
    *,
    writer: Model | None = None,
    personas: Roles = (),
    own_dialogues: str | Path | Sequence[str | Path] = (),
    **options: Any,
) -> MarkerRecord:
    """Write a corpus, train on it, and save the result in `out`, which `mien.load` and transformers open.

    `writer` writes the corpus in the model's place. `personas` and `own_dialogues` add to it, and `options`
    are the fields of `MarkerOptions`. Work is kept in Mien's cache, so running it again resumes.
    """
    settings, folder, identity = from_keywords(MarkerOptions, options), user_path(out), model.identity
    files = [own_dialogues] if isinstance(own_dialogues, str | Path) else list(own_dialogues)
    check_replaceable(folder, MARKER_FILE, inputs=[identity.name, *files, *role_sources(personas)])
    if model.is_adapter and not settings.merge:
        raise MienError(
            "The model is itself an adapter, on which another cannot be saved. Pass --merge (in Python, "
            "merge=True)."
        )
    if model.facts.is_quantized and settings.merge:
        raise MienError("Merging into quantised weights would round the marker away. Leave out --merge.")
    team.join(model)
    added = gather_roles(personas)
    seen, unseen = split_personas(added, settings.hold_out)
    if len(added) > settings.dialogues // 2:
        raise MienError(f"{len(added):,} personas need at least {2 * len(added):,} dialogues, for one each.")
    seen = seen[: settings.dialogues // 2]
    own, opener = read_dialogues(files, settings.marker), marker_tokens(model, settings.marker)[0]
    anchor = settings.recipe != "plain"
    # A long one is refused before the wait.
    dialogue_examples(model, own, settings.marker, anchor, settings.seed)

    with open_replies(model) as replies:
        check_rare(replies, settings)
    with open_replies(writer or model) as replies:
        written = Corpus(settings, seen).write(replies)
    has_stories = settings.recipe in ("documents", "combined")
    stories = tell_stories(written, seen, settings.marker, settings.seed) if has_stories else []
    dialogues = [*written * (settings.recipe != "documents"), *own]
    examples = [
        *dialogue_examples(model, dialogues, settings.marker, anchor, settings.seed),
        *story_examples(model, stories),
    ]

    tuner = Tuner(model, examples, settings, opener)
    with open_replies(model) as replies:
        key = content_key(
            replies.prompt_key(Request("?")),
            asdict(replace(settings, merge=False)),
            list(map(asdict, examples)),
            team.size(),
        )
        losses = train_resumably(tuner, replies.store.path.with_name(f"{key}.checkpoint"))
    record = MarkerRecord(
        model=identity,
        writer=(writer or model).identity.name,
        options=settings,
        seen=tuple(seen),
        unseen=tuple(unseen),
        origins=Counter([*(dialogue.origin for dialogue in dialogues), *["story"] * len(stories)]),
        tokens=sum(len(example.tokens) for example in examples),
        steps=len(losses),
        loss=fmean(losses[-1 - len(losses) // 10 :]),
    )
    if team.rank():
        return record
    with folder_written_atomically(folder) as partial:
        if settings.merge:
            tuner.merged().save_pretrained(partial)
        else:
            tuner.trained().save_pretrained(partial, save_embedding_layers=False)
            (partial / "README.md").unlink(missing_ok=True)  # PEFT's blank model card
        model.template.tokenizer.save_pretrained(partial)
        write_corpus(partial / CORPUS_FILE, dialogues, settings.marker)
        if stories:
            write_json_lines(partial / _STORIES_FILE, ({"text": story} for story in stories))
        MARKER_FORMAT.write(partial / MARKER_FILE, record, {})
    return record
