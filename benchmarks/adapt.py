"""The example of docs/adapt.md, on Jang. Finished steps are kept in OUT, so a killed run resumes.

python -m benchmarks.adapt ARTICLES GENERAL OUT
"""

import sys
import time
from pathlib import Path

import mindcast
from benchmarks.assess import format_with_interval, load_study_with_outcome
from benchmarks.common import print_table

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
PRETRAINING = {"lora": True, "steps": 20}
# As many steps with augmentation as without, so that more data is not also more training.
FINE_TUNING = {"lora": True, "steps": 48}
HELD_OUT = 0.5  # a quarter of Jang's people is too few to tell two models apart
COMPARISON_OPTIONS = {"most": 150, "passages": 16}


def run_and_print_time(step, *arguments, **options):
    started = time.process_time()
    result = step(*arguments, **options)
    print(f"{result}\n({time.process_time() - started:.0f} CPU seconds)\n", flush=True)
    return result


def main(articles, general, output):
    corpus = run_and_print_time(mindcast.build_corpus, articles, general)
    pairs = run_and_print_time(
        mindcast.augment, load_study_with_outcome("jang"), output, held_out=HELD_OUT
    )
    pretrained = run_and_print_time(
        mindcast.pretrain, corpus, BASE, output / "pre", **PRETRAINING
    ).directory
    models = [BASE, pretrained]
    for name, augmented in (("plain", False), ("augmented", True)):
        models.append(output / name)
        run_and_print_time(
            mindcast.finetune, pairs, pretrained, models[-1], augmented=augmented, **FINE_TUNING
        )
    result = run_and_print_time(
        mindcast.compare_models, pairs, models, output, corpus=corpus, **COMPARISON_OPTIONS
    )
    result.save(output)
    print_table(
        [
            {name: row[name] for name in ("training", "domain_perplexity", "general_perplexity")}
            | {name: format_with_interval(row, name) for name in ("auc", "auc_gain", "f1")}
            | {n: format_with_interval(row, f"understated_{n}") for n in ("recall", "precision")}
            for row in result.scores.to_dicts()
        ]
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
