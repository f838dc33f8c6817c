"""Model-labelled secrets and look-alikes. `python -m tests.secrets.table` lists the ones that we judge wrongly.

A line of cases/*.txt is a file's name and its text; `setting` stands for a value in pi's JSON files. `⏎` and `␍` are
line ends. Gaps such as `@A32@` are filled here, so that the repository holds nothing that looks like a leak.
"""

import json
import random
import re
import string
import uuid
from pathlib import Path
from typing import NamedTuple

from reconciler.secrets.redactor import mask_file_text, mask_value
from reconciler.secrets.screen import Screen

ALPHANUMERIC = string.ascii_letters + string.digits
ALPHABETS = {
    "A": ALPHANUMERIC,
    "B": ALPHANUMERIC + "+/",
    "U": ALPHANUMERIC + "-_",
    "C": string.ascii_uppercase + string.digits,
    "N": string.ascii_lowercase + string.digits,
    "L": string.ascii_letters,
    "H": "0123456789abcdef",
    "D": "123456789",
}
WORDS = ["marmalade", "lighthouse", "tangerine", "porcupine", "snowdrift", "harmonica", "blueberry"]


class Case(NamedTuple):
    file: str
    text: str
    fillings: list[str]

    def masked(self):
        if self.file == "setting":
            return json.dumps(mask_value(json.loads(self.text)))
        return mask_file_text(self.text, self.file)

    def is_shown(self):
        """Any of what was filled in, other than the numbers and ids that stand before a secret."""
        masked = self.masked()
        return any(part in masked for part in self.fillings if not part.isdigit() or part == self.fillings[-1])

    def is_withheld(self):
        if self.file == "setting":
            return Screen().in_value(json.loads(self.text), ())
        return Screen().in_file(self.file, self.text.encode())


def filling(gap, chance):
    if gap == "I":
        return str(uuid.UUID(int=chance.getrandbits(128)))
    if gap == "W":
        return chance.choice(WORDS)
    if gap == "P":  # as people choose passwords
        return chance.choice(WORDS).title() + str(chance.randrange(10, 9999)) + chance.choice(["", "!", "_x", "*"])
    return "".join(chance.choices(ALPHABETS[gap[0]], k=int(gap[1:])))


def case_of(line, seed):
    chance, fillings = random.Random(f"{seed}{line}"), []

    def filled(gap):
        fillings.append(filling(gap[1], chance))
        return fillings[-1]

    file, _, text = line.partition(" | ")
    text = text.replace("⏎", "\n").replace("␍", "\r").replace("@KEY@", "PRIVATE KEY")
    return Case(file, re.sub(r"@([IWP]|[ABUCNLHD]\d+)@", filled, text), fillings)


def cases(name, seed=0):
    lines = (Path(__file__).parent / "cases" / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [case_of(line, seed) for line in lines]


def errors(batch, seed=0):
    """For each kind of error, the cases that show it and how many could have."""
    secrets, harmless = cases(f"{batch}-secrets", seed), cases(f"{batch}-harmless", seed)
    return {
        "secret shown": ([case for case in secrets if case.is_shown()], len(secrets)),
        "harmless masked": ([case for case in harmless if case.masked() != case.text], len(harmless)),
        "secret captured": ([case for case in secrets if not case.is_withheld()], len(secrets)),
        "harmless withheld": ([case for case in harmless if case.is_withheld()], len(harmless)),
    }


if __name__ == "__main__":
    for file in sorted(Path(__file__).parent.glob("cases/*-secrets.txt")):
        batch = file.name.partition("-")[0]
        for kind, (wrong, total) in errors(batch).items():
            print(f"{batch}: {kind}: {len(wrong)} of {total}")
            for case in wrong:
                print(f"    {case.file} {case.text!r}")
