"""Assignment of classes, splits and groups to images, from their tables and directories."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from skinnb.data.columns import NO_SPLIT, read_classes, read_groups, read_splits
from skinnb.data.dataset import Dataset, format_list
from skinnb.data.ids import ImageIndex
from skinnb.data.layout import IMAGE_SUFFIXES, File, find_class_levels, select_named_directories
from skinnb.data.names import choose_spellings, make_group_key, normalise_label, parse_split
from skinnb.data.sheets import TABLE_SUFFIXES
from skinnb.data.tables import LABEL_HEADING, ColumnOptions, Table, read_tables
from skinnb.errors import InputError, format_option

PUBLISHER_TABLE = re.compile(
    r"ph2_dataset.*|ham10000_metadata.*|(isic|isbi|milk10k).*groundtruth.*"
)

_USER_TABLE = re.compile(r"labels")
_ROBOFLOW_TABLE = re.compile(r"_classes")
_METADATA_TABLE = re.compile(r".*metadata.*|isic.*lesiongroupings.*")
_DIRECTORY_LEVEL = re.compile(r"folder ([1-9])")


def find_tables(files: Iterable[File], stem: re.Pattern[str]) -> list[Path]:
    """Return the tables among ``files`` whose lower-case name matches ``stem``."""
    paths = (file.path for file in files if file.path.suffix.lower() in TABLE_SUFFIXES)
    return [path for path in paths if stem.fullmatch(path.stem.lower())]


def attach_labels(
    dataset: Dataset,
    files: Sequence[File],
    labels: Path | None,
    options: ColumnOptions,
    *,
    groups_only: bool = False,
) -> Dataset:
    """Return ``dataset`` with the classes, splits and groups that ``files`` and ``labels`` state.

    ``groups_only`` reads no classes, and no splits from tables.
    """
    published_paths = find_tables(files, PUBLISHER_TABLE)
    label_paths = [labels] if labels else published_paths or find_tables(files, _USER_TABLE)
    label_paths = label_paths or find_tables(files, _ROBOFLOW_TABLE)
    other_paths = dict.fromkeys(published_paths + find_tables(files, _METADATA_TABLE))
    resolved_paths = {path.resolve() for path in label_paths}
    metadata_paths = [path for path in other_paths if path.resolve() not in resolved_paths]

    directories = dict(files)
    directories_by_id = {case.image_id: directories.get(case.path, ()) for case in dataset}
    index = ImageIndex(directories_by_id, directories_by_id)
    metadata_options = replace(options, id_column=None) if label_paths else options
    label_tables = _read_table_files(label_paths, options, index)
    metadata_tables = _read_table_files(metadata_paths, metadata_options, index)
    label_tables = label_tables or _read_by_lesion(label_paths, metadata_tables, options)
    tables = label_tables + metadata_tables
    _require_named_columns(tables, options)

    table_rows = [(i, t.header, row) for t in tables for i, row in zip(t.ids, t.rows, strict=True)]
    dataset = _list_unused_files(replace(dataset, table_rows=table_rows), files, tables)
    dataset = _attach_groups(dataset, files, tables, options)
    if groups_only:
        return dataset

    level = _parse_level(options.label_column)
    if level is not None or not (label_tables or labels or options.label_column):
        dataset = label_by_directories(dataset, files, level)
        label_tables = []
    if not label_tables and not any(case.label for case in dataset):
        # Roboflow gives the same name to a list of mask colours, which names no image.
        if label_paths and not _ROBOFLOW_TABLE.fullmatch(label_paths[0].stem):
            raise _make_mismatch_error(label_paths[0], dataset, options)
        label_tables = [t for t in metadata_tables if options.label_column or _has_classes(t)]
    dataset = _attach_classes(dataset, label_tables, options)
    return _attach_splits(dataset, tables, label_tables, options)


def label_by_directories(
    dataset: Dataset, files: Sequence[File], level: int | None = None
) -> Dataset:
    """Return ``dataset`` with its directories' names at ``level`` as the classes."""
    paths = _list_directory_paths(dataset, files)
    levels = find_class_levels(set(paths)) if level is None else dict.fromkeys(paths, level)
    names = [next(iter(path[levels.get(path, 0) :]), "") for path in paths]
    if not any(names):
        return dataset
    spellings = choose_spellings(names)
    pairs = zip(dataset, names, strict=True)
    cases = [replace(case, label=spellings[name] or None) for case, name in pairs]
    return replace(dataset, cases=cases, label_source="the folders' names")


