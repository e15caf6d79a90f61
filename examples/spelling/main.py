"""Counts the unknown words of a text, slowly. docs/first-profile.md finds out why."""

import random
import string


def invent_words(count: int) -> list[str]:
    return ["".join(random.choices(string.ascii_lowercase, k=3)) for _ in range(count)]


def count_unknown(text: list[str], dictionary: list[str]) -> int:
    known = [word.lower() for word in dictionary]
    unknown = 0
    for word in text:
        if word.lower() not in known:
            unknown += 1
    return unknown


def main() -> None:
    random.seed(1)
    dictionary, text = invent_words(10_000), invent_words(20_000)
    print(count_unknown(text, dictionary), "unknown words")


if __name__ == "__main__":
    main()
