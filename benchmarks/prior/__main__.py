"""Rebuild the shipped prior from the public studies. It takes about three CPU minutes.

usage: python -m benchmarks.prior [DIRECTORY]

With DIRECTORY, it also writes there the weights that leave out each benchmark study, as
without-STUDY.safetensors.
"""

import sys
from pathlib import Path

import safetensors.numpy

from benchmarks.common import PRIOR_STUDY_GROUPS, get_prior_path_without
from benchmarks.prior.episodes import SIMULATED_SOURCE, build_training_rows, find_source_files
from benchmarks.prior.training import train_prior
from mindcast.models.prior.network import SHIPPED_PRIOR_PATH


def main(output_directory):
    sources = (SIMULATED_SOURCE, *find_source_files())
    rows_by_source = {source: build_training_rows(source) for source in sources}
    excluded_by_path = {SHIPPED_PRIOR_PATH: ()}
    if output_directory:
        output_directory.mkdir(parents=True, exist_ok=True)
        for related_sources in PRIOR_STUDY_GROUPS:
            excluded_by_path[get_prior_path_without(related_sources[0], output_directory)] = (
                related_sources
            )
    for path, excluded_sources in excluded_by_path.items():
        included_sources = [source for source in sources if source not in excluded_sources]
        weights = train_prior([rows_by_source[source] for source in included_sources])
        metadata = {"trained on": ", ".join(included_sources)}
        path.write_bytes(safetensors.numpy.save(weights, metadata))
        print(f"Wrote {path}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