def exclude_clinical_images(dataset: Dataset) -> Dataset:
    """Return ``dataset`` without images of a clinical ``image_type``, if any is dermoscopic."""
    image_types = {i: value.lower() for i, value in dataset.read_values("image_type").items()}
    if not any(image_types.get(case.image_id) == "dermoscopic" for case in dataset):
        return dataset
    clinical_ids = {i for i, value in image_types.items() if value.startswith("clinical")}
    excluded_files = dict(dataset.excluded_files)
    if paths := [case.path for case in dataset if case.image_id in clinical_ids]:
        excluded_files = {
            "clinical close-ups or overviews among dermoscopic images": paths
        } | excluded_files
    absent_ids = tuple(i for i in dataset.labels_without_images if i not in clinical_ids)
    is_dermoscopic = [case.image_id not in clinical_ids for case in dataset]
    dataset = dataset.subset(is_dermoscopic, "clinical photograph")
    return replace(dataset, excluded_files=excluded_files, labels_without_images=absent_ids)


def _read_table_files(
    paths: Iterable[Path], options: ColumnOptions, index: ImageIndex
) -> list[Table]:
    return [table for path in paths for table in read_tables(path, options, index)]


def _read_by_lesion(
    paths: Sequence[Path], metadata_tables: Sequence[Table], options: ColumnOptions
) -> list[Table]:
    """Read tables that have a row for each lesion, as MILK10k's, with a row for each image."""
    images_by_lesion = defaultdict(list)
    for table in metadata_tables if paths else ():
        for image_id, keys in zip(table.ids, read_groups(table, options), strict=True):
            for kind, _, lesion_id in (key.partition("=") for key in keys):
                if kind == "lesion_id":
                    images_by_lesion[lesion_id].append(image_id)
    tables = []
    for table in _read_table_files(
        paths if images_by_lesion else (), options, ImageIndex(images_by_lesion)
    ):
        image_ids = [images_by_lesion.get(lesion_id, [lesion_id]) for lesion_id in table.ids]
        indices = [index for index, ids in enumerate(image_ids) for _ in ids]
        tables.append(table.select_rows(indices, [each for ids in image_ids for each in ids]))
    return tables


def _require_named_columns(tables: Sequence[Table], options: ColumnOptions) -> None:
    """Raise InputError if ``options`` names a group or split column that no table has."""
    headings = sorted({repr(heading) for table in tables for heading in table.header})
    group_column = options.group_column if _parse_level(options.group_column) is None else None
    split_column = options.split_column if options.split_column != NO_SPLIT else None
    for option, name, alternative in (
        ("group_column", group_column, "folder 1"),
        ("split_column", split_column, NO_SPLIT),
    ):
        if name and not any(table.find_columns(name) for table in tables):
            choices = ", ".join([*headings, repr(alternative)])
            raise InputError(
                f"{format_option(option)} must be one of {choices}, got {name!r}. Or pass the "
                f"table that has it as {format_option('labels')}."
            )


def _make_mismatch_error(path: Path, dataset: Dataset, options: ColumnOptions) -> InputError:
    """Return the error for a table that names no image, with example ids from both sides."""
    table_ids = [each for table in read_tables(path, options) for each in table.ids[:3]]
    image_ids = [case.image_id for case in dataset.cases[:3]]
    contents = f"It has ids such as {table_ids}" if table_ids else "It has no rows of data"
    return InputError(
        f"{path} names none of the images, such as {image_ids}. {contents}. "
        f"{format_option('labels')} needs a column of file names, in UTF-8, with commas, "
        "semicolons or tabs between the cells."
    )


def _attach_groups(
    dataset: Dataset, files: Sequence[File], tables: Sequence[Table], options: ColumnOptions
) -> Dataset:
    groups: dict[str, set[str]] = defaultdict(set)
    for table in tables:
        for image_id, keys in zip(table.ids, read_groups(table, options), strict=True):
            if keys:
                groups[image_id].update(keys)
    if (level := _parse_level(options.group_column)) is not None:
        for case, path in zip(dataset, _list_directory_paths(dataset, files), strict=True):
            names = path[level : level + 1]
            groups[case.image_id].update(make_group_key("folder", name) for name in names)
    cases = [
        replace(case, groups=(*sorted(groups[case.image_id]), *case.groups))
        if case.image_id in groups
        else case
        for case in dataset
    ]
    return replace(dataset, cases=cases)


