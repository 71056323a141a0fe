"""Translate the ids in stored events and in the contact log to the study's current ids."""

from collections import defaultdict

from mindcast.alerts.events import compute_id
from mindcast.alerts.history import AlertHistory
from mindcast.study import Study
from mindcast.study.names import normalize_participant_id


class ParticipantResolver:
    """Follows changes of letter case, lost leading zeros, and renames through `[ids]`.

    An id that a participant of the study has is never translated to another.
    """

    def __init__(self, study: Study, history: AlertHistory) -> None:
        aliases = study.alert_inputs.id_aliases
        self._current_ids = {
            *study.participants,
            *study.enrollment["participant"],
            *study.alert_inputs.answers["participant"].unique(),
            *study.faults["participant"].drop_nulls().unique(),
            *aliases.values(),
        }
        self._source_ids = study.alert_inputs.source_ids
        self._spellings: dict[str, set[str]] = defaultdict(set)
        for participant in self._current_ids:
            self._spellings[normalize_participant_id(participant)].add(participant)

        self._renames: dict[str, set[str]] = defaultdict(set)
        ids_by_source_key = defaultdict(set)
        for source_id, study_id in aliases.items():
            self._renames[normalize_participant_id(source_id)].add(study_id)
            ids_by_source_key[_compute_source_key(source_id)].add(study_id)
        former_ids = set()
        for alert in history.alerts.values():
            participant = alert.answer.participant
            if participant is None or participant in self._current_ids:
                continue
            former_ids.add(participant)
            new_ids = self._renames[normalize_participant_id(participant)]
            for source_key in alert.source_keys:
                new_ids.update(ids_by_source_key[source_key])

        # A participant whose rows have all left the export can still be contacted.
        for participant in sorted(former_ids):
            if not self.find_candidates(participant):
                self._spellings[normalize_participant_id(participant)].add(participant)

    def find_candidates(self, participant: str) -> set[str]:
        """Return the current ids that `participant` may stand for."""
        if participant in self._current_ids:
            return {participant}
        return self.find_similar_ids(participant) or self._renames.get(
            normalize_participant_id(participant), set()
        )

    def find_similar_ids(self, participant: str) -> set[str]:
        """Return the current ids that equal `participant` but for letter case and leading zeros."""
        return self._spellings.get(normalize_participant_id(participant), set())

    def resolve_id(self, participant: str | None) -> str | None:
        """Return the only current id that `participant` may stand for, or else `participant`."""
        candidates = self.find_candidates(participant) if participant else set()
        return next(iter(candidates)) if len(candidates) == 1 else participant

    def get_source_keys(self, participant: str | None) -> list[str]:
        """Return digests of the ids under which the participant's answers are exported.

        They identify the participant after `[ids]` gives them another study id. The ids
        themselves are not stored, because they may be addresses or serial numbers.
        """
        if participant is None:
            return []
        return sorted(map(_compute_source_key, self._source_ids.get(participant, [participant])))


def _compute_source_key(source_id: str) -> str:
    return compute_id("S", normalize_participant_id(source_id))
