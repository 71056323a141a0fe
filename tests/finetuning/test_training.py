import json
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import polars as pl
import pytest

import mindcast
from mindcast import InputError
from mindcast.api.assess import assess
from mindcast.api.finetuning import augment, build_corpus, compare_models, finetune, pretrain
from mindcast.finetuning.lineage import read_training_stages
from mindcast.finetuning.pairs import TrainingPair
from mindcast.finetuning.schedule import build_schedule
from mindcast.llm import chat
from tests.assessment.factories import make_study_config
from tests.finetuning.factories import POSTS, write_article_directory
from tests.llm.fixtures import SMALL_MODEL, find_free_port

pytestmark = pytest.mark.slow

CONFIG_DIRECTORY = Path(__file__).parents[2] / "configs/accelerate"
SUBPROCESS_ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(mindcast.__file__).parents[1])}
SHORT_SCHEDULE = {"lora": True, "batch": 2, "length": 24}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    root = tmp_path_factory.mktemp("corpus")
    return build_corpus(
        write_article_directory(root / "a", 2, 8), write_article_directory(root / "g", 4, 8, seed=1)
    ).save(root / "c")


def build_pretrain_command(corpus, output, steps):
    options = f"--llm {SMALL_MODEL} --lora --batch 2 --length 24 --steps {steps}"
    return ["-m", "mindcast", "adapt", "pretrain", corpus, "-o", output, *options.split()]


def test_corpus_to_pretrain_to_augment_to_finetune_to_assess(corpus, tmp_path, monkeypatch):
    from huggingface_hub.utils import _telemetry

    monkeypatch.delenv("CI", raising=False)  # under which TRL would not report anyway
    monkeypatch.setattr(_telemetry, "_start_telemetry_thread", lambda: pytest.fail("telemetry"))
    pretrained = pretrain(
        corpus, SMALL_MODEL, tmp_path / "pre", steps=4, **SHORT_SCHEDULE
    ).directory
    pairs = augment(make_study_config(), tmp_path, causal=False).save(tmp_path / "pairs")
    tuned = finetune(pairs, pretrained, tmp_path / "tuned", steps=2, batch=1).directory

    options = {"participants": ["px1"], "refine": 0, "calibration_weeks": 0}
    assert assess(make_study_config(), tuned, tmp_path, **options).counts == {"assessed": 1}
    scores = compare_models(
        pairs, [SMALL_MODEL, tuned], tmp_path, corpus=corpus, most=2, passages=1
    )
    base, adapted, _ = scores.scores.to_dicts()
    assert adapted["training"] == "pretrained + fine-tuned with augmentation"
    assert adapted["domain_perplexity"] < base["domain_perplexity"]
    assert adapted["scored"] == adapted["understated_scored"] == 2

    with pytest.raises(InputError, match="fine-tuned on people"):
        compare_models(augment(make_study_config(), tmp_path, held_out=0.8), [tuned], tmp_path)
    with pytest.raises(InputError, match="already holds another model"):
        pretrain(corpus, SMALL_MODEL, tuned, steps=1, **SHORT_SCHEDULE)


def test_real_model_rewrites_records(tmp_path):
    result = augment(pl.DataFrame(POSTS[2:]), tmp_path, SMALL_MODEL)
    variants = [pair for pair in result.pairs if pair.variant]
    assert variants and len(variants) + result.dropped.total() == 6


def test_killed_run_resumes_with_same_losses(corpus, tmp_path):
    run = subprocess.Popen(
        [sys.executable, *build_pretrain_command(corpus, tmp_path / "a", 6)],
        env=SUBPROCESS_ENVIRONMENT,
    )
    try:
        while not list(tmp_path.glob("a/checkpoints/*/checkpoint-3")):
            assert run.poll() is None
            time.sleep(0.01)
    finally:
        run.kill()
        run.wait()
    resumed, uninterrupted = (
        read_training_stages(
            pretrain(corpus, SMALL_MODEL, tmp_path / name, steps=6, **SHORT_SCHEDULE).directory
        )[0]
        for name in "ab"
    )
    assert resumed["resumed_from"] >= 2 and uninterrupted["resumed_from"] == 0
    assert resumed["losses"] == pytest.approx(uninterrupted["losses"], rel=1e-4)
    assert not (tmp_path / "a/checkpoints").exists()


def test_full_disk_gives_remedy_and_leaves_no_model(corpus, tmp_path, monkeypatch):
    from safetensors import SafetensorError

    disk_full_error = SafetensorError("Error while serializing: I/O error: No space left on device")
    monkeypatch.setattr("peft.PeftModel.save_pretrained", Mock(side_effect=disk_full_error))
    with pytest.raises(InputError, match=r"No space left on device\. Free some space"):
        pretrain(corpus, SMALL_MODEL, tmp_path, steps=1, **SHORT_SCHEDULE)
    assert not (tmp_path / "config.json").exists()


def test_two_processes_train_one_model(corpus, tmp_path):
    launch = [sys.executable, "-m", "accelerate.commands.launch"]
    launch += [
        "--config_file",
        CONFIG_DIRECTORY / "data-parallel.yaml",
        f"--main_process_port={find_free_port()}",
    ]
    on_cpu = SUBPROCESS_ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run(
        [*launch, *build_pretrain_command(corpus, tmp_path / "m", 2)], env=on_cpu, check=True
    )
    (stage,) = read_training_stages(tmp_path / "m")
    assert (stage["processes"], stage["steps"]) == (2, 2)


def test_only_reply_tokens_are_labeled():
    from mindcast.finetuning.training import IGNORED_LABEL, encode_pairs
    from mindcast.llm.checkpoint import ModelCheckpoint

    model = ModelCheckpoint(SMALL_MODEL)
    labels = encode_pairs(model, [TrainingPair(chat("Judge.", "Well?"), "Yes. <|im_end|>", "r")])[
        0
    ]["labels"]
    labeled_tokens = [token for token in labels if token != IGNORED_LABEL]
    assert model.tokenizer.decode(labeled_tokens) == "Yes. <|im_end|><|im_end|>"
    assert labeled_tokens.count(model.tokenizer.eos_token_id) == 1


def test_model_too_large_for_memory_is_rejected_before_loading_weights(corpus, tmp_path):
    from transformers import AutoTokenizer

    AutoTokenizer.from_pretrained(SMALL_MODEL).save_pretrained(tmp_path / "huge")
    size = {"hidden_size": 65536, "intermediate_size": 262144, "num_hidden_layers": 16}
    (tmp_path / "huge/config.json").write_text(json.dumps({"model_type": "llama"} | size))
    with pytest.raises(InputError, match=r"needs about .* Set the option `lora`"):
        pretrain(corpus, tmp_path / "huge", tmp_path / "out")


def test_run_id_is_unchanged_from_release_0_3():
    from mindcast.finetuning.training import _compute_run_id

    schedule = build_schedule("finetune", lora=True, seed=0)
    examples = [{"input_ids": [1, 2], "labels": [-100, 2]}]
    assert _compute_run_id(Mock(version="v1"), schedule, examples) == "29311c40c4ff6300"
