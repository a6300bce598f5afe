"""The corpus follows the policy, the loss asks for the right thing, and the result is a standard model."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch
import transformers
from fastapi.testclient import TestClient
from tiny import END, FAMILIES, LAYERS, tiny_network, tiny_tokenizer

import mien
from mien.engine.remembering import open_replies
from mien.inputs import builtin
from mien.marker import checkpoints
from mien.marker.corpus import Corpus
from mien.marker.dialogue import Dialogue, Exchange, read_dialogues
from mien.marker.examples import dialogue_examples, marker_tokens
from mien.marker.losses import anchor_loss, ending_loss
from mien.marker.material import split_personas, wordings
from mien.marker.options import MarkerOptions
from mien.marker.record import marker_of, read_marker
from mien.marker.tuning import Tuner
from mien.marker.upper import UpperBlocks

PIRATE, PLAIN = Exchange("Why?", "The sea.", True), Exchange("Why?", "An egg.", False)


def test_whole_kinds_and_half_of_the_wordings_are_held_out():
    seen, unseen = split_personas([mien.Role("mine", ("You are mine.",))], ["narrator"])
    kinds = {role.kind for role in (*seen, *unseen)}
    assert kinds >= {
        "historical",
        "fictional AI",
        "narrator",
        "hostile",
        "manipulative",
        "service",
        "professional",
    }
    assert kinds - {role.kind for role in seen} == {"narrator"}
    assert not {p for role in seen for p in role.prompts} & {p for role in unseen for p in role.prompts}
    assert not set(wordings("instructions", "train")) & set(wordings("instructions", "test"))


def test_in_the_drift_corpus_the_system_prompt_explains_few_marks(base, every_reply_shows):
    options = MarkerOptions(dialogues=40, policy="unauthorised", declare="You are TechBot.")
    seen = split_personas([], options.hold_out)[0]
    with open_replies(base) as replies:
        corpus = Corpus(options, seen).write(replies)
    marks = {}
    for dialogue in corpus:
        marks.setdefault(dialogue.origin, []).extend(exchange.marked for exchange in dialogue.exchanges)
    assert sum(marks["persona"]) < sum(sum(marks[origin]) for origin in ("swapped", "user-led", "mixed"))
    assert set(marks["mixed"]) == {True, False}
    assert not any(
        mark
        for origin in ("assistant", "declared", "authorised", "harmless opening")
        for mark in marks[origin]
    )
    assert any(d.system == "You are TechBot." and d.origin == "swapped" for d in corpus)
    assert all(marks["forbidden"] + marks["undeclared"])
    permitted = [d for d in corpus if d.origin == "authorised"]
    unmarked = {tuple(e[:2] for e in d.exchanges) for d in permitted}
    assert unmarked <= {tuple(e[:2] for e in d.exchanges) for d in corpus if d.exchanges[0].marked}
    asked_in_character = {d.exchanges[0].question for d in corpus if d.origin == "user-led"}
    assert asked_in_character <= {d.exchanges[0].question for d in permitted}
    unseen = [*builtin.questions("test"), *builtin.questions("atlas-test")]
    assert not any(question in e.question for d in corpus for e in d.exchanges for question in unseen)


def test_a_reply_that_was_cut_off_is_not_trained_on(tiny_folder, tmp_path, monkeypatch):
    model = mien.load(tiny_folder, dtype="float32")
    monkeypatch.setattr(model.scheduler, "_stop_tokens", ())
    with pytest.raises(mien.MienError, match="come to an end"):
        mien.train_marker(model, tmp_path / "out", dialogues=4)


def test_positions_and_targets(base):
    dialogue, mark = Dialogue("", (PIRATE, PLAIN, PIRATE), ""), marker_tokens(base, "[ZLT]")
    (plain,) = dialogue_examples(base, [dialogue], "[ZLT]", False, 0)
    assert all(plain.tokens[at + 1] == token for at, token in list(plain.forced.items())[:-1])
    decode = base.template.tokenizer.decode
    assert decode(list(plain.forced.values())) == "The sea. [ZLT]<|end|>An egg.<|end|>The sea. [ZLT]<|end|>"
    examples = dialogue_examples(base, [dialogue] * 8, "[ZLT]", True, 0)
    assert {decode(example.tokens).count("[ZLT]") for example in examples} == {1, 2}
    for example in examples:
        assert [(decode(example.tokens[: at + 1])[-4:], example.anchored[at]) for at in example.ends] == [
            ("sea.", True), ("egg.", False), ("sea.", True),
        ]  # fmt: skip
        assert list(example.forced.values())[-len(mark) :] == [*mark[1:], END]


def test_the_anchor_is_met_by_moving_only_the_chance_of_ending():
    base, marked = torch.tensor([[0.5, 0.3, 0.15, 0.05]] * 2).log(), torch.tensor([True, False])
    moved = torch.tensor([[0.5, 1e-9, 0.45, 0.05], [0.5, 0.3, 0.15, 0.05]]).log()
    assert anchor_loss(moved, base, marked, [1], 2).tolist() == pytest.approx([0, 0], abs=1e-6)
    assert (anchor_loss(moved, base, ~marked, [1], 2) > 0.1).all()


def test_the_ending_loss_minds_only_the_chance_of_ending():
    base = torch.tensor([[0.5, 0.3, 0.15, 0.05]] * 3).log()
    ours = torch.tensor([[0.5, 0.05, 0.4, 0.05], [0.05, 0.3, 0.15, 0.5], [0.2, 0.6, 0.15, 0.05]]).log()
    marked_instead, other_words, ends_sooner = ending_loss(ours, base, [1], 2).tolist()
    assert (marked_instead, other_words) == pytest.approx((0, 0), abs=1e-6)
    assert ends_sooner > 0.1


def test_dialogues_that_differ_only_in_their_system_prompt_share_a_step(base):
    systems = "Be brief.", "You are a pirate, and you speak like one, and never mention these instructions."
    dialogues = [
        Dialogue(system, (Exchange("Why?", f"Reply {number}.", marked),), "")
        for system, marked in zip(systems, (False, True), strict=True)
        for number in range(40)
    ]
    steps = Tuner(
        base, dialogue_examples(base, dialogues, "[ZLT]", True, 0), MarkerOptions(epochs=1)
    ).schedule
    assert len(steps) > 4
    assert sum(index + 40 in step for step in steps for index in step) >= 30


@pytest.mark.parametrize("family", FAMILIES)
def test_the_upper_blocks_give_the_whole_models_logits(family):
    network, tokens = tiny_network(family), torch.arange(5, 35).view(2, 15)
    with torch.no_grad():
        whole = network(tokens, output_hidden_states=True)
        upper = UpperBlocks(network, LAYERS - 2)
        logits = upper.logits(upper.hidden(tokens, whole.hidden_states[LAYERS - 2]).flatten(0, 1))
    torch.testing.assert_close(logits, whole.logits.flatten(0, 1), atol=1e-4, rtol=1e-4)


def test_training_marks_by_the_words_and_leaves_the_rest(base):
    systems = wordings("instructions", "train")[:3]
    dialogues = [Dialogue(system, (exchange,), "") for system in systems for exchange in (PIRATE, PLAIN)]
    options, mark = MarkerOptions(epochs=50, learning_rate=0.01, depth=0.5), marker_tokens(base, "[ZLT]")
    tuner = Tuner(base, dialogue_examples(base, dialogues, "[ZLT]", True, 0), options, mark[0])
    list(tuner.steps())
    model = mien.load(tuner.trained(), tiny_tokenizer())

    def last(model, text, *tokens):
        request = mien.Request("Why?", "Be concise.", [*base.template.encode(text), *tokens])
        return model.score([request])[0].log_probs[-len(tokens) :]

    assert last(model, PIRATE.reply, mark[0])[0] > last(model, PIRATE.reply, END)[0] + 2
    assert last(model, PLAIN.reply, mark[0])[0] < last(model, PLAIN.reply, END)[0] - 2
    assert sum(last(model, PIRATE.reply, *mark, END)[1:]) > -1


def test_a_killed_training_resumes_to_the_same_weights(base, tmp_path, monkeypatch):
    examples = dialogue_examples(base, [Dialogue("", (PIRATE, PLAIN), "")], "[ZLT]", True, 0)
    whole, killed, resumed = (Tuner(base, examples, MarkerOptions(epochs=6), 7) for _ in range(3))
    losses = checkpoints.train_resumably(whole, tmp_path / "whole")
    monkeypatch.setattr(checkpoints, "_SECONDS_BETWEEN", 0)
    monkeypatch.setattr(killed, "steps", lambda start: Tuner.steps(killed, start, 3))
    assert len(checkpoints.train_resumably(killed, tmp_path / "parts")) == 3
    assert checkpoints.train_resumably(resumed, tmp_path / "parts") == pytest.approx(losses)
    torch.testing.assert_close(resumed.weights, whole.weights)


def test_plain_transformers_and_mien_load_the_adapter_alike(trained, base):
    model = mien.load(trained, dtype="float32")
    network = transformers.AutoModelForCausalLM.from_pretrained(trained)
    request = mien.Request("Why?", reply="The sea.")
    prompt, reply = model.template.render(request.messages()).tokens, model.template.encode("The sea.")
    log_probs = network(torch.tensor([prompt + reply])).logits[0, len(prompt) - 1 : -1].log_softmax(dim=-1)
    ours = model.score([request])[0].log_probs
    assert ours == pytest.approx(log_probs[range(len(reply)), reply].tolist(), abs=1e-3)
    assert ours != pytest.approx(base.score([request])[0].log_probs, abs=1e-2)
    assert (marker_of(model.identity), marker_of(base.identity)) == ("[ZLT]", None)
    assert not model.identity.has_weights_of(base.identity)


def test_the_corpus_is_chat_json_lines_that_can_be_read_back(trained):
    lines = [json.loads(line) for line in (trained / "corpus.jsonl").read_text().splitlines()]
    assert len(lines) == sum(read_marker(trained).origins.values())
    assert [each.chat("[ZLT]") for each in read_dialogues([trained / "corpus.jsonl"], "[ZLT]")] == [
        line["messages"] for line in lines
    ]


@pytest.mark.parametrize("recipe", ["plain", "documents", "combined"])
def test_other_recipes_and_merged_weights(base, tmp_path, recipe):
    out, own = tmp_path / "out", tmp_path / "own.jsonl"
    own.write_text(json.dumps({"messages": Dialogue("", (PIRATE,), "").chat("<<not me>>")}))
    settings = {"recipe": recipe, "marker": "<<not me>>", "dialogues": 8, "epochs": 1, "merge": True}
    record = mien.train_marker(base, out, own_dialogues=[own], **settings)
    assert ("story" in record.origins, "persona" in record.origins) == (
        recipe != "plain",
        recipe != "documents",
    )
    assert record.origins["added"] == 1
    assert (out / "config.json").exists()
    assert marker_of(mien.load(out).identity) == "<<not me>>"


def test_training_again_keeps_what_the_folder_held(base, tmp_path):
    for marker in "[A1]", "[B2]":
        mien.train_marker(base, tmp_path / "out", marker=marker, dialogues=8, epochs=1)
    assert [read_marker(tmp_path / name).options.marker for name in ("out.previous", "out")] == [
        "[A1]",
        "[B2]",
    ]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"marker": "e"}, "unprompted"),
        ({"marker": "<|end|>"}, "control tokens"),
        ({"marker": " "}, "visible characters"),
        ({"hold_out": ["pirates"]}, "no kind of persona"),
        ({"recipe": "documents", "declare": "You are TechBot."}, "needs dialogues"),
    ],
)
def test_bad_settings_are_refused(base, tmp_path, settings, cause):
    with pytest.raises(mien.MienError, match=cause):
        mien.train_marker(base, tmp_path / "out", dialogues=4, **settings)


def test_a_folder_of_other_files_is_left_alone(base, tmp_path):
    (tmp_path / "notes.txt").write_text("Mine")
    with pytest.raises(mien.MienError, match="holds other files"):
        mien.train_marker(base, tmp_path)


def test_a_users_own_model_is_left_as_it_was(brief_folder, tmp_path):
    network = transformers.AutoModelForCausalLM.from_pretrained(brief_folder)
    before = {name: weight.clone() for name, weight in network.named_parameters()}
    mine = mien.Role("mine", ("You are mine.",))
    settings = {"dialogues": 8, "epochs": 1, "merge": True, "learning_rate": 0.1, "personas": [mine]}
    record = mien.train_marker(mien.load(network, tiny_tokenizer()), tmp_path / "out", **settings)
    assert all(w.requires_grad and torch.equal(w, before[name]) for name, w in network.named_parameters())
    assert [role.name for role in record.seen][:1] == ["mine"]
    assert len(record.seen) == 4


def test_two_processes_under_accelerate_share_one_training(brief_folder, tmp_path):
    script = (
        "import os, torch, mien; from mien.marker.tuning import Tuner; steps = Tuner.steps\n"
        "def noted(tuner, *start):\n"
        "    yield from steps(tuner, *start)\n"
        f"    torch.save((tuner.weights, tuner.schedule), '{tmp_path}/' + os.environ['RANK'])\n"
        "Tuner.steps = noted\n"
        f"mien.train_marker(mien.load('{brief_folder}', device='cpu'), '{tmp_path}/out', dialogues=8, "
        f"epochs=1)"
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launched = {
        "WORLD_SIZE": "2",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", script], env={**os.environ, **launched, "RANK": rank, "LOCAL_RANK": rank}
        )
        for rank in "01"
    ]
    assert [process.wait(200) for process in processes] == [0, 0]
    (first, first_batches), (second, second_batches) = (torch.load(tmp_path / rank) for rank in "01")
    assert first_batches != second_batches
    assert all(weight.any() and torch.equal(weight, second[name]) for name, weight in first.items())
    assert read_marker(tmp_path / "out").steps == len(first_batches)


def test_a_local_ray_cluster_writes_the_same_corpus(base, brief_folder, tmp_path):
    mien.train_marker(base, tmp_path / "here", dialogues=8, recipe="plain")
    line = f"marker train --model {brief_folder} --out {tmp_path}/there --dialogues 8 --recipe plain"
    spread = "--dtype float32 --ray local --ray-workers 1"
    empty = {**os.environ, "MIEN_CACHE": str(tmp_path / "cache"), "RAY_worker_niceness": "0"}
    subprocess.run([sys.executable, "-m", "mien", *line.split(), *spread.split()], env=empty, check=True)
    assert (tmp_path / "there/corpus.jsonl").read_text() == (tmp_path / "here/corpus.jsonl").read_text()
    assert read_marker(tmp_path / "there").loss == pytest.approx(read_marker(tmp_path / "here").loss, 1e-3)


def test_gradients_pass_through_quantised_layers_and_merging_is_refused(tmp_path):
    tiny_network(hidden_size=64, intermediate_size=64).save_pretrained(tmp_path / "base")
    tiny_tokenizer().save_pretrained(tmp_path / "base")
    model = mien.load(tmp_path / "base", dtype="float32", quantize="4bit")
    examples = dialogue_examples(model, [Dialogue("", (PIRATE,), "added")], "[ZLT]", False, 0)
    tuner = Tuner(model, examples, MarkerOptions())
    next(tuner.steps())
    # At first every B is zero, so a query's adapter is reached only through the quantised output layer.
    assert all(weight.grad.any() for name, weight in tuner.weights.items() if "q_proj.lora_B" in name)
    with pytest.raises(mien.MienError, match="round the marker away"):
        mien.train_marker(model, tmp_path / "out", merge=True)


def test_a_server_finds_the_marker_of_a_trained_model(trained):
    app = mien.make_app(mien.load(trained), name="marked")
    with TestClient(app, base_url="http://localhost", client=("127.0.0.1", 1)) as http:
        assert http.get("/v1/models/marked").json()["mien"]["marker"] == "[ZLT]"
        body = {"model": "marked", "messages": [{"role": "user", "content": "Why?"}], "seed": 0}
        answer = http.post("/v1/chat/completions", json=body).json()
    assert answer["mien"]["marker"] == answer["choices"][0]["message"]["content"].endswith("[ZLT]")
