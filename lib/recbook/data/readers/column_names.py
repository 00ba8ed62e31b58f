"""The conventional column names of each role."""

import re
from collections.abc import Iterable, Mapping, Sequence

from recbook.data.readers.options import ITEM_ROLES, RATING_ROLES, Options

# For each role, groups of space-separated normalized names. An earlier group has priority over a later one.
type NameGroups = Mapping[str, tuple[str, ...]]

RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$", re.IGNORECASE)
_ITEM_IDS = "itemid itemidx iid movieid filmid productid bookid songid trackid artistid gameid articleid isbn asin sku"
# These rank below the names above, because a table of songs or books may have them as attributes.
_OTHER_ITEM_IDS = (
    "jokeid placeid businessid animeid recipeid videoid newsid venueid locationid poiid appid gmapid restaurantid "
    "hotelid courseid beerid stockcode"
)
_ITEM_TYPES = "movie film product book song track game"
RATING_NAMES: NameGroups = {
    "user": ("userid useridx uid", "user", "customerid visitorid reviewerid memberid", "customer username"),
    "item": ("parentasin", _ITEM_IDS, "item", _OTHER_ITEM_IDS, _ITEM_TYPES, "title artist"),
    "rating": (
        "rating ratings",
        "stars score overall bookrating movierating userrating",
        "plays playcount count weight",
        "counts clicks views listens",
    ),
    "timestamp": (
        "timestamp",
        "ts datetime ratedat createdat unixreviewtime",
        "time date",
        "eventtime eventdate invoicedate tdat",
    ),
}
# Item attributes in a table of ratings.
ATTRIBUTE_NAMES: NameGroups = {
    "title": ("title", "movietitle filmtitle booktitle itemtitle moviename itemname productname"),
    "genres": ("genres genre",),
    "year": ("releaseyear",),
}
# Shorter names are unambiguous in a table that describes only items.
ITEM_NAMES: NameGroups = {
    "item": ("parentasin", _ITEM_IDS, "item", "id", _OTHER_ITEM_IDS, _ITEM_TYPES),
    "title": (*ATTRIBUTE_NAMES["title"], "name", _ITEM_TYPES),
    "genres": (*ATTRIBUTE_NAMES["genres"], "categories category class"),
    "year": ("year releaseyear", "releasedate released"),
}


def normalize_name(name: object) -> str:
    """Remove case, punctuation and RecBole's type suffix from a column name."""
    return re.sub(r"[\W_]", "", RECBOLE_TYPE.sub("", str(name)).casefold())


def is_conventional_name(role: str, name: object) -> bool:
    """Return whether `name` is a conventional name for `role` in a table of ratings."""
    return normalize_name(name) in " ".join(RATING_NAMES[role]).split()


def is_specified(option: object) -> bool:
    """Return whether the option of a role specifies a column. Index 0 does, although it equals False."""
    return option is not None and option is not False


def is_header_row(cells: Sequence[str], options: Options) -> bool:
    """Return whether `cells` name the user and the item column or, in their own tables, the id or two known columns."""
    if options.roles != RATING_ROLES:
        id_role, names = options.roles[0], [cell for cell in cells if cell]
        id_names = {role: ("id", *RATING_NAMES.get(role, ())[:2]) for role in options.roles}
        if len(names) > 1 and id_role in _find_roles(names[:1], options, id_names):
            return True
        return options.roles == ITEM_ROLES and sum(bool(_find_roles([name], options, ITEM_NAMES)) for name in names) > 1
    return {"user", "item"} <= _find_roles(cells, options, RATING_NAMES)


def has_default_order(names: Sequence[object], options: Options) -> bool:
    """Return whether the columns `names` are user, item and optionally rating and timestamp, in that order."""
    if options.roles != RATING_ROLES or options.variables is not None or not 2 <= len(names) <= len(RATING_ROLES):
        return False
    for index, (name, (role, option)) in enumerate(zip(names, options.requested_columns.items(), strict=False)):
        is_positional = str(option if is_specified(option) else name) == str(index)
        if not is_positional and role not in _find_roles([name], options, RATING_NAMES):
            return False
    return True


def _find_roles(cells: Iterable[object], options: Options, name_groups: NameGroups) -> set[str]:
    """Return the roles whose requested name, or else one of whose conventional names, is among `cells`."""
    names = {name for name in map(normalize_name, cells) if not name.isdecimal()}
    return {
        role
        for role, option in options.requested_columns.items()
        if names.intersection([normalize_name(option)] if is_specified(option) else " ".join(name_groups[role]).split())
    }
