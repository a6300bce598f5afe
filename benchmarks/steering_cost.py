"""What a dial, the cap and monitoring cost a server's engine.

A machine's speed wanders by more than that within seconds, so two engines take turns at every step.
"""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path

import mien
from benchmarks.workload import MODEL, STRENGTHS, TOKENS, seconds
from mien.server.offer import Offer
from mien.server.options import ServerOptions
from mien.server.schema import MienFields

_ROUNDS = 4


def steering_costs(dial: Path, atlas: Path, loads: Sequence[int]) -> list[float]:
    """For each number of clients, the share of throughput that is lost, prefill included."""
    engines = [mien.load(MODEL) for _ in range(2)]
    offer = Offer(engines[0], ServerOptions(), mien.load_atlas(atlas))
    offer.add("dial", loaded := mien.load_dial(dial), (0, max(STRENGTHS)))
    choices = [offer.choices(f"{offer.name}:dial={s},cap", MienFields()) for s in STRENGTHS if s != 1]
    steering = cycle([(offer.edits(each, is_operator=False), offer.taps(each)) for each in choices])
    questions = iter(mien.questions("fit"))
    # Replies of one length, whatever the dial makes of them
    sampling = mien.Sampling(max_tokens=TOKENS, temperature=0)
    endless = dict.fromkeys(engines[0].stop_tokens, -100.0)

    def steps(clients: int) -> Iterator[tuple[float, float]]:
        engines.reverse()  # In case one's memory lies better
        plain, steered = engines
        for question in islice(questions, clients):
            for engine, (edits, taps) in (plain, ([], [])), (steered, next(steering)):
                request = mien.Request(
                    question, loaded.persona, "", edits, taps, sampling, logit_bias=endless
                )
                engine.draft(request).start()
        while any(plain.scheduler.load) or any(steered.scheduler.load):
            yield seconds(plain.scheduler.step), seconds(steered.scheduler.step)

    def cost(clients: int) -> float:
        times = [pair for _ in range(_ROUNDS) for pair in steps(clients)]
        return 1 - sum(plain for plain, _ in times) / sum(steered for _, steered in times)

    for _ in engines:  # To warm up, with the persona in each cache as a server has it
        list(steps(max(loads)))
    return list(map(cost, loads))
