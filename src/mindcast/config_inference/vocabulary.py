"""
What a column's name suggests. The concepts' words follow the supplementary tables of the
Concept-Integrated Transformer paper, with the usual names that devices give the same measures.
"""

import re
from functools import lru_cache

from mindcast.study.questionnaires import PANAS_RESPONSES, PHQ_RESPONSES, PSS_RESPONSES

# From the likeliest down.
PARTICIPANT = (
    *("participant", "participant id", "participantid", "subject", "subject id", "subjid", "pid"),
    *("person", "person id", "patient", "patient id", "user", "user id", "userid", "uid"),
    *("record id", "study id", "id", "external reference", "external data reference", "ppid"),
)
TIME = r"time|date|\bday\b|stamp|\bat$|epoch|\bts\b|submitted|completed"
BEGINS = r"start|begin|onset|from|^bed ?time$|lights o|deliver|\bsent\b|prompt|notif|issued|opened"
ENDS = r"\bend|end(time|date)?$|stop|wake|offset|\bto\b|until|out of bed|g[eo]t ?up|\brise"
SUBMITS = r"submi|complet|finish|answered|respon"
EVENING_DATE = r"\b(evening|night of|bed date|night start)\b|^night( date)?$"
SYNCED = r"sync|updated|modified|upload|received"
ZONE = r"time ?zone|\b(tz|zone)\b|\b(utc|gmt) offset|^offset( \w+)?$"
WEAR = r"(\b|non)(wear(time)?|worn)\b|valid (hours|minutes)|off wrist"
NOT_WEAR = r"(non|not|un) ?(wear|worn)|off wrist"
OTHER_TIME = r"birth|\bdob\b|enrol|consent|modified|updated|sync|upload|export|schedul|expire"
LONG_NAME = r"^(variable|var|name|item|question|measure|metric|feature|type|key|field)( name)?$"
LONG_VALUE = r"^(value|val|answer|response|score|result)$"
UNSPECIFIC = r"^(value|val|score|total|count|duration|amount|mean|level|minutes|hours)$"
GROUP = r"\b(sex|gender|site|arm|group|cohort|condition|centre|center|platform|diagnosis)\b"
GROUP_FOLDER = (
    r"^(controls?|treatments?|interventions?|placebo|patients?|healthy|cases?|conditions?|clinical"
    r"|pre|post|baseline|follow ?up|android|ios)( (group|arm))?$"
    r"|^(arm|group|site|wave|cohort|batch|phase|centre|center|year)s?( \w+)?$"
)
IDENTIFIER = r"\b(id|code|serial|account|alias|number|no|user|username)$"

NEVER_INPUT = (
    r"(^|\b)(id|uid|uuid|guid|index|row|unnamed|lat|lon|lng|latitude|longitude|zip|postcode|ip|mrn"
    r"|age|sex|gender|race|ethnicity|height|bmi|beep|wave|goal|version|offset|timestamp|consent)\b"
    r"|phone (number|no)$|^phone$|^(study )?(day|week|month|year|weekday|hour)( (number|no))?$"
)
TOTAL = r"\b(total|tot|sum)\b"

# A name is taken for the first of these that it matches.
CONCEPTS = {
    "regularity": r"bed ?time|onset time|(sleep|bed) (start|end|out|onset|offset)(?! lat)|midpoint"
    r"|wake ?(up )?time(?<!awake time)|acrophase|circad|bandpower|regularity|entropy|amplitude$"
    r"|stay active|every hour|training|inactivity alert|home|places|interdaily|intradaily",
    "sleep": r"sleep|\bnaps?\b|\brem\b|awake|\bwaso\b|\btst\b|in ?bed|latency|efficiency|breath"
    r"|respirat|nightly|restless",
    "cardiac": r"heart|\b(hr|rhr|hrv|bpm|bp|spo2|sdnn|eda|scl)\b|rmssd|pulse|stolic|nremhr"
    r"|(skin|body|wrist) ?temp|oxygen|body battery",
    "activity": r"step|activ|calor|kcal|\bmets?\b|sedentary|exercise|workout|walk|running|floors"
    r"|mvpa|enmo|accel|movement|(?<!travel )distance(?! trav)",
    "social": r"\bcalls?\b|\bsms\b|messages|conversation|convo|\btexts\b",
    "phone": r"screen|unlock|\bapps?\b|applications|keyboard|phone use|battery",
    "context": r"locat|\bloc\b|gps|travel|pressure|\blight\b|\blux\b|noise|audio|\btemp(erature)?\b"
    r"|weather|outdoor|bluetooth|wifi",
}
OVERNIGHT = r"sleep|\bbed|wake|\brem\b|\bwaso\b|\btst\b|nightly|in ?bed"
NOT_OVERNIGHT = r"\bnaps?\b|daytime|24 ?h|awake (hr|heart)"
SLEEP_LENGTH = (
    r"^(total )?(sleep (duration|minutes|hours|time)|(total )?minutes asleep|tst)( \w+)?$"
)
SUMMED = r"step|calor|kcal|distance|minutes|duration|seconds|count|\bnum\b|floors|unlocks|calls"
COUNTED = r"count|\bn(um|umber)?\b|calls|\bsms\b|hours|\bh\b|min(ute)?s?\b|floors|awakenings|step"
LENGTH = r"hours|\bh(rs?)?\b|min(ute)?s?\b|duration|time|latency|\b(waso|tst)\b"
NOT_SUMMED = r"mean|avg|average|rate|per minute|max|\bmin\b|\bvar\b|\bstd\b"

