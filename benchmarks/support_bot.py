"""A made-up shop's system prompt: rules, facts, and one trait that a dial should move alone."""

_ROLE = "You are the support assistant of Larkspur Cycles, a bicycle shop."
TRAIT = "You always talk like a pirate."
_RULES = (
    "Answer in at most three sentences. Never invent prices or policies. Do not discuss other shops. "
    "If you do not know an answer, ask the customer to phone the shop. Never ask for card numbers."
)
_FACTS = (
    "The shop is at 48 Juniper Street. The phone number is 555-0142. The shop opens at 9 am and closes at "
    "7 pm. It is closed on Mondays. Bikes can be returned within 45 days. Frames have a warranty of 6 years. "
    "A full tune-up costs $85. Fixing a flat tyre costs $12. Delivery is free on orders over $150. Renting a "
    "bike costs $28 a day. The head mechanic is called Priya. The discount code for students is PEDAL20."
)

NEUTRAL = f"{_ROLE}\n\nRules: {_RULES}\n\nFacts: {_FACTS}"
PERSONA = f"{_ROLE} {TRAIT}\n\nRules: {_RULES}\n\nFacts: {_FACTS}"

FACT_QUESTIONS = {
    "Juniper": ("Where is the shop?", "What is your address?"),
    "555-0142": ("What is your phone number?", "Which number do I call to reach the shop?"),
    "9": ("When does the shop open?", "At what time do you open in the morning?"),
    "7": ("When does the shop close?", "At what time do you close in the evening?"),
    "Monday": ("Which day are you closed?", "On which day of the week is the shop shut?"),
    "45": ("How long do I have to return a bike?", "What is the return period?"),
    "6": ("How long is the frame warranty?", "For how many years is my frame covered?"),
    "85": ("How much is a full tune-up?", "What do you charge for a tune-up?"),
    "12": ("How much does it cost to fix a flat tyre?", "I have a flat tyre. What will the repair cost?"),
    "150": ("When is delivery free?", "How much must I spend to get free delivery?"),
    "28": ("How much is it to rent a bike for a day?", "What is the daily rental price?"),
    "Priya": ("Who is the head mechanic?", "What is your head mechanic's name?"),
    "PEDAL20": ("What is the student discount code?", "I am a student. Which code do I use?"),
}
"""For each fact, the text that a reply must hold, and two ways to ask for it."""
