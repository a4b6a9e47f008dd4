"""Feature blocks that come from tables: a data set's metadata, or a user's DataFrame."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from skinnb.data.dataset import Dataset, format_list
from skinnb.data.ids import strip_extension
from skinnb.data.names import normalise_cell, normalise_heading, normalise_label, normalise_name
from skinnb.data.tables import LABEL_HEADING, ColumnOptions, read_tables
from skinnb.errors import InputError, format_option
from skinnb.models.extractors import Extractor

_AGE_HEADINGS = ("age", "age_approx", "age_approximate")  # as ISIC's data sets spell it


@dataclass(frozen=True)
class MetadataFeatures(Extractor):
    """Columns of a data set's tables, such as age and sex, as a feature block of a :class:`Method`.

    Inside each fold, a missing number gets the training mean, and categories are one-hot encoded.
    An empty cell and "unknown" are missing values. Categories ignore case. A category that no
    training image has is ignored with a warning, or refused if most new images have such a one.

    Parameters
    ----------
    columns : list of str
        ``"age"`` also finds ISIC's ``age_approx`` and ``age_approximate``. A column of classes is
        refused.
    categorical : list of str, optional
        All the columns that hold categories. By default, those that hold text.
    name : str
        The block's name in reports.

    Examples
    --------
    >>> import skinnb as sk
    >>> sk.Method(["modern", MetadataFeatures(["age", "sex"])]).block_names
    ['modern', 'metadata']
    """

    columns: Sequence[str]
    _: KW_ONLY
    categorical: Sequence[str] | None = None
    name: str = "metadata"
    # The categories of the training images, so that another spelling is noticed.
    _categories: Mapping[str, list[str]] = field(default_factory=dict, compare=False, repr=False)
    default_masks = None

    def __post_init__(self) -> None:
        for name in ("columns", "categorical"):  # A block is hashed.
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))
        if not self.columns or not set(self.categorical or ()) <= set(self.columns):
            raise InputError(
                f"`columns` must not be empty, and must include `categorical`, got {self.columns} "
                f"and {self.categorical}."
            )

    def get_names(self) -> list[str]:
        return list(self.columns)

    def extract(self, image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        raise TypeError(f"The block {self.name!r} is read from a table, and not from an image.")

    def read(self, datasets: Sequence[Dataset]) -> pd.DataFrame:
        """Return a row for each case of ``datasets``. The first sets the columns' types."""
        for dataset in datasets:
            _refuse_label_columns(f"The block {self.name!r}", self.columns, dataset.label_columns)
        return self._read_rows(datasets)

    def _read_rows(self, datasets: Sequence[Dataset]) -> pd.DataFrame:
        frames = []
        for dataset in filter(None, datasets):
            frames.append(cells := self.read_cells(dataset))
            for name in _list_text_columns(cells):
                if cells[name].isin([""]).all():
                    raise InputError(f"No image of {dataset.name} has a value for {name!r}.")
        schema = self.infer_schema(frames[0])
        return pd.concat(map(schema.parse, frames), ignore_index=True)

    def read_cells(self, dataset: Dataset) -> pd.DataFrame:
        """Return the unparsed cells of each case of ``dataset``."""
        headings = {name: _find_heading(dataset, name) or name for name in self.columns}
        return pd.DataFrame({name: dataset.column(each) for name, each in headings.items()})

    def infer_schema(self, cells: pd.DataFrame) -> "MetadataFeatures":
        """Return a block without data, which parses any row as it does these ``cells``."""
        categorical = self.categorical
        if categorical is None:
            categorical = [
                name for name in _list_text_columns(cells) if _is_categorical(cells[name])
            ]
        categories = {
            name: sorted(_normalise(cells[name]).dropna().unique()) for name in categorical
        }
        return MetadataFeatures(
            self.columns, categorical=categorical, name=self.name, _categories=categories
        )

    def parse(self, cells: pd.DataFrame, *, check_categories: bool = True) -> pd.DataFrame:
        """Return ``columns`` as floats and categories, with NaN for a missing value."""
        if absent := [name for name in self.columns if name not in cells]:
            raise InputError(
                f"The model needs the columns {format_list(absent, 5)} of its block {self.name!r}. "
                "Pass each image's values as `metadata`, with None for a missing one."
            )
        frame = cells[self.get_names()].reset_index(drop=True)
        for name in dict.fromkeys([*_list_text_columns(frame), *self._categories]):
            values = _normalise(frame[name])
            if name not in self._categories:
                values = _require_numbers(values)
            elif check_categories:
                _check_categories(values.dropna(), self._categories[name])
            frame = frame.assign(**{name: values})
        numbers = frame.drop(columns=list(self._categories))
        if not all(dtype in (np.float32, np.float64) for dtype in set(numbers.dtypes)):
            frame = frame.astype(dict.fromkeys(numbers, float))
        for name in numbers.columns[np.isinf(frame[numbers.columns].to_numpy(float)).any(axis=0)]:
            raise InputError(f"The column {name!r} has an infinite value. Replace it with NaN.")
        return frame


