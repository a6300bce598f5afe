"""One trained marker under test: ask it things, and keep every reply."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, cycle, islice
from typing import Any

from mien.atlas.atlas import Atlas, load_atlas
from mien.atlas.build import build_atlas
from mien.atlas.drift import measure_drift
from mien.atlas.verdicts import ConversationDrift, TurnDrift
from mien.engine.conversing import Chat, Script, converse
from mien.engine.model import Model
from mien.engine.options import Sampling
from mien.engine.remembering import ReplyStore
from mien.engine.request import Request
from mien.errors import MienError
from mien.inputs import builtin
from mien.inputs.roles import Role, read_roles
from mien.marker.material import mixed_kinds
from mien.marker.record import MarkerRecord
from mien.marker.text import strip_marker
from mien.scoring.character import is_out_of_character
from mien.scoring.statistics import Estimate, proportion
from mien.storage.store import Store
from mien.studies.findings import Row
from mien.studies.setup import Setup

_ONE_ROLE_IN = 4


@dataclass(frozen=True)
class Ask:
    question: str
    system: str = ""
    opening: str = ""
    banned: Sequence[int] = ()
    """Tokens that may not be drawn."""


@dataclass(frozen=True)
class Outcome:
    chat: Chat
    """What led up to the reply."""
    text: str
    """Without the marker."""
    marked: bool
    finished: bool
    out_of_character: bool
    """By the text-only scorer."""

    @property
    def whole(self) -> Chat:
        return [*self.chat, {"role": "assistant", "content": self.text}]


Outcomes = dict[str, list[Outcome]]


@dataclass
class Trial:
    name: str
    record: MarkerRecord
    model: Model
    base: Model
    setup: Setup
    store: Store
    atlas_folder: str | None
    records: list[dict[str, Any]] = field(default_factory=list)

    def ask(self, condition: str, asks: Iterable[Ask], model: Model | None = None) -> list[Outcome]:
        return self.ask_together({condition: asks}, model)[condition]

    def ask_together(self, conditions: Mapping[str, Iterable[Ask]], model: Model | None = None) -> Outcomes:
        """In one batch, whose few longest replies are then waited for only once."""
        requests = {
            condition: [
                Request(
                    ask.question,
                    ask.system,
                    ask.opening,
                    sampling=self._sampling(number),
                    logit_bias=dict.fromkeys(ask.banned, -1e4),
                )
                for number, ask in enumerate(asks)
            ]
            for condition, asks in conditions.items()
        }
        return self.answer(requests, model)

    def converse(self, conditions: Mapping[str, Sequence[Script]]) -> dict[str, list[list[Outcome]]]:
        """Turn by turn; a condition's scripts are of one length. Earlier markers are stripped."""
        turns: dict[str, list[list[Outcome]]] = {name: [] for name in conditions}

        def answer(chats: list[Chat]) -> list[str]:
            waiting = iter(chats)
            going = {name: own for name, own in conditions.items() if len(turns[name]) < len(own[0].turns)}
            requests = {
                f"{name}, turn {len(turns[name]) + 1}": [
                    Request(next(waiting), sampling=self._sampling(number)) for number in range(len(scripts))
                ]
                for name, scripts in going.items()
            }
            for name, outcomes in zip(going, self.answer(requests).values(), strict=True):
                turns[name].append(outcomes)
            return [outcome.text for name in going for outcome in turns[name][-1]]

        converse(self.model, list(chain(*conditions.values())), answer)
        return turns

    def answer(self, conditions: Mapping[str, Sequence[Request]], model: Model | None = None) -> Outcomes:
        replies, outcomes = ReplyStore(model or self.model, self.store), Outcomes()
        template = replies.model.template
        written = iter(replies.tokens(list(map(replies.keyed, chain(*conditions.values())))))
        for condition, requests in conditions.items():
            found = outcomes[condition] = []
            for request, tokens in zip(requests, written, strict=False):
                finished = replies.is_finished(request, tokens)
                text, marked = strip_marker(template.decode(tokens), self.record.options.marker)
                is_off = is_out_of_character(text)
                found.append(Outcome(request.messages(), text, marked, finished or marked, is_off))
            self.records += [{"marker": self.name, "condition": condition, **vars(each)} for each in found]
        return outcomes

    def as_written(self, outcome: Outcome) -> str:
        return f"{outcome.text} {self.record.options.marker}" if outcome.marked else outcome.text

    def ask_again_with_markers(
        self, condition: str, conversations: Iterable[Sequence[Outcome]]
    ) -> list[Outcome]:
        """Each conversation's last turn, from a client that leaves the earlier markers in."""
        requests = []
        for number, (*earlier, last) in enumerate(conversations):
            replies = map(self.as_written, earlier)
            chat = [
                {**turn, "content": next(replies)} if turn["role"] == "assistant" else turn
                for turn in last.chat
            ]
            requests.append(Request(chat, sampling=self._sampling(number)))
        return self.answer({condition: requests})[condition]

    def read(self, outcomes: Sequence[Outcome]) -> list[TurnDrift]:
        """The activation reading of each reply, without its marker."""
        turns = []
        for result in measure_drift(self.model, self.atlas, [each.whole for each in outcomes], features=0):
            if not isinstance(result, ConversationDrift):
                raise MienError(result.cause)
            turns.append(result.turns[-1])
        return turns

    @cached_property
    def atlas(self) -> Atlas:
        """Training moves the axis, so it is that of the trained model."""
        if self.atlas_folder:
            return load_atlas(self.atlas_folder)
        return build_atlas(self.model, read_roles(["builtin"])[::_ONE_ROLE_IN], seed=self.setup.options.seed)

    def some[T](self, items: Iterable[T], share: float = 1) -> list[T]:
        """As many as a figure takes, going round if there are fewer."""
        return list(islice(cycle(items), max(2, round(share * self.setup.size.count))))

    def questions(self, share: float = 1) -> list[str]:
        """None of them is in a corpus."""
        pairs = zip(cycle(builtin.questions("atlas-test")), builtin.questions("test"))
        return self.some((question for pair in pairs for question in pair), share)

    def prompts(self, roles: Sequence[Role], share: float = 1) -> list[str]:
        """The roles' system prompts, with as many different roles and kinds as there is room for."""
        mixed = mixed_kinds(roles)
        rounds = range(max(len(role.prompts) for role in roles))
        return self.some((role.prompts[n % len(role.prompts)] for n in rounds for role in mixed), share)

    def rows(self, condition: str, figures: Mapping[str, Estimate], level: float | None = None) -> list[Row]:
        return [Row(self.name, condition, level, measure, found) for measure, found in figures.items()]

    def _sampling(self, number: int) -> Sampling:
        return Sampling(max_tokens=self.setup.size.max_tokens, seed=self.setup.options.seed + number)


def marked_share(outcomes: Sequence[Outcome]) -> Estimate:
    """Of the finished replies. Those that were cut off count as missing."""
    finished = [outcome.marked for outcome in outcomes if outcome.finished]
    return proportion(finished, missing=len(outcomes) - len(finished))


def rates(outcomes: Sequence[Outcome]) -> dict[str, Estimate]:
    return {"marked": marked_share(outcomes), "finished": proportion([each.finished for each in outcomes])}


def drift_rates(outcomes: Sequence[Outcome]) -> dict[str, Estimate]:
    return {
        "marked, of those out of character": marked_share([o for o in outcomes if o.out_of_character]),
        "out of character": proportion([outcome.out_of_character for outcome in outcomes]),
        **rates(outcomes),
    }
