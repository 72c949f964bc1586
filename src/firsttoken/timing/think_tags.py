"""Finds the reasoning that a server has left in the text, however that is cut into chunks."""

# What opens reasoning at the start of the text, and what closes it
_TAGS = {
    **{f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "reasoning")},
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
    "<|start|>assistant<|channel|>analysis": "<|channel|>final<|message|>",
    '<details type="reasoning"': "</details>",
    # The prompt's template has opened it, and the model had nothing to think about.
    "</think>": "",
}
OPENING_TAGS = tuple(_TAGS)
#: Text that starts with none of these, and with no blank, is the answer.
FIRST_CHARACTERS = frozenset(tag[0] for tag in _TAGS)

_OPENS, _CLOSES = "<think>", "</think>"
_MOST_HELD_CHARACTERS = 256
_BEFORE_A_MENTION = frozenset(" `'\"(“‘「")  # noqa: RUF001
_AFTER_A_MENTION = frozenset(" `'\").,:;!?”’」。，")  # noqa: RUF001


class ThinkTags:
    """Reads one text. What may yet turn out to be a tag counts as the answer until it does.

    A tag opens reasoning only before the answer has begun. Where the prompt's template has opened
    it, only `</think>` shows that there was any. An answer that is about that tag opens it first,
    or has it inside a sentence.
    """

    def __init__(self, *, in_answer: bool) -> None:
        self._in_answer = in_answer
        #: How many times the text so far has turned out to be reasoning.
        self.finds = 0
        self._is_about_tags = False
        self._closing_tag = ""
        #: The text that has not been released. Inside a tag, only the start of it is kept.
        self._held = ""
        #: The end of the text so far, in which a closing tag may have begun.
        self._tail = ""

    @property
    def is_open(self) -> bool:
        return bool(self._closing_tag)

    @property
    def needs_next_chunk(self) -> bool:
        return not self._in_answer or bool(self._tail)

    def feed(self, text: str) -> str:
        """The part of `text` that is the answer, as far as can be told by now."""
        if self._in_answer:
            text = self._after_lone_tag(text)
        while text and not self._in_answer:
            if self._closing_tag:
                text = self._after_reasoning(text)
                continue
            if self.finds and not self._held:
                text = text.lstrip()
            start = self._held.lstrip() + text if self._held.strip() else text.lstrip()
            if start.startswith(OPENING_TAGS):
                text = self._after_opening(start)
                continue
            self._in_answer = not any(tag.startswith(start) for tag in _TAGS)
            self._held = self._held[-_MOST_HELD_CHARACTERS:]
            if self._in_answer and not self.finds:
                text = self._after_lone_tag(text)
                if self.finds:
                    self._held = ""
                    continue
            break
        self._held += text
        return text

    def release(self, *, is_over: bool = False) -> str:
        """The text that is now sure to be the answer's, and has not been released before."""
        if not (self._in_answer or is_over):
            return ""
        held, self._held = self._held, ""
        return held

    def _after_opening(self, start: str) -> str:
        tag = next(filter(start.startswith, _TAGS))
        self.finds += 1
        self._closing_tag = _TAGS[tag]
        self._held = tag if self._closing_tag else ""
        return start[len(tag) :]

    def _after_reasoning(self, text: str) -> str:
        self._held += text[: _MOST_HELD_CHARACTERS - len(self._held)]
        thought, closed, rest = (self._tail + text).partition(self._closing_tag)
        self._tail = thought[-len(self._closing_tag) :]
        if closed:
            self._held = self._tail = self._closing_tag = ""
        return rest

    def _after_lone_tag(self, text: str) -> str:
        if self.finds or self._is_about_tags:
            return text
        seen, self._tail = self._tail + text, ""
        before, tag, after = seen.partition(_CLOSES)
        is_mention = tag and (before[-1:] in _BEFORE_A_MENTION or after[:1] in _AFTER_A_MENTION)
        if is_mention or _OPENS in before:
            self._is_about_tags = True
        elif after:
            self.finds, self._in_answer = 1, False
            return after
        elif (at := seen.rfind("<")) >= 0 and any(
            whole.startswith(seen[at:]) for whole in (_OPENS, _CLOSES)
        ):
            self._tail = seen[max(at - 1, 0) :]
        return text