def _attach_classes(dataset: Dataset, tables: Sequence[Table], options: ColumnOptions) -> Dataset:
    if not tables:
        is_unused = {
            "id_column": options.id_column and not dataset.table_rows,
            "label_column": options.label_column and not dataset.label_source,
        }
        for option in filter(is_unused.get, is_unused):
            raise InputError(
                f"{format_option(option)} needs a table. Pass one as {format_option('labels')}."
            )
        return dataset
    readings, file_names, headings = [], defaultdict(set), set[str]()
    for table in tables:
        classes, columns = read_classes(table, options)
        readings.append((table, [" ".join(name.split()) for name in classes]))
        source = f"column{'s' * (len(columns) > 1)} {table.format_headings(columns)}"
        file_names[source].add(table.path.name)
        headings.update(table.header[column] for column in columns)
    labels = _merge_rows(readings)
    spellings = choose_spellings(labels.values())
    cases = [replace(case, label=spellings.get(labels.pop(case.image_id, ""))) for case in dataset]
    sources = (
        f"{source} of {format_list(sorted(names), 2)}" for source, names in file_names.items()
    )
    return replace(
        dataset,
        cases=cases,
        label_source="; ".join(sources),
        label_columns=tuple(sorted(headings)),
        labels_without_images=tuple(sorted(labels)),
    )


def _attach_splits(
    dataset: Dataset, tables: Sequence[Table], label_tables: Sequence[Table], options: ColumnOptions
) -> Dataset:
    """Set each split from a column, or else from a directory, or else from a label table's name."""
    readings = [(table, splits) for table in tables if (splits := read_splits(table, options))]
    column_splits = _merge_rows(readings)
    name_splits: dict[str, str] = {}
    for table in label_tables if options.split_column != NO_SPLIT else ():
        has_column = any(table is other for other, _ in readings)
        if not has_column and (split := parse_split(table.path.stem)):
            name_splits |= dict.fromkeys(table.ids, split)
    cases = []
    for case in dataset:
        split = column_splits.get(case.image_id) or case.split or name_splits.get(case.image_id)
        # A column may subdivide a directory, but it must be named to train on held-out images.
        if case.split == "test" != split and options.split_column is None:
            raise InputError(
                f"{case.path} is in a test directory, but a table gives it the split {split!r}. "
                f"Set {format_option('split_column')} to that column, or to {NO_SPLIT!r} to "
                "follow the directories."
            )
        cases.append(case if split == case.split else replace(case, split=split))
    return replace(dataset, cases=cases, table_splits=name_splits | column_splits)


def _merge_rows(readings: Sequence[tuple[Table, Sequence[str | None]]]) -> dict[str, str]:
    """Map each id to its value, given each table's values. Rows of one id must agree."""
    first_rows: dict[str, tuple[str, str, int]] = {}
    for table, values in readings:
        for image_id, value, row_number in zip(table.ids, values, table.row_numbers, strict=True):
            if not value:
                continue
            first, name, number = first_rows.setdefault(image_id, (value, table.name, row_number))
            if normalise_label(first) != normalise_label(value):
                raise InputError(
                    f"{image_id} is {first!r} in {name}, row {number}, but {value!r} in "
                    f"{table.name}, row {row_number}. Keep one of them."
                )
    return {image_id: row[0] for image_id, row in first_rows.items()}


def _list_unused_files(dataset: Dataset, files: Sequence[File], tables: Sequence[Table]) -> Dataset:
    used_paths = {table.path.resolve() for table in tables}
    paths = (file.path for file in files if file.path.suffix.lower() not in IMAGE_SUFFIXES)
    if unused_paths := [path for path in paths if path.resolve() not in used_paths]:
        reason = "neither images nor tables in use"
        return replace(dataset, excluded_files={**dataset.excluded_files, reason: unused_paths})
    return dataset


def _has_classes(table: Table) -> bool:
    return any(any(table.read_values(column)) for column in table.match_columns(LABEL_HEADING))


def _parse_level(option: str | None) -> int | None:
    """Return the directory level, from 0, of an ``option`` such as ``"folder 2"``."""
    match = _DIRECTORY_LEVEL.fullmatch(option or "")
    return int(match[1]) - 1 if match else None


def _list_directory_paths(dataset: Dataset, files: Sequence[File]) -> list[tuple[str, ...]]:
    directories = dict(files)
    return [select_named_directories(directories.get(case.path, ())) for case in dataset]
