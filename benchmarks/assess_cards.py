"""Verify real assessments against the study's CSV file, with none of mindcast's own code.

python -m benchmarks.assess_cards MODEL OUT CARDS
"""

import csv
import re
import sys
import tomllib
from collections import Counter, defaultdict
from datetime import date, timedelta
from math import isnan
from statistics import fmean

import mindcast
from benchmarks.assess import load_study_with_outcome
from benchmarks.common import get_study_path

LAST_WEEKS = {"pmdata": date(2020, 2, 15), "jang": date(2021, 11, 20)}
# Words that state no fact about a participant. Any other must be the name of one of their columns.
FUNCTION_WORDS = """a above also and as at averaged baseline bear been below best better
    change close down end
    far guess had have if in is it language marked may mid model no on outside played range reported
    reveal risk s scale sensors show side stayed than that the their they this to usual week with
    poor worse worst would yet"""
CHANGE = r"above|below|worse than|better than"


def read_study_values(name):
    """Return the values by participant, column and day, and each target's sign and midpoint."""
    keys = tomllib.loads(get_study_path(name).read_text())
    values = defaultdict(dict)
    id_column, date_column = (keys["tables"][0][key] for key in ("participant", "time"))
    with get_study_path(name).with_suffix(".csv").open() as file:
        for row in csv.DictReader(file):
            person = row.pop(id_column)
            day = date.fromisoformat(row.pop(date_column))
            for column, value in row.items():
                if value:
                    values[person, column][day] = float(value)
    adverse_signs = {
        key: 1 if target["worse"] == "high" else -1 for key, target in keys["targets"].items()
    }
    midpoints = {key: fmean(target["levels"]) for key, target in keys["targets"].items()}
    return values, adverse_signs, midpoints


def find_errors(card, values, adverse_signs, midpoints, counts):
    end = date.fromisoformat(card["week_end"])

    def compute_mean(column, first, last):
        days = values[card["participant"], column].items()
        matches = [value for day, value in days if first <= (end - day).days <= last]
        return fmean(matches) if matches else float("nan")

    keys_by_name = {fact["name"].lower(): fact["key"] for fact in card["evidence"]}
    texts = [
        card["summary"],
        *(link[k] for link in card["links"] for k in ("hypothesis", "what_if")),
    ]
    names = "|".join(map(re.escape, sorted(keys_by_name, key=len, reverse=True)))
    for text in texts:
        # From here on, a column is <key>.
        text = re.sub(rf"(?<!\w)({names})(?!\w)", lambda m: f"<{keys_by_name[m[1]]}>", text.lower())
        for word in set(re.findall("[a-z]+", re.sub("<.*?>", "", text))) - set(
            FUNCTION_WORDS.split()
        ):
            yield f"names {word!r}"
        for column in re.findall("<(.*?)>", text):
            counts["names"] += 1
            if isnan(compute_mean(column, 0, 6)):
                yield f"names {column}, which was not measured that week"
        pattern = rf"((?:<[^>]*>(?:, | and )?)+)(?: averaged [^<]*?,)? (?:far )?({CHANGE})"
        for columns, change in re.findall(pattern, text):
            for column in re.findall("<(.*?)>", columns):
                counts["directions"] += 1
                up = {"above": 1, "below": -1, "worse than": adverse_signs.get(column)}.get(change)
                if (
                    not (compute_mean(column, 0, 6) - compute_mean(column, 7, 34))
                    * (up or -adverse_signs[column])
                    > 0
                ):
                    yield f"has {column} {change} usual"
        for columns in re.findall(r"((?:<[^>]*>(?:, | and )?)+) as poor as usual", text):
            for column in re.findall("<(.*?)>", columns):
                counts["directions"] += 1
                if not (compute_mean(column, 0, 6) - midpoints[column]) * adverse_signs[column] > 0:
                    yield f"has {column} as poor"
        if match := re.match(r"<(.*?)> averaged ([\d.]+)(?:.*?usual ([\d.]*\d))?", text):
            for number, days in ((match[2], (0, 6)), (match[3], (7, 34))):
                counts["numbers"] += bool(number)
                if number and not abs(float(number) - compute_mean(match[1], *days)) <= 0.0051:
                    yield f"has {match[1]} at {number}"


def main(model, output, total):
    llm = mindcast.LLM(model, output)
    counts = Counter()
    required_count = int(total) // len(LAST_WEEKS)
    for name, day in LAST_WEEKS.items():
        study = load_study_with_outcome(name)
        values, adverse_signs, midpoints = read_study_values(name)
        cards = []
        while len(cards) < required_count:
            records = mindcast.assess(study, llm, as_of=day, calibration_weeks=0).records
            counts["failed"] += sum(record["status"] == "failed" for record in records)
            cards += [record for record in records if record["summary"]]
            day -= timedelta(7)
        for card in cards[:required_count]:
            matches = list(find_errors(card, values, adverse_signs, midpoints, counts))
            counts.update(cards=1, faulty=bool(matches), words=len(card["summary"].split()))
            print(card["participant"], card["week_end"], card["summary"], matches or "")
    print(dict(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
