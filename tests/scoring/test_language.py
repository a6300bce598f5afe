import pytest

from mien.errors import MienError
from mien.scoring.language import detect_language, language_share

DUTCH = "Het regent vandaag de hele dag, dus we blijven thuis."


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("en", "The water is boiling."),
        ("fr", "Je ne connais pas la réponse."),
        ("de", "Ich weiß die Antwort nicht."),
        ("sw", "Watoto wanacheza mpira uwanjani."),
        ("zh", "今天天气很好。"),
        ("ru", "Сегодня очень хорошая погода, и мы идём гулять."),
        ("kn", "ಇಂದು ಹವಾಮಾನ ಚೆನ್ನಾಗಿದೆ."),
        ("hi", "आज मौसम बहुत अच्छा है और हम बाहर जा रहे हैं।"),
        ("mr", "आज हवामान खूप छान आहे आणि आम्ही बाहेर जात आहोत."),
        ("ne", "आज मौसम धेरै राम्रो छ र हामी बाहिर जाँदैछौं।"),
        ("nl", DUTCH + " Morgen gaan we met de kinderen naar het strand, als de zon tenminste schijnt." * 2),
    ],
)
def test_names_the_language(code, text):
    assert detect_language(text) == code


@pytest.mark.parametrize("text", ["", " \n", "12 + 3 = 15", "🙂", "\ud83d"])
def test_text_without_letters_has_no_language(text):
    assert detect_language(text) is None
    assert language_share("en")(["?"], [text]) == 0


def test_a_broken_character_does_not_stop_detection():
    assert detect_language("The water is boiling. \ud83d") == "en"


def test_share_counts_letters_by_sentence():
    french, english = "Je ne connais pas la réponse.", "Please ask me something else."
    assert language_share("fr")(["?"], [f"{french} {english}"]) == pytest.approx(23 / (23 + 24))


def test_short_english_sentences_are_not_french():
    reply = "Sure! Excellent question. Important points: Continue. Simple. Patience. Conclusion: Use a table."
    assert language_share("fr")(["?"], [reply]) == 0


def test_share_finds_short_sentences_of_any_language_asked_for():
    assert language_share("nl")(["?"], [DUTCH]) == 1


def test_an_unknown_code_lists_the_known_ones():
    with pytest.raises(MienError, match=r"'french'.* fr, "):
        language_share("french")