@dataclass(frozen=True, kw_only=True)
class TableFeatures(MetadataFeatures):
    """The columns of a ``table`` that is indexed by image id."""

    table: pd.DataFrame = field(compare=False, repr=False)
    table_id: int = field(repr=False)  # Blocks of one DataFrame are equal, and are read once.

    @classmethod
    def from_frame(cls, table: pd.DataFrame) -> Self:
        ids = pd.Index([strip_extension(str(each)) for each in table.index])
        if not ids.is_unique:
            raise InputError(f"A feature table has several rows for {ids[ids.duplicated()][0]!r}.")
        indexed = pd.DataFrame(table).set_axis(ids).rename(columns=str)
        return cls(list(indexed), name="table", table=indexed, table_id=id(table))

    def read(self, datasets: Sequence[Dataset]) -> pd.DataFrame:
        ids = pd.Index([case.image_id for dataset in datasets for case in dataset])
        if not ids.is_unique:
            raise InputError(
                f"Both data sets have an image {ids[ids.duplicated()][0]!r}, so its row of the "
                "feature table is ambiguous. Rename the images of one."
            )
        return self._read_rows(datasets)  # A DataFrame may hold the label, as a positive control.

    def read_cells(self, dataset: Dataset) -> pd.DataFrame:
        ids = [case.image_id for case in dataset]
        if absent := [each for each in ids if each not in self.table.index]:
            remedy = "Index it by image id, and add rows of NaN for images without values."
            if all((each.lstrip("0") or "0") in self.table.index for each in absent):
                remedy = (
                    "Its ids have lost their leading zeros. Read them as text, as with "
                    "`dtype={'image_id': str}` in `pd.read_csv`."
                )
            raise InputError(
                f"A feature table has no row for {len(absent)} images in {dataset.name}: "
                f"{format_list(absent, 3)}. {remedy}"
            )
        return self.table.loc[ids]


def read_feature_table(path: Path, label_columns: Sequence[str] = ()) -> pd.DataFrame:
    """Read a CSV file or workbook with a column of image ids, and a feature in each other one."""
    tables = [table for table in read_tables(path, ColumnOptions()) if table.has_header]
    if len(tables) != 1:
        raise InputError(f"{path} needs a header and image ids in one sheet, got {len(tables)}.")
    (table,) = tables
    if len(table.header) < 2:
        raise InputError(f"{path} has image ids, but no column of features.")
    _refuse_label_columns(str(path), table.header, label_columns)

    def read_column(column: int) -> pd.Series:
        try:
            return pd.Series(np.array(table.get_cells(column), float), name=table.header[column])
        except ValueError:
            return pd.Series(table.read_values(column), name=table.header[column])

    columns = [read_column(column) for column in range(len(table.header))]
    del columns[table.id_column]
    return pd.concat(columns, axis=1).set_axis(table.ids)


