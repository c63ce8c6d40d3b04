"""The library's advice, in the words of one command.

The library advises in Python's terms: "cause: pass charge=, or call fit(data)". Here an argument
becomes the command's option of that name, and advice that the command cannot follow is left out.
So a message gives its cause first, and its advice in clauses and sentences of their own.
"""

import re
import shlex
from collections.abc import Callable, Iterable
from typing import Any

from cyclopts import App

import deltapes as dp

#: Options that are not named as the library's arguments are.
RENAMED = {"bonds": "bond", "masses": "mass", "temperature_K": "temperature"}
#: Calls that an argument or another command stands for.
EQUIVALENTS = {
    "data.without_forces()": "forces_key=''",
    "tunnelling()": "deltapes tunnel",
    "collisions()": "deltapes collide",
    "rates()": "deltapes rate",
    "torsions()": "deltapes torsions",
}

_PUBLIC = [*dp.__all__, *dp.analysis.__all__, *dp.simulation.__all__, *dp.workflows.__all__]
_NAME = f"(?:{'|'.join(_PUBLIC)})"
#: A term stands alone. Within quotes or a path, it is the user's text.
_START = r"(?<![^\s(])"
_END = r"(?=[.,:;)]*(?:\s|$))"
_VALUE = r"""True|False|'[^']*'|"[^"]*"|\[\]|-?\d+(?:\.\d+)?(?:e[+-]?\d+)?"""
#: An argument with or without its value, such as degree=3.
_ARGUMENT = re.compile(rf"{_START}([a-z][a-z_K]*)=({_VALUE})?{_END}")
#: A bare name of an argument, such as max_terms.
_SNAKE_CASE = re.compile(rf"{_START}([a-z]+(?:_[a-zK]+)+){_END}")
_OPTION = re.compile(rf"{_START}--[a-z][a-z-]*{_END}")
#: What only Python can do: a call, a public name, or an attribute of one.
_CODE = re.compile(
    rf"{_START}(?:\w+\.\w+\(|(?:{_NAME}|fit)\(|(?:deltapes|dp|analysis)\.{_NAME}{_END}"
    rf"|(?=[A-Z]){_NAME}\.[a-z_]{{4,}}{_END}|(?=[a-z]+_){_NAME}{_END}"
    rf"|(?:use|take) (?:a )?(?!PySCF)(?=[A-Z]){_NAME}{_END})"
)
_SENTENCE_BREAK = re.compile(r"(?<=\.) (?=[A-Z])")
_CLAUSE_BREAK = re.compile(r"(?=[:;] )")
_ALTERNATIVE_BREAK = re.compile(r", or |(?<==)(?:, | or )(?=\w+=)|, (?=a )")


class Advice:
    """Rewords messages for one command. The words that the user typed stay as they are."""

    def __init__(self, command: Callable[..., Any], typed: Iterable[str] = ()) -> None:
        arguments = App(default_command=command).assemble_argument_collection()
        self._options = {name: argument for argument in arguments for name in argument.names}
        self._typed = set(typed)

    def __call__(self, message: str) -> str:
        for call, equivalent in EQUIVALENTS.items():
            message = message.replace(call, equivalent)
        return "\n".join(map(self._line, message.split("\n")))

    def _line(self, line: str) -> str:
        """A line begins with its cause, which always stays."""
        first, *others = _SENTENCE_BREAK.split(line)
        sentences = [self._sentence(first, is_cause=True), *map(self._sentence, others)]
        text = " ".join(filter(None, sentences))
        return _SNAKE_CASE.sub(self._argument, _ARGUMENT.sub(self._argument, text))

    def _sentence(self, sentence: str, is_cause: bool = False) -> str:
        """Return a sentence without the asides and clauses that the command cannot follow."""
        body = sentence.removesuffix(".")
        text = re.sub(
            r" \([^()]*\)", lambda aside: aside[0] if self._can_follow(aside[0]) else "", body
        )
        head, *clauses = _CLAUSE_BREAK.split(text)
        kept = head if is_cause else self._choices(head)
        if not kept:
            return ""
        for clause in clauses:
            if choices := self._choices(clause[2:]):
                kept += clause[:2] + choices  # Each begins with its colon or semicolon.
        return kept + sentence[len(body) :]

    def _choices(self, clause: str) -> str:
        """Return those of a clause's alternatives that the command can follow."""
        if self._can_follow(clause):
            return clause
        choices = _ALTERNATIVE_BREAK.split(clause)
        kept = ", or ".join(filter(self._can_follow, choices))
        if kept and not self._can_follow(choices[0]) and re.match(r"(a|to|with) |\w+=", kept):
            kept = f"{clause.split()[0]} {kept}"  # These shared the verb of the first.
        return kept[:1].upper() + kept[1:] if clause[:1].isupper() else kept

    def _can_follow(self, text: str) -> bool:
        ours = " ".join(word for word in text.split(" ") if not self._is_typed(word))
        return (
            not _CODE.search(ours)
            and all(self._option(*found.groups()) for found in _ARGUMENT.finditer(ours))
            and all(option in self._options for option in _OPTION.findall(ours))
        )

    def _is_typed(self, word: str) -> bool:
        return word.strip("(.,:;)") in self._typed

    def _argument(self, found: re.Match[str]) -> str:
        """Return an argument as the command's option, or else as plain words."""
        if self._is_typed(found[0]):
            return found[0]
        return self._option(*found.groups()) or found[0].replace("=", " ").rstrip()

    def _option(self, name: str, value: str | None = None) -> str | None:
        """Return how the command spells an argument and any value; None if it cannot."""
        option = RENAMED.get(name, name).replace("_", "-")
        argument = self._options.get(f"--{option}")
        if argument is None or value == "[]":
            return None
        if value in ("True", "False"):
            is_flag = f"--no-{option}" in self._options
            return f"--{'no-' * (value == 'False')}{option}" if is_flag else None
        if value is None:
            return f"--{option}"
        word = value.strip("'\"")
        choices = argument.get_choices()
        if choices and word not in choices and not word[:1].isdigit():
            return None
        return f"--{option} {shlex.quote(word)}"
