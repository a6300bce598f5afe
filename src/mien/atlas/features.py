"""An atlas's SAE features: their role profiles, neighbours and snippets. Imports no torch."""

# Or `inspect.signature` would look up the names that only type checkers import.
from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mien.atlas import geometry
from mien.atlas.geometry import Array
from mien.atlas.maps import feature_map
from mien.sae.options import check_feature
from mien.storage.archive import Arrays

if TYPE_CHECKING:
    from mien.atlas.atlas import RoleReply

_RELATED = 20
_BEFORE, _AFTER = 60, 24  # Characters of a snippet


@dataclass(frozen=True)
class Snippet:
    activation: float
    role: str
    before: str
    token: str
    after: str

    def __str__(self) -> str:
        return " ".join(f"{self.before}«{self.token}»{self.after}".split())


@dataclass(frozen=True)
class Feature:
    id: int
    rank: int | None
    """From 1, or None if the feature is not among the ranked ones."""
    label: str | None
    preferred_role: str | None
    """The role in which it is most active, or None if it never is."""
    stability: float
    spread: float
    """Its standard deviation across the roles."""
    profile: dict[str, float]
    """log1p of its mean activation in each role, highest first."""
    related: dict[int, float]
    """The ranked features whose profiles have the highest cosine with its own."""
    snippets: tuple[Snippet, ...]


@dataclass(frozen=True, eq=False)
class Features:
    """Index it by a feature's number in the SAE."""

    _arrays: Arrays
    _roles: Sequence[str]
    labels: Mapping[int, str]
    _replies: Callable[[], Sequence[RoleReply]]

    @cached_property
    def ranked(self) -> list[int]:
        """By stability times spread, best first."""
        return [int(feature) for feature in self._arrays["ranked"]]

    @cached_property
    def profiles(self) -> Array:
        """log1p of the ranked features' mean activations, [roles, K]."""
        return geometry.log_profiles(self._arrays["feature_means"][:, self.ranked])

    @property
    def centred(self) -> Array:
        """Their means after each question's mean over the roles is taken away, [roles, K]."""
        return self._arrays["centred"]

    def __getitem__(self, feature: int) -> Feature:
        means = self._arrays["feature_means"]
        check_feature(feature, means.shape[1])
        profile = geometry.log_profiles(means[:, feature])
        cosines = self._unit_profiles @ geometry.unit(profile)
        nearest = [
            at for at in np.argsort(-cosines, kind="stable")[: _RELATED + 1] if self.ranked[at] != feature
        ]
        return Feature(
            feature,
            self._ranks.get(feature),
            self.labels.get(feature),
            self._roles[int(profile.argmax())] if profile.any() else None,
            float(self._arrays["stability"][feature]),
            float(means[:, feature].std()),
            {self._roles[role]: float(profile[role]) for role in np.argsort(-profile, kind="stable")},
            {self.ranked[at]: float(cosines[at]) for at in nearest[:_RELATED] if profile.any()},
            self.snippets(feature),
        )

    def snippets(self, feature: int) -> tuple[Snippet, ...]:
        found = []
        pairs = zip(
            self._arrays["peaks"][feature].tolist(), self._arrays["snippets"][feature].tolist(), strict=True
        )
        for peak, (number, start, end) in pairs:
            if peak > 0:
                role, _, _, text, _ = self._replies()[number]
                before, after = text[max(0, start - _BEFORE) : start], text[end : end + _AFTER]
                # Only whole words, where the script has spaces between them
                if start > _BEFORE:
                    before = re.sub(r"^\S+\s", "", before)
                if len(text) > end + _AFTER:
                    after = re.sub(r"\s\S+$", "", after)
                found.append(Snippet(peak, role, before, text[start:end], after))
        return tuple(found)

    def caption(self, feature: int, sought: str = "") -> str:
        """Its label, or else its strongest snippet. One that holds `sought` comes first."""
        texts = [*filter(None, [self.labels.get(feature)]), *self.snippets(feature)]
        return str(
            max(texts, key=lambda text: sought.lower() in re.sub("[«»]", "", str(text)).lower(), default="")
        )

    def of_role(self, role: int, count: int = 10) -> list[int]:
        """The ranked features that this role shows most, beyond the other roles on the same questions."""
        return [self.ranked[at] for at in np.argsort(-self.centred[role], kind="stable")[:count]]

    def words(self, feature: int) -> str:
        """What a search looks through: its label, its preferred role and its snippets, in lower case."""
        preferred = self._roles[int(self._arrays["feature_means"][:, feature].argmax())]
        shown = (f"{s.before}{s.token}{s.after}" for s in self.snippets(feature))
        return "\n".join([self.labels.get(feature, ""), preferred, *shown]).lower()

    def search(self, text: str) -> list[int]:
        """Among the ranked features. Those that mention it most come first."""
        counts = {feature: self.words(feature).count(text.lower()) for feature in self.ranked}
        return sorted(filter(counts.get, counts), key=lambda feature: -counts[feature])

    def map(self, centred: bool = False) -> Array:
        """The ranked features' places [K, 2], by their plain or their question-centred profiles."""
        return feature_map((self.centred if centred else self.profiles).T)

    def assistantness(self, means: Array) -> float:
        """Of a turn's mean activations [F], along the axis of the ranked features' log profiles."""
        return float(geometry.assistantness(geometry.log_profiles(means[self.ranked]), self.profiles))

    @cached_property
    def _ranks(self) -> dict[int, int]:
        return {feature: rank for rank, feature in enumerate(self.ranked, 1)}

    @cached_property
    def _unit_profiles(self) -> Array:
        return geometry.unit(self.profiles.T)