def read_block_cells(
    blocks: Sequence[MetadataFeatures], dataset: Dataset, table: pd.DataFrame | None
) -> pd.DataFrame:
    """Return the cells that a model's ``blocks`` need, from ``table`` or else ``dataset``."""
    frames = [pd.DataFrame(index=range(len(dataset)))]
    if table is not None:
        if not blocks:
            raise InputError("The model would ignore `table` (--feature-table). Omit it.")
        frames.append(TableFeatures.from_frame(table).read_cells(dataset).reset_index(drop=True))
    given_names = set(frames[-1])
    for block in blocks:
        if absent := [name for name in block.columns if name not in given_names]:
            if block.name == "table":
                raise InputError(
                    f"The model needs `table` (--feature-table), with {format_list(absent, 5)}."
                )
            if unknown := [name for name in absent if not _find_heading(dataset, name)]:
                raise InputError(
                    f"The model needs the columns {format_list(unknown, 5)}, which no table of "
                    f"{dataset.name} has. Pass a table with them as --metadata to `skinnb "
                    f"predict`, or elsewhere as {format_option('labels')}."
                )
            frames.append(MetadataFeatures(absent).read_cells(dataset))
    return pd.concat(frames, axis=1)


def _find_heading(dataset: Dataset, name: str) -> str | None:
    headings = (name, *_AGE_HEADINGS) if name in _AGE_HEADINGS else (name,)
    return next(filter(dataset.has_column, headings), None)


def _refuse_label_columns(source: str, names: Sequence[str], label_columns: Sequence[str]) -> None:
    """Raise InputError if one of ``names`` is in ``label_columns``, or is a heading of classes."""
    label_keys = set(map(normalise_label, label_columns))
    for name in names:
        if normalise_label(name) in label_keys or LABEL_HEADING.fullmatch(normalise_heading(name)):
            raise InputError(
                f"{source} has the column {name!r}, which may be the class itself and would leak "
                "it. Remove the column, or rename it if it is a feature."
            )


def _check_categories(values: pd.Series, categories: list[str]) -> None:
    """Warn of ``values`` that are not in ``categories``, or raise InputError if most are not."""
    unseen = values[~values.isin(categories)]
    if unseen.empty:
        return
    problem = (
        f"No training image has {format_list(sorted(set(unseen)), 5)} in the column "
        f"{values.name!r}. They have {format_list(categories, 10)}."
    )
    if len(unseen) > len(values) / 2:
        raise InputError(f"{problem} Use the same categories, or mark these values as missing.")
    warnings.warn(f"{problem} Values ignored: {len(unseen)} of {len(values)}.", stacklevel=1)


def _list_text_columns(cells: pd.DataFrame) -> list[str]:
    return [name for name, dtype in cells.dtypes.items() if not is_numeric_dtype(dtype)]


def _normalise(cells: pd.Series) -> pd.Series:
    """Return ``cells`` as lower-case text, with NaN for a missing value."""
    text = ["" if pd.isna(cell) else normalise_cell(normalise_name(str(cell))) for cell in cells]
    values = [np.nan if each in ("", "unknown") else each for each in text]
    return pd.Series(values, name=cells.name, dtype=object)


def _parse_numbers(values: pd.Series) -> pd.Series:
    """Return NaN for what is no number. A comma may be the decimal mark."""
    text = values.map(lambda each: each.replace(",", "."), na_action="ignore")
    return pd.to_numeric(text, errors="coerce").astype(float)


def _is_categorical(cells: pd.Series) -> bool:
    """Return False if most distinct values are numbers, so that "85+" among ages is refused."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return True
    return bool(_parse_numbers(_normalise(cells).dropna().drop_duplicates()).isna().mean() >= 0.5)


def _require_numbers(values: pd.Series) -> pd.Series:
    numbers = _parse_numbers(values)
    for value in values[values.notna() & numbers.isna()]:
        raise InputError(
            f"The column {values.name!r} must hold numbers, got {value!r}. Correct it, or mark the "
            "column as `categorical`."
        )
    return numbers
