"""A stand-in for a model, so that the example needs no server. It looks for a few words in the question."""

FACTS = {
    "return an item": "30 days",
    "label": "The shop",
    "refund": "5 days",
    "gift card": "No",
    "delivery take": "4 days",
    "free": "50 euros",
    "Sundays": "No",
    "cover": "Yes",
    "warranty": "2 years",
    "repair": "14 days",
}


def chat(messages):
    question = messages[-1]["content"]
    fact = next((fact for words, fact in FACTS.items() if words in question), "I do not know")
    return f"Happy to help! {fact}." if "friendly" in messages[0]["content"] else fact
