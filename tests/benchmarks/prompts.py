"""What comparing a prompt adds to a call, beside writing the same request as JSON.

Each prompt is parsed anew, as a server's would be, so Python has no hash of it at hand. Each figure
is CPU time, the least of several rounds that take turns.
"""

import json
import time

from firsttoken.cli.terminal import table
from firsttoken.facts import Request
from firsttoken.prompts.comparison import compare_prompt, forget_prompts
from tests.prompts import apis
from tests.prompts.habits import Prompt, clock, history, prose, question

ROUNDS, CALLS = 15, 20
MOST_FOR_A_KNOWN_PROMPT, MOST_FOR_A_NEW_KB = 50, 20
SYSTEM = prose("system", 20_000)
TOOLS = [(f"tool_{number}", prose(number, 850)) for number in range(20)]


def code(call):
    return "".join(f"    total_{call} += price({line})\n" for line in range(720))


KNOWN = {
    "a system prompt": (apis.chat_body, Prompt(SYSTEM, [])),
    "20 messages": (apis.chat_body, Prompt("Be brief.", history("one", 0, 20, 960))),
    "40 messages": (apis.chat_body, Prompt("Be brief.", history("one", 0, 40, 460))),
    "20 messages of parts": (apis.gemini_body, Prompt("Be brief.", history("one", 0, 20, 960))),
    "20 tools": (apis.chat_body, Prompt("Be brief.", [], TOOLS)),
}
NEW = {
    "a clock at the top": lambda call: f"{clock(call)}\n{SYSTEM}",
    "a clock, and no punctuation": lambda call: f"{call} {SYSTEM}".replace(".\n", " ").replace(
        ".", ""
    ),
    "new prose": lambda call: prose(call, 20_000),
    "new code": code,
}


def compare(body):
    request = Request("chat", "openai", "model")
    request.prompt = body
    compare_prompt(request)
    assert request.parameters


def microseconds(work, texts):
    forget_prompts()
    first, *bodies = map(json.loads, texts)
    work(first)
    start = time.process_time()
    for body in bodies:
        work(body)
    return (time.process_time() - start) / len(bodies) * 1e6


def main():
    calls, cases = range(CALLS + 1), []
    for name, (spell, known) in KNOWN.items():
        prompts = (Prompt(known.system, [*known.messages, question(n)], known.tools) for n in calls)
        cases.append((f"sent before: {name}", MOST_FOR_A_KNOWN_PROMPT, list(map(spell, prompts))))
    for name, system in NEW.items():
        bodies = [apis.chat_body(Prompt(system(n), [question(n)])) for n in calls]
        cases.append((name, MOST_FOR_A_NEW_KB * len(system(0)) // 1000, bodies))
    times = {}
    for _ in range(ROUNDS):
        for name, _, bodies in cases:
            for work in (compare, json.dumps):
                times.setdefault((name, work), []).append(
                    microseconds(work, map(json.dumps, bodies))
                )
    rows = []
    for name, most, _ in cases:
        ours, dumps = min(times[name, compare]), min(times[name, json.dumps])
        rows.append([name, f"{ours:.0f}", str(most), f"{ours / dumps:.2f}"])
    heads = ["20 kB prompt", "µs of CPU", "target", "times json.dumps"]
    print(table([heads, *rows], right_aligned=(1, 2, 3)))


if __name__ == "__main__":
    main()
