"""The paper's data sets, and the copies in which each can be on disk."""

import dataclasses

from pgma_tf.data.download import Download


@dataclasses.dataclass(frozen=True)
class Copy:
    """One set of files that holds a data set."""

    name: str
    folder: str  # Under the data folder.
    files: tuple[str, ...]  # Each may also be there with ".gz" added.
    builder: str  # A class in builders.py.
    class_names: tuple[str, ...]
    paper_rows: int | None  # Training rows if this is the paper's data; None if it never is.
    downloads: tuple[Download, ...] = ()
    validation_share: float | None = 0.3  # Of the test split; None if it has a file of its own.
    homepage: str = ""  # For a manual download.


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


_MNIST_SHA256 = {
    "train-images-idx3": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    "train-labels-idx1": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    "t10k-images-idx3": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
}
_MNIST = {f"{stem}-ubyte.gz": sha256 for stem, sha256 in _MNIST_SHA256.items()}
DIGITS = _names("0 1 2 3 4 5 6 7 8 9")
CIFAR10 = _names("airplane automobile bird cat deer dog frog horse ship truck")
DBPEDIA = _names(
    "Company EducationalInstitution Artist Athlete OfficeHolder MeanOfTransportation Building "
    "NaturalPlace Village Animal Plant Album Film WrittenWork"
)
HEADLINES = _names(
    "finance realty stocks education science society politics sports game entertainment"
)
CNEWS = {  # The label in the file, and its name in reports.
    "体育": "sports",
    "财经": "finance",
    "房产": "realty",
    "家居": "home",
    "教育": "education",
    "科技": "science",
    "时尚": "fashion",
    "时政": "politics",
    "游戏": "game",
    "娱乐": "entertainment",
}

# The first copy of a data set is the one to download or to ask for.
CATALOG: dict[str, tuple[Copy, ...]] = {
    "mnist": (
        Copy(
            name="official",
            folder="mnist",
            files=tuple(_MNIST),
            builder="Mnist",
            class_names=DIGITS,
            paper_rows=60000,
            downloads=tuple(
                Download(f"https://storage.googleapis.com/cvdf-datasets/mnist/{name}", sha256)
                for name, sha256 in _MNIST.items()
            ),
        ),
    ),
    "cifar10": (
        Copy(
            name="official",
            folder="cifar10",
            files=("cifar-10-binary.tar.gz",),
            builder="Cifar10",
            class_names=CIFAR10,
            paper_rows=50000,
            downloads=(
                Download(
                    "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
                    "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
                ),
            ),
        ),
        Copy("jpeg", "cifar10", ("cifar10-jpeg.tar.xz",), "Cifar10Jpeg", CIFAR10, paper_rows=None),
    ),
    "dbpedia": (
        Copy(
            name="csv",
            folder="dbpedia_csv",
            files=("train.csv", "test.csv"),
            builder="Dbpedia14",
            class_names=DBPEDIA,
            paper_rows=560000,
            downloads=(
                Download(
                    "https://s3.amazonaws.com/fast-ai-nlp/dbpedia_csv.tgz",
                    "42db5221ddedddb673a4cabcc5f3a7d869714c878bcfe4ba94b29d14aa38e417",
                    members=("dbpedia_csv/train.csv", "dbpedia_csv/test.csv"),
                ),
            ),
            validation_share=1 / 7,
        ),
    ),
    "thucnews": (
        Copy(
            name="cnews",
            folder="cnews",
            files=("cnews.train.txt", "cnews.val.txt", "cnews.test.txt"),
            builder="ThucnewsArticles",
            class_names=tuple(CNEWS.values()),
            paper_rows=50000,
            validation_share=None,
            homepage="http://thuctc.thunlp.org/",
        ),
        Copy(
            name="headlines",
            folder="THUCNews/data",
            files=("train.txt", "dev.txt", "test.txt"),
            builder="ThucnewsHeadlines",
            class_names=HEADLINES,
            paper_rows=None,
            validation_share=None,
        ),
    ),
}
