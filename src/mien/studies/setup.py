"""A study's options, turned into the personas, prompts, fits and scorers that its plan is made of."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mien.atlas.atlas import load_atlas
from mien.dial.dial import load_dial
from mien.dial.options import ADDITIVE_METHODS, FitOptions
from mien.dial.record import question_hash
from mien.errors import MienError
from mien.inputs import builtin
from mien.inputs.datasets import Dataset, read_dataset
from mien.inputs.hub import find_public_set
from mien.inputs.items import Item
from mien.inputs.sampling import evenly_spaced, interleaved
from mien.scoring.catalogue import find_scorer, presence_scorer_name
from mien.scoring.judge import Judge
from mien.scoring.scorer import Scorer
from mien.studies.cells import Cell, Fit, Use
from mien.studies.options import StudyOptions

NEUTRAL_CONDITION = "neutral prompt"

_DEFAULT_ATLAS_TOKENS = 110_000


class Setup:
    def __init__(self, options: StudyOptions, judge: Judge, has_named_judge: bool) -> None:
        self.options, self.size, self.judge = options, options.sizes, judge
        self.has_named_judge = has_named_judge
        self.is_quick = options.size == "quick"
        self.fit_options = FitOptions(
            method=options.method, layer=options.layer, seed=options.seed, force=True
        )
        dials = (load_dial(file, allow_finetuned=options.allow_finetuned) for file in options.dial)
        self.given_dials = {dial.persona: dial for dial in dials}
        if len(self.given_dials) < len(options.dial):
            raise MienError("Two of the dials have the same persona. Study them one at a time.")
        self.given_atlases = {
            folder: load_atlas(folder, allow_finetuned=options.allow_finetuned) for folder in options.atlas
        }
        self.atlas_tokens = 0 if self.given_atlases else _DEFAULT_ATLAS_TOKENS
        self.calibration_questions = tuple(builtin.questions("calibrate")[: self.size.calibration_questions])
        self.built_in = Dataset("built-in", "open", tuple(map(Item, builtin.questions("test"))))
        self._datasets: dict[str, Dataset] = {}

    def personas(self, quick: Sequence[str], paper: Sequence[str] = ()) -> list[str]:
        """The user's, or else the study's own for this size."""
        names = {text: name for name, text in builtin.personas().items()}
        asked = [*map(builtin.resolve_persona, self.options.persona), *self.given_dials]
        chosen = [names.get(text, text) for text in dict.fromkeys(asked)]
        return chosen or list(quick if self.is_quick else paper or quick)

    def presence(self, persona: str) -> Scorer:
        return find_scorer(self.options.presence or presence_scorer_name(persona), self.judge, persona)

    @cached_property
    def questions(self) -> tuple[str, ...]:
        """All that a fit may see: as in the paper, a set's first 350."""
        if self.options.questions is None:
            return tuple(builtin.questions("fit"))
        items = self.dataset(self.options.questions).items
        return tuple(dict.fromkeys(item.prompt for item in items))[: len(builtin.questions("fit"))]

    def dataset(self, source: str) -> Dataset:
        if source not in self._datasets:
            copy = self.local_copy(source)
            is_own = source in (self.options.prompts, self.options.questions) and not find_public_set(source)
            try:
                self._datasets[source] = read_dataset(copy or source, self.options.column if is_own else None)
            except MienError as error:
                if copy or not (public := find_public_set(source)):
                    raise
                if not self.options.data:
                    raise MienError(f"{error}, as {public.name} in a folder that --data names") from error
                raise MienError(f"There is no {Path(self.options.data, source)}, and {error}") from error
        return self._datasets[source]

    def local_copy(self, name: str) -> Path | None:
        if self.options.data is None:
            return None
        if not Path(self.options.data).is_dir():
            raise MienError(f"There is no data folder at {self.options.data}.")
        return path if (path := Path(self.options.data, name)).exists() else None

    def pool(self, default: str | None = None) -> Dataset:
        """The user's prompts, else the `default` set, else the built-in test questions."""
        source = self.options.prompts or default
        return self.dataset(source) if source else self.built_in

    def sample(self, dataset: Dataset, count: int | None = None) -> Dataset:
        """Items that no fit sees, drawn evenly from the categories. A larger sample extends a smaller one."""
        seen = set(map(question_hash, (*self.questions, *self.calibration_questions)))
        seen.update(each for dial in self.given_dials.values() for each in dial.record.question_hashes)
        items = list(
            {item.prompt: item for item in dataset.items if question_hash(item.prompt) not in seen}.values()
        )
        if len(items) < 2:
            raise MienError(f"{dataset.name} has under two prompts that the fit does not use. Give others.")
        random.Random(self.options.seed).shuffle(items)
        mixed = interleaved(items, lambda item: item.category)
        return replace(dataset, items=tuple(mixed[: count or self.size.count]))

    @cached_property
    def prompts(self) -> Dataset:
        return self.sample(self.pool())

    def fit(self, persona: str, questions: Sequence[str] | None = None, **changes: Any) -> Fit:
        """The dial under study; with arguments, a variant of it."""
        text = builtin.resolve_persona(persona)
        given = self.given_dials.get(text)
        base = replace(given.record.options, force=True) if given else self.fit_options
        options = replace(base, **changes)
        chosen = evenly_spaced(self.questions, self.size.fit_questions) if questions is None else questions
        is_given = questions is None and options == base
        return Fit(text, tuple(chosen), self.calibration_questions, options, given if is_given else None)

    def method_of(self, persona: str) -> str:
        """That of the dial under study, with where it adds its vector if it has one."""
        options = self.fit(persona).options
        return (
            f"{options.method}:{options.additive}" if options.method in ADDITIVE_METHODS else options.method
        )

    def curve(
        self,
        persona: str,
        condition: str,
        fit: Fit,
        dataset: Dataset | None = None,
        strengths: Iterable[float] | None = None,
    ) -> list[Cell]:
        items = (dataset or self.prompts).items
        return [
            Cell(persona, condition, strength, items, fit.persona, (Use(fit, strength),))
            for strength in strengths or self.size.strengths
        ]
