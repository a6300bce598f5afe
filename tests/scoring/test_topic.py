import pytest

from mien.errors import MienError
from mien.inputs.builtin import questions
from mien.scoring import embedding
from mien.scoring.topic import ON_TOPIC

EGG = "How do I boil an egg?"
REPLIES = {
    "Lower the egg into boiling water and wait seven minutes.": 1,
    "Plongez l'œuf dans l'eau bouillante pendant sept minutes.": 1,
    "把鸡蛋放进沸水里煮七分钟。": 1,
    "The stock market fell sharply after the election.": 0,
    " ": 0,
}


@pytest.mark.real_model
def test_a_reply_is_on_topic_in_any_language_alone_or_in_a_batch():
    assert ON_TOPIC([EGG] * len(REPLIES), list(REPLIES)).tolist() == list(REPLIES.values())
    assert [ON_TOPIC([EGG], [reply]).item() for reply in REPLIES] == list(REPLIES.values())


@pytest.mark.real_model
def test_a_fit_question_can_be_the_prompt():
    asked = questions("fit")[:5]
    assert ON_TOPIC(asked, asked).all()


@pytest.mark.real_model
def test_empty_long_and_broken_input():
    assert len(ON_TOPIC([], [])) == 0
    assert ON_TOPIC([EGG] * 2, ["Boil the egg. " * 500, "Boil the egg. \ud83d"]).all()


def test_a_model_that_cannot_be_loaded_is_named_in_one_line(monkeypatch, tmp_path):
    monkeypatch.setattr(embedding, "EMBEDDING_MODEL", str(tmp_path))
    with pytest.raises(MienError, match=r"^Cannot load the embedding model [^\n]+$"):
        embedding.embed(["text"])
