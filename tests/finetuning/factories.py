"""Synthetic articles and posts."""

import random

WORDS = ["sleep", "mood", "night", "people", "often", "report", "tired", "calm", "after", "work"]

POSTS = [
    {"post": text, "question": "Is the writer stressed?", "response": reply, "author": author}
    for author, text, reply in [
        ("a", "Deadlines keep me awake and I dread each morning.", "Yes, they dread work."),
        ("a", "I shake before every meeting.", "Yes, they shake."),
        ("b", "A slow day in the garden, and I loved it.", "No, they are at ease."),
        ("c", "My chest is tight all day about the rent.", "Yes, money worries them."),
        ("d", "Slept well and met a friend for lunch.", "No, they are content."),
    ]
]


def generate_sentences(count, seed):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=10)).capitalize() + "." for _ in range(count)]


def write_article_directory(path, articles, length=30, seed=0):
    path.mkdir()
    for number in range(articles):
        (path / f"{number}.txt").write_text(
            " ".join(generate_sentences(length, f"{seed} {number}"))
        )
    return path
