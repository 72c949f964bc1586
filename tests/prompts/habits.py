"""Ways in which programs build their prompts, in no API's spelling."""

import random
from dataclasses import dataclass, field

CALLS = 12
_LETTERS = "etaoinshrdlucmfwypvbgk"


def prose(seed, characters, sentences_a_line=2):
    """Made-up text that shares no sentence with that of another seed."""
    dice, text, sentences = random.Random(str(seed)), "", 0
    while len(text) < characters:
        lengths = [dice.randint(2, 8) for _ in range(dice.randint(6, 16))]
        sentences += 1
        text += " ".join("".join(dice.choices(_LETTERS, k=length)) for length in lengths)
        text += ". " if sentences % sentences_a_line else ".\n"
    return text.rstrip()


def common_start(one, other):
    pairs = enumerate(zip(one, other, strict=False))
    return one[: next((at for at, (a, b) in pairs if a != b), len(other))]


@dataclass
class Prompt:
    system: str
    #: The user's and the assistant's, in turn.
    messages: list
    #: Each tool's name and description.
    tools: list = field(default_factory=list)


RULES = prose("rules", 5000)
TOOLS = [(f"tool_{number}", prose(f"tool {number}", 500)) for number in range(9)]


def clock(call):
    return f"It is now 12:{call // 60:02}:{call % 60:02}."


def question(call):
    return prose(f"question {call}", 60)


def history(who, first, count, characters=400):
    return [prose(f"{who} {number}", characters) for number in range(first, first + count)]


def clock_at_the_top(call):
    return Prompt(f"{clock(call)}\n{RULES}", [question(call)])


def clock_with_no_line_breaks(call):
    return Prompt(f"{clock(call)} {RULES}".replace("\n", " "), [question(call)])


def clock_with_no_punctuation(call):
    text = f"it is {7**call} o'clock {RULES}"
    return Prompt(text.replace("\n", " ").replace(".", ""), [question(call)])


def name_in_the_middle(call):
    lines = RULES.split("\n")
    lines.insert(14, f"You are talking to customer {call}.")
    return Prompt("\n".join(lines), [question(call)])


def tools_in_a_changing_order(call):
    others = TOOLS[2:]
    others = others[call % 7 :] + others[: call % 7]
    if call >= 7:
        others[1:] = others[:0:-1]
    return Prompt(RULES, [question(call)], TOOLS[:2] + others)


def sliding_window(call):
    return Prompt("Be brief.", history("one", 2 * call, 15))


def retrieved_text_first(call):
    found = prose(f"document {call}", 2000)
    return Prompt("Be brief.", [f"Here is what was found:\n{found}\n{RULES}\n{question(call)}"])


def growing_conversations(call):
    return Prompt(RULES, history(f"user {call % 4}", 0, 1 + 2 * (call // 4), 2000))


def conversations_that_repeat_themselves(call):
    """Each message has the same long form around it."""
    said = history(f"user {call % 4}", 0, 1 + 2 * (call // 4), 60)
    return Prompt("Be brief.", [f"{RULES}\n{text}" for text in said])


def clock_in_the_last_message(call):
    return Prompt(RULES, [*history("one", 0, 2 * call), f"{clock(call)}\n{question(call)}"])


def steady_tools(call):
    return Prompt("Be brief.", [question(call)], TOOLS)


def nothing_in_common(call):
    return Prompt(prose(f"system {call}", 3000), [prose(f"message {call}", 3000)])


def records_of_one_shape(call):
    """They share only the short lines of their format."""
    record = '  {\n    "status": "active",\n    "kind": "order",\n    "id": %d\n  },\n'
    return Prompt("Be brief.", ["".join(record % (1000 * call + row) for row in range(100))])


#: Each with the part that changes, the index in it, and the line. An API that has its system prompt
#: among the messages adds one to a message's index.
WASTEFUL = {
    clock_at_the_top: ("system", 0, 1),
    clock_with_no_line_breaks: ("system", 0, 1),
    clock_with_no_punctuation: ("system", 0, 1),
    name_in_the_middle: ("system", 0, 15),
    tools_in_a_changing_order: ("tools", 2, None),
    sliding_window: ("message", 0, 1),
    retrieved_text_first: ("message", 0, 2),
}
HARMLESS = [
    growing_conversations,
    conversations_that_repeat_themselves,
    clock_in_the_last_message,
    steady_tools,
    nothing_in_common,
    records_of_one_shape,
]
