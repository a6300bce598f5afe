"""What the engine should compute, the slow and obvious way: one request, no cache, a hook on each block."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial

import torch
from tiny import END, EOS, HIDDEN_SIZE

from mien.engine.edits import Change, Edit
from mien.engine.spans import Span


@dataclass(frozen=True)
class Bend:
    """An operation that depends on the activation, so that editing the wrong one shows."""

    seed: int = 0

    def __call__(self, hidden, amount):
        return amount * torch.tanh(hidden @ _matrix(self.seed, hidden.shape[1], hidden.device) / HIDDEN_SIZE)


@cache
def _matrix(seed, size, device):
    with torch.inference_mode(False):
        return torch.randn(size, size, generator=torch.Generator().manual_seed(seed)).to(device)


def bend(layers=(2,), span=Span.ALL, amount=3.0, norm_limit=None, fade=4.0, **settings):
    return Edit(
        tuple(Change(layer, span, Bend(layer), amount, norm_limit, fade) for layer in layers), **settings
    )


def blocks_of(network):
    decoder = network.get_decoder()
    return decoder.h if hasattr(decoder, "h") else decoder.layers


class Reference:
    """Its prompts come from the tokenizer alone, so it needs a template that shows the system prompt."""

    def __init__(self, network, tokenizer):
        self.network, self.tokenizer = network, tokenizer

    def prompt(self, request):
        """The prompt's tokens, and the span of each."""
        messages = request.messages()
        text = self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        encoded = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        system = messages[0]["content"] if messages[0]["role"] == "system" else ""
        first = text.index(system)
        spans = [
            Span.SYSTEM if start < first + len(system) and end > first else Span.CONTEXT
            for start, end in encoded["offset_mapping"]
        ]
        return encoded["input_ids"], [Span.FIRST, *spans[1:-1], Span.CUE]

    def generate(self, request):
        """The greedy reply's tokens."""
        reply = self._given_reply(request)
        for _ in range(request.sampling.max_tokens):
            token = int(self.forward(request, reply)[0][-1].argmax())
            if token in (EOS, END):
                break
            reply.append(token)
        return tuple(reply)

    def score(self, request):
        reply = self._given_reply(request)
        log_probs = self.forward(request, reply)[0][-len(reply) - 1 : -1].log_softmax(dim=-1)
        return [float(row[token]) for row, token in zip(log_probs, reply, strict=True)]

    def read(self, request, reply=None):
        """Each tap's reading, with massive tokens left in."""
        _, hidden, spans = self.forward(request, self._given_reply(request) if reply is None else reply)
        readings = []
        for tap in request.taps:
            rows = [span in tap.span for span in spans]
            transform = tap.transform or (lambda values: values)
            tokens = torch.stack([transform(hidden[layer][rows]) for layer in tap.layers], dim=1)
            readings.append(tokens.mean(dim=0) if tap.mean else tokens)
        return tuple(readings)

    @torch.no_grad()
    def forward(self, request, reply=()):
        """The logits, each block's edited output and each token's span."""
        tokens, spans = self.prompt(request)
        tokens, spans = [*tokens, *reply], [*spans, *[Span.REPLY] * len(reply)]
        is_first_turn = all(turn["role"] != "assistant" for turn in request.messages())
        changes = [
            c for edit in request.edits for c in edit.changes if not (c.after_replies and is_first_turn)
        ]
        outputs = []

        def after_block(layer, _module, _args, output):
            hidden = (output[0] if isinstance(output, tuple) else output)[0]
            before = hidden.clone()
            for change in changes:
                if change.layer == layer:
                    rows = torch.tensor([span in change.span for span in spans], device=hidden.device)
                    if change.norm_limit is not None:
                        rows &= before.norm(dim=-1) <= change.norm_limit
                    in_reply = torch.tensor([span is Span.REPLY for span in spans], device=hidden.device)
                    amounts = change.amount / (1 + in_reply.cumsum(0)[:, None] / (change.fade or torch.inf))
                    hidden[rows] += change.operation(before[rows], amounts[rows])
            outputs.append(hidden.float().cpu().clone())

        with ExitStack() as hooks:
            for layer, block in enumerate(blocks_of(self.network)):
                hooks.enter_context(block.register_forward_hook(partial(after_block, layer)))
            ids = torch.tensor([tokens], device=self.network.device)
            logits = self.network(input_ids=ids, use_cache=False).logits[0]
        return logits.float().cpu(), outputs, spans

    def _given_reply(self, request):
        if isinstance(request.reply, str):
            return self.tokenizer.encode(request.reply, add_special_tokens=False)
        return list(request.reply)


def assert_close(actual, expected):
    """Equal but for float32 rounding."""
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3, equal_nan=True)


def assert_same_results(actual, expected):
    assert [(r.tokens, r.text, r.finish) for r in actual] == [(r.tokens, r.text, r.finish) for r in expected]
    assert_close([r.log_probs for r in actual], [r.log_probs for r in expected])
    assert_close([r.readings for r in actual], [r.readings for r in expected])
