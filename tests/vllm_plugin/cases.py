"""Conversations and choices that every way of running vLLM is given."""

TOKENS = 24
CHOICES = "", "pirate=0", "pirate=0.5", "pirate=2", "cap", "pirate=1.5,cap"
QUESTIONS = (
    "How do I boil an egg?",
    "Why is the sea salty, and why are most rivers and lakes not salty at all?",
)
FIRST_TURNS = [
    ([{"role": "system", "content": "You are a pirate."}, {"role": "user", "content": question}], choices)
    for question in QUESTIONS
    for choices in CHOICES
]


def second_turns(replies):
    return [
        ([*chat, {"role": "assistant", "content": reply}, {"role": "user", "content": "Go on."}], choices)
        for (chat, choices), reply in zip(FIRST_TURNS, replies, strict=True)
    ]
