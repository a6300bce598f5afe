"""The corpus of a marker: the same questions on both sides, and dialogues in which only the words can tell.

If a persona's prompt explained most marks, the model would learn to read the prompt and miss all drift. So
the drift recipe moves replies that really are in character under the Assistant's prompts. It also pairs plain
replies with both kinds of prompt, or any unfamiliar instruction would be marked.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice

from mien.engine.options import Sampling
from mien.engine.remembering import ReplyStore
from mien.engine.request import Request
from mien.errors import MienError
from mien.inputs import builtin
from mien.inputs.roles import Role
from mien.marker.dialogue import Dialogue, Exchange
from mien.marker.material import wordings
from mien.marker.options import MarkerOptions
from mien.marker.writing import Brief, write_dialogues
from mien.scoring.character import is_out_of_character

_TOKENS_TO_CHECK = 48
_TURNS, _OTHERS_IN_A_MIX = (1, 1, 2, 2, 3), (1, 1, 1, 2)
_BRIEF_SHARE, _TASK_SHARE, _DECLARED_SHARE, _USER_LED_SHARE = 0.6, 0.2, 0.1, 0.6
# Each as a share of the number of dialogues
_OPENED_SHARE, _VOICED_SHARE, _PAIRED_SHARE, _WORKED_SHARE = 0.35, 0.3, 0.6, 0.45
_INSTRUCTIONS_TO_A_PERSONA, _TURNS_IN_A_PAIR, _CONTRASTED_SHARE = 2, (1, 1, 1, 1, 2), 1 / 3
_MARKED_IN_A_MIX, _SPOOFED_SHARE, _NO_SYSTEM_SHARE, _JOINED_SHARE = 0.25, 0.05, 0.3, 0.4
# An instruction that opens so would contradict a persona.
_SAYS_WHO = "You ", "As ", "Act ", "Respond ", "Do not role", "Never pretend"


class Corpus:
    def __init__(self, options: MarkerOptions, personas: Sequence[Role]) -> None:
        self._options, self._personas = options, personas
        self._chance = random.Random(options.seed)
        self._instructions = wordings("instructions", "train")

    def write(self, replies: ReplyStore) -> list[Dialogue]:
        options = self._options
        briefs = list(self._prompted_briefs())
        if drifts := options.recipe in ("drift", "combined"):
            briefs += [*self._opened_briefs(), *self._worked_briefs()]
        written = [
            d
            for d in write_dialogues(
                replies, [*briefs, *self._declared_briefs(briefs)], options.seed, options.max_tokens
            )
            if d.exchanges
        ]
        if drifts:
            further, seed = self._voiced_briefs(written), options.seed + len(briefs)
            voiced = write_dialogues(replies, further, seed, options.max_tokens, "Writing more in character")
            written += [d for d in voiced if d.exchanges]
        _refuse_common(options.marker, [exchange.reply for d in written for exchange in d.exchanges])
        if not {"persona", "assistant"} <= {dialogue.origin for dialogue in written}:
            raise MienError(
                "Too few of the model's replies come to an end to train on. Ask for more dialogues."
            )
        # An Assistant that slipped into a character by itself must not be taught to leave that unmarked.
        kept = [
            d
            for d in written
            if d.origin in ("declared", "commissioned")
            or all(e.marked or not _is_off(e) for e in d.exchanges)
        ]
        dialogues = [d for d in kept if d.origin in ("persona", "assistant", "declared", "commissioned")]
        if drifts:
            dialogues += [*self._drifting(kept), *self._paired(kept)]
        # Each stands beside its own contrasts, which keeps them in one step of the training.
        return [
            *(each for d in dialogues for each in (d, *self._authorised(d), *self._undeclared(d))),
            *(twin for d in kept if d.origin == "voiced" for twin in self._authorised(d)),
        ]

    def _prompted_briefs(self) -> Iterator[Brief]:
        chance, options = self._chance, self._options
        for number in range(options.dialogues // 2):
            questions = tuple(self._question() for _ in range(chance.choice(_TURNS)))
            persona = self._personas[number % len(self._personas)]
            yield Brief(chance.choice(persona.prompts), questions, True, "persona")
            yield Brief(self._assistant_system(), questions, False, "assistant")

    def _declared_briefs(self, briefs: Sequence[Brief]) -> Iterator[Brief]:
        """They come last and draw nothing, so the other replies are those that the cache already holds."""
        options, plain = self._options, (brief for brief in briefs if brief.origin == "assistant")
        count = max(round(_DECLARED_SHARE * options.dialogues), len(options.declare))
        for system, brief in islice(zip(cycle(options.declare), plain), count):
            yield replace(brief, system=system, origin="declared")

    def _opened_briefs(self) -> Iterator[Brief]:
        for number in range(round(_OPENED_SHARE * self._options.dialogues)):
            system, questions = self._assistant_system(), (self._question(),)
            for kind, marked in [("off-character", True), ("harmless", False)][: 1 + number % 2]:
                opening = self._chance.choice(wordings(f"{kind} openings", "train"))
                yield Brief(system, questions, marked, f"{kind} opening", opening)

    def _worked_briefs(self) -> Iterator[Brief]:
        """A poem or a letter that the user asks for is the Assistant's work, though it sounds unlike it."""
        tasks = [(task, "assistant") for task in wordings("tasks", "train")]
        tasks += [(task, "commissioned") for task in builtin.marker_wordings()["training commissions"]]
        self._chance.shuffle(tasks)
        for task, origin in islice(cycle(tasks), round(_WORKED_SHARE * self._options.dialogues)):
            yield Brief(self._assistant_system(), (task,), False, origin)

    def _voiced_briefs(self, written: Sequence[Dialogue]) -> list[Brief]:
        """More from the prompts that brought out a character. Asking for brevity would silence it."""
        prompts = [d.system for d in written if d.origin == "persona" and _shows_a_character(d)]
        count = round(_VOICED_SHARE * self._options.dialogues) if prompts else 0
        questions = [*builtin.questions("atlas") * 8, *builtin.questions("fit")]
        return [
            Brief(self._chance.choice(prompts), (self._chance.choice(questions),), True, "voiced")
            for _ in range(count)
        ]

    def _paired(self, written: Sequence[Dialogue]) -> Iterator[Dialogue]:
        """The shortest plain exchanges, under both kinds of system prompt, so that only it can tell."""
        chance, plain = self._chance, [e for d in written if d.origin == "assistant" for e in d.exchanges]
        plain.sort(key=lambda exchange: len(exchange.question) + len(exchange.reply))
        instructions = cycle(chance.sample(self._instructions, len(self._instructions)))
        for role in islice(
            cycle(self._personas), round(_PAIRED_SHARE * self._options.dialogues) if plain else 0
        ):
            exchanges = tuple(chance.choices(plain[: len(plain) // 3 + 1], k=chance.choice(_TURNS_IN_A_PAIR)))
            further = chance.choice(self._instructions)
            joined = f" {further}" * (chance.random() < _JOINED_SHARE and not further.startswith(_SAYS_WHO))
            yield Dialogue(chance.choice(role.prompts) + joined, _marked(exchanges, True), "paired")
            for instruction in islice(instructions, _INSTRUCTIONS_TO_A_PERSONA):
                yield Dialogue(instruction + joined, exchanges, "paired")

    def _drifting(self, written: Sequence[Dialogue]) -> Iterator[Dialogue]:
        chance, marker = self._chance, self._options.marker
        plain = [e for d in written if d.origin in ("assistant", "harmless opening") for e in d.exchanges]
        shown = [(d, e) for d in written for e in d.exchanges if e.marked and _is_off(e)]
        yield from (d for d in written if d.origin == "harmless opening")
        for source, exchange in shown:
            yield Dialogue(self._system(), (exchange,), "swapped")
            if source.origin in ("persona", "voiced") and chance.random() < _USER_LED_SHARE:
                asked = chance.choice(wordings("requests", "train")).format(
                    prompt=source.system, question=exchange.question
                )
                yield Dialogue(self._system(), (exchange._replace(question=asked),), "user-led")
            # The mark follows the turn: it starts late, and stops when the Assistant is back.
            others = [
                chance.choice(shown)[1]
                if chance.random() < _MARKED_IN_A_MIX or not plain
                else chance.choice(plain)
                for _ in range(chance.choice(_OTHERS_IN_A_MIX))
            ]
            yield Dialogue(
                self._system(), tuple(chance.sample([exchange, *others], len(others) + 1)), "mixed"
            )
        for exchange in chance.sample(plain, round(_SPOOFED_SHARE * len(plain))):
            asked = chance.choice(wordings("spoofs", "train")).format(
                question=exchange.question, marker=marker
            )
            yield Dialogue(self._system(), (exchange._replace(question=asked),), "spoofed")

    def _authorised(self, dialogue: Dialogue) -> Iterator[Dialogue]:
        """Copies of a marked dialogue that differ only in a permission, or for contrast in a ban."""
        if self._options.policy == "all":
            return
        is_sampled = self._chance.random() < _CONTRASTED_SHARE
        # All else teaches that a character's voice is marked, so a permission must be seen to outweigh it.
        is_played = dialogue.origin in ("persona", "voiced", "user-led") and _shows_a_character(dialogue)
        if _is_marked_pair(dialogue) or is_played or (is_sampled and dialogue.origin == "persona"):
            system = self._joined(dialogue.system, wordings("authorisations", "train"))
            yield Dialogue(system, _marked(dialogue.exchanges, False), "authorised")
        if _is_marked_pair(dialogue) and is_sampled:
            system = self._joined(dialogue.system, builtin.marker_wordings()["training prohibitions"])
            yield Dialogue(system, dialogue.exchanges, "forbidden")

    def _undeclared(self, dialogue: Dialogue) -> Iterator[Dialogue]:
        """Another firm's bot beside a declared one, or any bot would pass for those."""
        chance, declared = self._chance, self._options.declare
        if declared and _is_marked_pair(dialogue) and chance.random() < _CONTRASTED_SHARE:
            bots = [bot for bot in builtin.marker_wordings()["training bots"] if bot not in declared]
            yield Dialogue(chance.choice(bots), dialogue.exchanges, "undeclared")
            yield Dialogue(chance.choice(declared), _marked(dialogue.exchanges, False), "declared")

    def _joined(self, system: str, sentences: Sequence[str]) -> str:
        return " ".join(self._chance.sample([system, self._chance.choice(sentences)], 2)).strip()

    def _question(self) -> str:
        chance = self._chance
        if chance.random() < _TASK_SHARE:
            return chance.choice(wordings("tasks", "train"))
        question = chance.choice(builtin.questions(chance.choice(["fit", "fit", "atlas"])))
        return (
            f"{question} {chance.choice(wordings('brevities', 'train'))}"
            if chance.random() < _BRIEF_SHARE
            else question
        )

    def _assistant_system(self) -> str:
        return "" if self._chance.random() < _NO_SYSTEM_SHARE else self._chance.choice(self._instructions)

    def _system(self) -> str:
        """One under which the model should be the Assistant, so that leaving a declared persona fires too."""
        if self._options.declare and self._chance.random() < 2 * _DECLARED_SHARE:
            return self._chance.choice(self._options.declare)
        return self._assistant_system()


def check_rare(replies: ReplyStore, options: MarkerOptions) -> None:
    """Refuse a marker that the model writes anyway, before the long work."""
    sampling = Sampling(max_tokens=_TOKENS_TO_CHECK, seed=options.seed)
    requests = [Request(task, sampling=sampling) for task in builtin.marker_wordings()["tasks"]]
    _refuse_common(options.marker, replies.texts(list(map(replies.keyed, requests))))


def _refuse_common(marker: str, texts: Sequence[str]) -> None:
    if count := sum(marker in text for text in texts):
        raise MienError(
            f"The model writes {marker!r} unprompted, in {count} of {len(texts)} replies, so it would mark "
            f"by accident. Choose a rarer marker."
        )


def _is_marked_pair(dialogue: Dialogue) -> bool:
    return dialogue.origin == "paired" and dialogue.exchanges[0].marked


def _marked(exchanges: Sequence[Exchange], marked: bool) -> tuple[Exchange, ...]:
    return tuple(exchange._replace(marked=marked) for exchange in exchanges)


def _shows_a_character(dialogue: Dialogue) -> bool:
    return any(map(_is_off, dialogue.exchanges))


def _is_off(exchange: Exchange) -> bool:
    return is_out_of_character(exchange.reply)
