"""What of a reply is reasoning, and what is the answer."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalplane.api.answers import Answer, Generate
from evalplane.api.generation import ReasoningMarkers
from evalplane.api.samples import Sample
from evalplane.runners.lmeval.reasoning import credited_text, was_cut_short
from evalplane.worker.replies import split_reasoning

DRAFT = "We try first:\n#### 7\n"
MARKERS = [
    ("<think>", "</think>", ""),
    ("[THINK]", "[/THINK]", ""),
    ("<seed:think>", "</seed:think>", ""),
    ("<mm:think>", "</mm:think>", ""),
    ("◁think▷", "◁/think▷", ""),
    ("<|channel>thought\n", "<channel|>", ""),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>", "<|END_RESPONSE|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>\n<|begin_of_solution|>", "<|end_of_solution|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>", "<|return|>"),
]
PLAIN_MARKERS = [
    ("analysis", "assistantfinal", ""),
    ("<reasoning>", "</reasoning>", ""),
    ("<thought>", "</thought>", ""),
]


@pytest.mark.parametrize(("start", "end", "after"), MARKERS + PLAIN_MARKERS)
def test_reasoning_earns_no_credit_whether_it_ended_or_was_cut_off(start, end, after):
    whole, cut = Answer(text=f"\n{start}{DRAFT}{end}\n#### 18{after}"), Answer(text=f"{start}{DRAFT}")
    assert (whole.final_text, cut.final_text) == ("#### 18", "")
    assert whole.reasoned and cut.reasoned


@pytest.mark.parametrize(("start", "end", "after"), MARKERS)
def test_a_prompt_may_open_the_reasoning(start, end, after):
    request = Generate(f"Question: 9 + 9?\n{start}", 64)
    assert Answer(text=f"{DRAFT}{end}#### 18{after}").text_to_score(request) == "#### 18"
    assert Answer(text=DRAFT, finish_reason="MAX_TOKENS").text_to_score(request) == ""


@pytest.mark.parametrize(("start", "end", "after"), MARKERS + PLAIN_MARKERS)
def test_stop_strings_apply_from_the_end_of_the_reasoning(start, end, after):
    request = Generate("9 + 9?", 64, stop=("\n\n",))
    assert was_cut_short(request, Answer(text=f"{start}We try 7", finish_reason="end_turn"))
    assert credited_text(request, Answer(text=f"{start}We try\n\n7{end}\n\n18\n\nNext{after}")) == "18"


@pytest.mark.parametrize(
    "text",
    [
        "analysis of the data gives 18",
        "analysis",
        "analysisResult = run()",
        "The channel is called assistantfinal, I think.",
        "Steps: [THINK] first, [ACT] next.",
        "Answer: 18\n<reasoning>It is 9 + 9.</reasoning>",
        "<doc><thought>A poem</thought></doc>",
        "It closes with </reasoning> there.",
        "Use the <think> tag, and 18.",
        "It goes between <think> and </think> in a reply.",
        "It ends at `</think>` or `[/THINK]`.",
        'return text.split("</think>")[-1]',
        'return re.sub(r"<think>.*?</think>", "", text)',
    ],
)
def test_ordinary_text_is_not_taken_for_reasoning(text):
    assert (Answer(text=text).final_text, Answer(text=text).reasoned) == (text, False)


def test_an_answer_after_reasoning_may_write_about_markers():
    answer = 'Split at "</think>", or use the <think> tag.'
    assert Answer(text=f"<think>Hm</think>{answer}").final_text == answer
    assert Answer(text="<think>```a```</think>```b```").final_text == "```b```"


def test_plain_tags_that_the_prompt_asks_for_are_part_of_the_answer():
    answer = Answer(text="<reasoning>9 + 9</reasoning><answer>18</answer>")
    asking = Generate([{"role": "user", "content": "Reply with <reasoning> and <answer> tags."}], 64)
    assert answer.text_to_score(asking) == answer.text
    assert answer.text_to_score(Generate("9 + 9?", 64)) == "<answer>18</answer>"
    assert Sample(id="s/1", prompt=asking.prompt, answer=answer.text).final_text == answer.text


@pytest.mark.parametrize(
    ("start", "text", "answer"),
    [
        ("<<", "<<7>> 18", "18"),
        ("<<", "7>>\n18", "18"),
        ("<<", "<<7", ""),
        ("<<", "<<7>>18<<9", "18"),
        ("<<", " 18", " 18"),
        (None, "7>>18", "18"),
        (None, "7", ""),
    ],
)
def test_a_run_may_name_other_markers(start, text, answer):
    split = split_reasoning(Answer(text=text), ReasoningMarkers(start=start, end=">>"))
    assert (split.text, "7" in (split.reasoning or "")) == (answer, "7" in text)


def test_named_markers_leave_alone_what_the_server_has_split():
    assert split_reasoning(Answer(text="18", reasoning="7"), ReasoningMarkers(end=">>")).text == "18"


@given(st.lists(st.sampled_from(["think", "analysis of", "reasoning", "final", "<", "> ", "[", "]", "\n", " 18"])))
def test_text_with_no_marker_is_left_as_it_is(words):
    text = " ".join(words)
    assert Answer(text=text).final_text == text
