"""The judge's model in the user's part."""

from evalplane.api.answers import Answer, Messages, Unanswered
from evalplane.api.generation import Generation
from evalplane.api.messages import plain_text
from evalplane.runners.episodes import chat_question
from evalplane.runners.judge.client import JudgeClient
from evalplane.runners.judge.items import Item

STOP = "###STOP###"
ROLE = (
    "You play a person who is writing to an assistant. This is who you are and what you want:\n\n{instructions}\n\n"
    "Write only your next message, in a few sentences. Give a detail when you are asked for it, and make up none. "
    f"Once you have what you wanted, or it is clear that you will not get it, write {STOP} and nothing else."
)
GREETING = "Hello. How can I help you?"


async def next_message(judge: JudgeClient, item: Item, repeat: int, seed: int, messages: Messages) -> str | Unanswered:
    """Empty once the user is done. It sees what was written to it, and none of the tools' calls and results."""
    seen = [
        {"role": "system", "content": ROLE.format(instructions=item.simulated_user)},
        {"role": "user", "content": GREETING},
    ]
    for message in messages:
        role = {"user": "assistant", "assistant": "user"}.get(message["role"])
        if role and (text := plain_text(message.get("content"))):
            earlier = f"{seen.pop()['content']}\n\n" if seen[-1]["role"] == role else ""
            seen.append({"role": role, "content": earlier + text})
    if seen[-1]["role"] == "assistant":
        seen.append({"role": "user", "content": "(The assistant wrote nothing.)"})
    settings = Generation(max_tokens=judge.spec.max_tokens, seed=seed)
    reply = await judge.converse(chat_question(settings, seen, item.id, repeat))
    if not isinstance(reply, Answer):
        return Unanswered(reply.reason, f"The simulated user gave no message. {reply.message}")
    return "" if STOP in reply.final_text else reply.final_text.strip()
