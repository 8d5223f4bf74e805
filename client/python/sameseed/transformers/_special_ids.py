"""Keeping a config's special token ids within its vocabulary."""

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from sameseed.transformers._fields import Fields, Place, at, sections

_ID = re.compile(r"(.*?)_(token_id|token_index|id)|(bos|eos|pad|unk|mask)_index")
_NOT_A_TOKEN = re.compile(r".*(layer|lang|spkr|speaker)_id")
_LISTS = re.compile(r".*suppress_tokens")
BYTES = 256


def role_of(key: str) -> str | None:
    """Such as "eos" or "image", for a field that holds a token's id."""
    found = None if _NOT_A_TOKEN.fullmatch(key) else _ID.fullmatch(key)
    return found and (found[1] or found[3])


def _numbers(value: Any) -> list[int]:
    return [each for each in (value if isinstance(value, list) else [value]) if type(each) is int]


def _owner(fields: Fields, place: Place, text: Place) -> Place:
    """The section whose vocabulary the ids at a place are from."""
    outwards = (place[:end] for end in range(len(place), 0, -1))
    return next((each for each in outwards if "vocab_size" in at(fields, each)), text)


def ids_in(fields: Fields, text: Place, owner: Place) -> Iterator[tuple[str, int]]:
    """The role and id of each special token of one vocabulary. Its own section comes first."""
    for place, section in sorted(sections(fields), key=lambda each: each[0] != owner):
        if _owner(fields, place, text) == owner:
            for key in sorted(section):
                if role := role_of(key):
                    yield from ((role, number) for number in _numbers(section[key]))


def moves_for(ids: list[tuple[str, int]], size: int, wanted: Mapping[str, int]) -> dict[int, int]:
    """New ids for those that do not fit. `wanted` has a tokenizer's own, by role.

    The end token takes the lowest free id, and the others the highest, which leaves the bytes of
    our tokenizer where they are.
    """
    firsts = dict(reversed(ids))
    fixed = {firsts.get(role) for role in ("eos", "bos", "pad")}
    moves = {firsts[role]: new for role, new in wanted.items() if firsts.get(role, 0) >= size}
    if firsts.get("eos", 0) >= size:
        moves.setdefault(firsts["eos"], next(n for n in itertools.count() if n not in fixed))
    taken = {number for _, number in ids} | {*moves.values()}
    free: Iterator[int] = (number for number in range(size - 1, -1, -1) if number not in taken)
    # Where the bytes need nearly every id, the end token stands in.
    end = moves.get(firsts.get("eos", 0), firsts.get("eos", 0))
    free = free if not BYTES < size <= BYTES + 2 else iter(())
    for number in sorted({n for _, n in ids if n >= size and n not in moves}, reverse=True):
        moves[number] = next(free, end)
    return moves


def move_ids(section: Fields, moves: Mapping[int, int], size: int) -> Fields:
    """The fields of a section that change."""
    changed: Fields = {}
    for key, value in section.items():
        if role_of(key) and any(number in moves for number in _numbers(value)):
            new = list(dict.fromkeys(moves.get(number, number) for number in _numbers(value)))
            changed[key] = new if isinstance(value, list) else new[0]
        elif _LISTS.fullmatch(key) and any(number >= size for number in _numbers(value)):
            changed[key] = [number for number in value if number < size]
    return changed


def fitted_ids(
    before: Fields, after: Fields, text: Place, wanted: Mapping[str, int] | None
) -> Iterator[tuple[Place, Fields]]:
    """The changes to each section of a config whose vocabulary is now smaller.

    With `wanted`, a tokenizer comes with it, and so the text's ids must fit in any case.
    """
    for place, section in sections(after):
        owner = _owner(after, place, text)
        size, old = (at(each, (*owner, "vocab_size")) for each in (after, before))
        has_tokenizer = wanted is not None and owner == text
        if type(size) is int and (has_tokenizer or (type(old) is int and size < old)):
            moves = moves_for(list(ids_in(after, text, owner)), size, wanted or {})
            changed = move_ids(section, moves, size)
            # Two roles may have had one id, and have different ones in the tokenizer.
            own = {f"{role}_token_id": new for role, new in (wanted or {}).items()}
            yield place, changed | {k: own[k] for k in own if type(changed.get(k)) is int}
