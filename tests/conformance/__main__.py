"""`make conformance`: list where our model differs from a release of pi. Exits 1 if it does."""

import argparse
import sys
import tempfile
from collections import Counter

from reconciler.pi import facts
from reconciler.pi.install import npm
from tests.conformance.comparing import SUBJECTS, differences, judge_of
from tests.support import tools

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("versions", nargs="*", default=[tools.OLD_PI, tools.NEW_PI], help="releases of pi, or `latest`")
parser.add_argument("--seeds", type=int, help="cases of each subject; by default as many as in the test suite")
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--only", choices=SUBJECTS, action="append")
parser.add_argument("--keep", metavar="FOLDER", help="leave the cases' files in this new folder")
options = parser.parse_args()

has_differences = False
for wanted in options.versions:
    with tools.fetching():
        version = wanted if wanted[0].isdigit() else npm.resolve(npm.Npm.for_pi_itself(), facts.PACKAGE, wanted)
    with tempfile.TemporaryDirectory() as scratch, judge_of(version, scratch) as judge:
        for name in options.only or SUBJECTS:
            seeds = range(options.first, options.first + (options.seeds or SUBJECTS[name].SEEDS))
            outcomes = judge.outcomes(name, seeds, f"{options.keep or scratch}/{version}")
            found, sorts = differences(outcomes), Counter(outcome.sort for outcome in outcomes.values())
            tally = ", ".join(f"{sort}: {count}" for sort, count in sorted(sorts.items()))
            print(f"pi {version}, {name}: {len(found)} of {len(outcomes)} cases differ ({tally})", flush=True)
            for difference in found:
                print(f"  {difference}")
            has_differences |= bool(found)
sys.exit(has_differences)
