"""The datasets that can be generated or fetched. This module must not import numpy, because `--help` lists them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GeneratedSet:
    row_count: int
    feature_count: int
    label_count: int
    unknown_rate: float
    original: str  # the dataset whose statistics it matches


@dataclass(frozen=True)
class PublicSet:
    """`files` maps each local name to its path under `base_url`."""

    row_count: int
    feature_count: int
    label_count: int
    credit: str
    collection: str
    files: dict[str, str]

    @property
    def base_url(self) -> str:
        return COLLECTIONS[self.collection]


GENERATED_SETS = {
    "triclass": GeneratedSet(1500, 2, 8, 0, "the toy set of Whiting and Ventura"),
    "classoverlap": GeneratedSet(1500, 2, 8, 0, "the toy set of Whiting and Ventura"),
    "darci-like": GeneratedSet(2101, 102, 211, 0.953, "DARCI, of Norton, Heath and Ventura"),
}

_GITHUB_URL = "https://raw.githubusercontent.com"
COLLECTIONS = {
    "Mulan": f"{_GITHUB_URL}/tsoumakas/mulan/43f6389095ad71984264db4387a8074b22bc7d4a/data/multi-label",
    "MEKA": f"{_GITHUB_URL}/Waikato/meka/f9ffe231e06ebaa75b4a95c5cdeb737419731621/src/main/data",
}


def _list_mulan_files(name: str, *suffixes: str) -> dict[str, str]:
    files = [f"{name}{suffix}.arff" for suffix in suffixes or [""]] + [f"{name}.xml"]
    return {file_name: f"{name}/{file_name}" for file_name in files}


_COREL_FILES = {"corel5k.arff": "corel5k/Corel5k-sparse.arff", "corel5k.xml": "corel5k/Corel5k.xml"}
_MUSIC_FILES = {file_name: file_name for file_name in ("Music.arff", "Music_missing_classes.arff")}
_EMOTIONS_CREDIT = "Trohidis, Tsoumakas, Kalliris and Vlahavas, 2008"
PUBLIC_SETS = {
    "bibtex": PublicSet(7395, 1836, 159, "Katakis, Tsoumakas and Vlahavas, 2008", "Mulan", _list_mulan_files("bibtex")),
    "birds": PublicSet(645, 260, 19, "Briggs et al., 2013", "Mulan", _list_mulan_files("birds", "-train", "-test")),
    "corel5k": PublicSet(5000, 499, 374, "Duygulu, Barnard, de Freitas and Forsyth, 2002", "Mulan", _COREL_FILES),
    "delicious": PublicSet(
        16105, 500, 983, "Tsoumakas, Katakis and Vlahavas, 2008", "Mulan", _list_mulan_files("delicious")
    ),
    "emotions": PublicSet(593, 72, 6, _EMOTIONS_CREDIT, "Mulan", _list_mulan_files("emotions")),
    "enron": PublicSet(
        1702, 1001, 53, "the UC Berkeley Enron Email Analysis Project", "Mulan", _list_mulan_files("enron")
    ),
    "genbase": PublicSet(
        662, 1186, 27, "Diplaris, Tsoumakas, Mitkas and Vlahavas, 2005", "Mulan", _list_mulan_files("genbase")
    ),
    "medical": PublicSet(978, 1449, 45, "Pestian et al., 2007", "Mulan", _list_mulan_files("medical")),
    "music": PublicSet(592, 71, 6, _EMOTIONS_CREDIT, "MEKA", _MUSIC_FILES),
    "scene": PublicSet(
        2407, 294, 6, "Boutell, Luo, Shen and Brown, 2004", "Mulan", _list_mulan_files("scene", "-train", "-test")
    ),
    "yeast": PublicSet(
        2417, 103, 14, "Elisseeff and Weston, 2001", "Mulan", _list_mulan_files("yeast", "", "-train", "-test")
    ),
}
