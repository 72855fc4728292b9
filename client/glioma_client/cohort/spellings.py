"""The usual ways to write a label. Only a whole cell counts: "R132H negative" is no mutation."""

import re

CODELETION = "codeletion"
CODELETION_CLASSES = ("codeleted", "intact")

# Not "none" or "-": in a column of mutations those may mean wildtype.
_UNKNOWN = re.compile(
    r"|\?+|--+|-1([.,]0+)?|#?n[/.]?a\.?|<na>|nan|null|unk(nown)?|missing|indeterminate"
    r"|nos|nec|nos ?/ ?nec"
    r"|not[ _](available|applicable|reported|tested|done|evaluated|known|assessed|performed)"
)
_GENE = r"idh ?(1 2|1|2)?"
_CHANGE = r"(p )?(r|arg) ?(132|140|172)([cghklmqstvw]|his|cys|gly|ser|leu|lys|met|trp|gln|thr)?"
_MUTANT = rf"({_GENE} ?)?((mutant|mutated|mutation|mut|mt)( nos| {_CHANGE})?"
_MUTANT += rf"|{_CHANGE}( mutant| mutation| mutated)?)"
_WILDTYPE = rf"({_GENE} ?)?(wt|wild ?type?|wild|(non ?|not |un)(mutant|mutated)|no mutation)"
_ARMS = r"(1p ?19q )?"
_CODELETED = rf"{_ARMS}co ?del(eted|etion)?"
_INTACT = rf"{_ARMS}(intact|retained|(non ?|not |no )co ?del(eted|etion)?)"
_KIND = r"((diffuse|anaplastic) )?"
_GRADE = r"( (cns )?(who )?(grade )?([234]|ii|iii|iv))?"
_AFTER = rf"( anaplastic)?{_GRADE}"
_SPELLINGS = {
    "idh": {
        "mutant": rf"{_MUTANT}|idhm|idh ?mut (non )?codel",
        "wildtype": _WILDTYPE,
    },
    "subtype": {
        "astrocytoma": rf"a|{_KIND}astro(cytoma)?{_AFTER}( {_MUTANT})?( {_INTACT})?{_GRADE}"
        r"|idh ?mut non codel",
        "oligodendroglioma": rf"o|idh ?mut codel|{_KIND}oligo(dendroglioma)?{_AFTER}"
        rf"( {_MUTANT})?( and)?( {_CODELETED})?{_GRADE}",
        "glioblastoma": rf"g|(gbm?|glioblastoma( multiforme)?){_GRADE}( {_WILDTYPE})?{_GRADE}",
    },
    "grade": {"LGG": r"low(er)?( grade)?( glioma)?", "HGG": r"high( grade)?( glioma)?"},
    CODELETION: {"codeleted": _CODELETED, "intact": _INTACT},
    "split": {"train": "training", "validation": "val|valid", "test": "testing"},
}
_NO_SUBTYPE = re.compile(
    rf"{_KIND}(astrocytoma {_WILDTYPE}|glioblastoma {_MUTANT}|oligoastrocytoma( nos)?"
    rf"|mixed glioma|(astrocytoma|oligodendroglioma|glioblastoma) (nos|nec)){_GRADE}"
)
_DASH = r"[-\u2010-\u2015\u2212]"
# Any mark but plain punctuation, or a dash that joins no two words.
_SIGN = re.compile(rf"""(?!{_DASH})[^\w\s,.;:/&°()\[\]'"]|^\W*{_DASH}|{_DASH}(?!\s*\w)""")


def words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def plain(cell: str) -> str:
    """For comparing cells. A column of codes with gaps is often saved as 1.0 and 0.0."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", " ".join(cell.casefold().split()))


def is_unknown(cell: str) -> bool:
    return bool(_UNKNOWN.fullmatch(plain(cell).strip("[]'")))


def is_no_subtype(cell: str) -> bool:
    """A real diagnosis, but none of WHO 2021's three."""
    return bool(_NO_SUBTYPE.fullmatch(words(cell)))


def meaning(cell: str, column: str, classes: tuple[str, ...]) -> str | None:
    for name in classes:
        if plain(cell) == plain(name):
            return name
    # A sign or a question mark changes the meaning, as in "R132H-" and "GBM?".
    if not _SIGN.search(cell):
        for name, pattern in _SPELLINGS.get(column, {}).items():
            if name in classes and re.fullmatch(pattern, words(cell)):
                return name
    return None


def who_2021(idh: str | None, codeletion: str | None) -> str | None:
    if idh == "mutant" and codeletion:
        return "oligodendroglioma" if codeletion == "codeleted" else "astrocytoma"
    return "glioblastoma" if idh == "wildtype" else None