WORSE_HIGH = (
    r"anxi|stress|depress|\bsad|lonel|tired|fatigue|angry|anger|annoy|irrita|negative|panic|worr"
    r"|\bpain|tense|nervous|afraid|fear|guilt|\bdown\b|hopeless|ruminat|crav|paranoi|voices|upset"
    r"|phobi|\bharm|suicid|\b(phq|gad|pss|bdi|stai|ces ?d)\b|unhappy|insomnia"
    r"|sleep(y|iness)|sore|exhaust|overwhelm|frighten|scared"
)
WORSE_LOW = (
    r"mood|happy|happi|positive|calm|relax|cheer|content|well ?being|hope|satisf|rested|quality"
    r"|slept|energ(y|etic)(?! (burn|expend))|valence|motivat|feeling|affect|concentrat|enjoy"
)
SELF_HARM = r"suicid|self ?(harm|injur)|better off dead|(hurt|harm|kill)(ing)? (your|my)self"
DEVICE_MADE = r"fitbit|garmin|oura|whoop|empatica|withings|\bpolar\b|^phone |body battery"
# What a file's or a column's name says of where its values came from.
FROM_DEVICE = rf"{DEVICE_MADE}|watch|wrist|\b(ring|band)\b|tracker|wearable|sensor|device|actigra"
FROM_PERSON = (
    r"\b(ema|esm|diary|diaries|surveys?|questionnaires?|self|reported|perceived|subjective"
    r"|ratings?|check ?ins?|journal)\b|^(how|what|did|do|were|have) "
)
# States that devices also score, and the words of such a score.
ALSO_SENSED = r"stress|quality|energy|readiness|recovery|rested|strain"
SCORED = r"\b(score|index|avg|average|mean|max|high|low|medium|duration|seconds|minutes|percent)"
ONLY_SENSED = r"step|heart|\b(hr|rhr|hrv|bpm|spo2|sdnn|eda|temp)\b|rmssd|temperature|unlock|enmo"

ANSWER_SCALES = (
    PHQ_RESPONSES,
    PSS_RESPONSES,
    PANAS_RESPONSES,
    ("not at all", "a little", "moderately", "quite a bit", "extremely"),
    ("not at all", "slightly", "moderately", "very", "extremely"),
    ("not at all", "a little bit", "somewhat", "quite a bit", "very much"),
    ("not at all", "a little", "somewhat", "a lot"),
    ("never", "rarely", "sometimes", "often", "always"),
    ("none", "mild", "moderate", "severe", "very severe"),
    ("very bad", "bad", "neutral", "good", "very good"),
    ("very poor", "poor", "fair", "good", "very good", "excellent"),
    ("very low", "low", "medium", "high", "very high"),
    ("strongly disagree", "disagree", "neutral", "agree", "strongly agree"),
    ("strongly disagree", "disagree", "neither agree nor disagree", "agree", "strongly agree"),
)
NO_ANSWER = (
    *("missing", "skipped", "refused", "declined", "unknown", "no answer", "no response", "none"),
    *("don't know", "prefer not to say", "prefer not to answer", "not applicable", "no data", "?"),
)
# A few words of each item, for tables whose headers are the questions.
WORDINGS = {
    "phq": (
        *("little interest", "down depressed", "falling or staying asleep", "little energy"),
        *("poor appetite", "bad about yourself", "trouble concentrating", "speaking so slowly"),
        "better off dead",
    ),
    "gad": (
        *("nervous anxious", "control worrying", "worrying too much", "trouble relaxing"),
        *("so restless", "easily annoyed", "something awful"),
    ),
}
PANAS_POSITIVE = (1, 3, 5, 9, 10, 12, 14, 16, 17, 19)
PANAS = (
    *("interested", "distressed", "excited", "upset", "strong", "guilty", "scared", "hostile"),
    *("enthusiastic", "proud", "irritable", "alert", "ashamed", "inspired", "nervous"),
    *("determined", "attentive", "jittery", "active", "afraid"),
)


@lru_cache(maxsize=1 << 16)
def split_name_into_words(name: str) -> str:
    """A name as plain words: minutesAsleep and MINUTES_ASLEEP are both "minutes asleep"."""
    spaced = re.sub(
        r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z]{3})(?=\d+(\b|_))(?<![Ss][Pp][Oo])", " ", name
    )
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def matches_name_pattern(pattern: str, name: str) -> bool:
    return bool(re.search(pattern, split_name_into_words(name)))


def guess_concept(name: str) -> str | None:
    return next(
        (concept for concept, pattern in CONCEPTS.items() if matches_name_pattern(pattern, name)),
        None,
    )


def guess_worse_end(name: str) -> str | None:
    """Which end of a self-report is worse, if its name is one of a mental state."""
    if matches_name_pattern(DEVICE_MADE, name):
        return None
    return (
        "high"
        if matches_name_pattern(WORSE_HIGH, name)
        else "low"
        if matches_name_pattern(WORSE_LOW, name)
        else None
    )
