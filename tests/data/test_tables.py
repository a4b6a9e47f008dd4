import zipfile

import openpyxl
import pytest

from skinnb.data.folders import open_dataset
from skinnb.errors import InputError

CLEAN = "image_id,label\na,nævus\nb.1,mélanome\n007,nævus\n"
LABELS = {"007": "nævus", "a": "nævus", "b.1": "mélanome"}


@pytest.fixture
def open_table(create_files):
    """Open three images with a table, given as text, bytes or a workbook."""
    root = create_files("a.jpg", "b.1.PNG", "007.jpg")

    def open_with_table(table, **options):
        path = root / ("t.xlsx" if isinstance(table, openpyxl.Workbook) else "t.csv")
        if isinstance(table, openpyxl.Workbook):
            table.save(path)
        else:
            path.write_bytes(table.encode() if isinstance(table, str) else table)
        return open_dataset(root, labels=path, **options)

    return open_with_table


def get_labels(dataset):
    return {case.image_id: case.label for case in dataset}


def build_workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r").encode("utf-8-sig"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Our study, 2024\nName:,moles\n,\n" + CLEAN.replace("\n", "\n,\n\n") + "Total,3\n",
        CLEAN.replace("image_id,label", "Image ID , LABEL").replace("a,", " A\u200b , "),
        CLEAN.replace("é", "e\u0301").replace("007,næ", "7.0,Næ"),
        CLEAN.replace("a,nævus", "a,nævus."),
        CLEAN.replace("image_id,label", "Bild,Befund"),
        CLEAN.encode().replace(b"\n", ",Москва\n".encode("cp1251")),  # in an unused column
        CLEAN.removeprefix("image_id,label\n"),
        ",age,file,dx\n7,7,C:\\x\\a.JPG,nævus\n8,7,x/b.1.png,mélanome\n9,7,7.jpg,nævus\n",
        "id,nævus,mélanome,age\na,1,0,50\nb.1,0.0,1.00E+00,60\n007,TRUE,FALSE,70\n",
        build_workbook(
            ["Title"], [], ["id", "class"], ["a", "nævus"], ["b.1", "mélanome"], [7, "nævus"]
        ),
    ],
)
def test_file_variants_give_the_same_labels(open_table, table):
    dataset = open_table(table)
    assert get_labels(dataset) == LABELS
    assert dataset.labels_without_images == ()


def test_missing_labels_and_missing_images(open_table):
    dataset = open_table("Bild,Befund\ngone.jpg,rare\na,x\nb.1,N/A\n007,#REF!\n")
    assert get_labels(dataset) == {"007": None, "a": "x", "b.1": None}
    assert dataset.labels_without_images == ("gone.jpg",)


def test_groups_and_splits(open_table):
    dataset = open_table(
        "image,Lesion ID,patient_id,split,dx\na,L1,5.0,train,x\nb.1,,5,val,y\n007,NA,-1,,x\n"
    )
    assert [(case.groups, case.split) for case in dataset] == [
        ((), None),
        (("lesion_id=L1", "patient_id=5"), "training"),
        (("patient_id=5",), "validation"),
    ]


def test_merged_cells_and_other_sheets(open_table):
    book = build_workbook(["image", "patient", "label"], ["a", "P", 1], ["b.1", None, 0])
    book.active.merge_cells("B2:B3")
    book.create_sheet("Notes", 0).append(["Read me", "first"])
    assert [(case.label, case.groups) for case in open_table(book)][1:] == [
        ("1", ("patient_id=P",)),
        ("0", ("patient_id=P",)),
    ]


def test_opendocument_workbook_with_merged_cells(create_files):
    root = create_files("a.jpg", "b.jpg", "c.jpg")

    def format_cell(text, more=""):
        tag = "table:table-cell"
        return f'<{tag} office:value-type="string"{more}><text:p>{text}</text:p></{tag}>'

    margin = '<table:table-cell table:number-columns-repeated="2"/>'
    rows = [
        format_cell("image") + format_cell("patient") + format_cell("label"),
        format_cell("a") + format_cell("P", ' table:number-rows-spanned="2"') + format_cell("x"),
        format_cell("b") + "<table:covered-table-cell/>" + format_cell("y"),
        format_cell("c") + "<table:table-cell/>" + format_cell("y"),
    ]
    content = f'<table:table-row table:number-rows-repeated="3">{margin}</table:table-row>'
    content += "".join(f"<table:table-row>{margin}{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(root / "labels.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="S">{content}</table:table>')
    assert [(case.label, case.groups) for case in open_dataset(root)] == [
        ("x", ("patient_id=P",)),
        ("y", ("patient_id=P",)),
        ("y", ()),
    ]


def test_ph2_workbook(open_table):
    book = build_workbook(
        [None, None, "Key", 0, "none"],
        [None, None, "Clinical Diagnosis"],
        [
            "Image Name",
            "Histological Diagnosis",
            "Common Nevus",
            "Atypical Nevus",
            "Melanoma",
            "Red",
        ],
        ["007", None, "X", None, None, "X"],
        ["a", "Some", None, "X"],
        ["b.1", None, None, None, "X", "X"],
    )
    assert open_table(book).labels.tolist() == ["common_nevus", "atypical_nevus", "melanoma"]


@pytest.mark.parametrize(
    "name, text, labels",
    [
        (
            "ISBI2016_ISIC_Part3_Training_GroundTruth.csv",
            "ISIC_0000000,benign\nISIC_0000001,benign\nISIC_0000002,malignant\n",
            ["benign", "malignant"],
        ),
        (
            "ISBI2016_ISIC_Part3_Test_GroundTruth.csv",
            "ISIC_0000001,0.0\nISIC_0000002,1.0\n",
            ["benign", "malignant"],
        ),
        (
            "ISIC_2019_Test_GroundTruth.csv",
            "image,MEL,NV,BKL,UNK,score_weight\nISIC_0000001,0,1,0,0,1\nISIC_0000002,1,0,0,0,1\n",
            ["NV", "MEL"],
        ),
        (
            "ISIC_2020_Training_GroundTruth_v2.csv",
            "image_name,diagnosis,benign_malignant,target\n"
            "ISIC_0000001,unknown,benign,0\nISIC_0000002,melanoma,malignant,1\n",
            ["benign", "malignant"],
        ),
        (
            "HAM10000_metadata",
            "lesion_id,image_id,dx,dx_type\n,ISIC_0000001,nv,x\n,ISIC_0000002,mel,x\n",
            ["nv", "mel"],
        ),
    ],
)
def test_publishers_tables_are_found_and_joined(create_files, name, text, labels):
    root = create_files("images/ISIC_0000001.jpg", "images/ISIC_0000002.jpg", "unrelated.xlsx")
    (root / name).write_text(text)
    (root / "ISIC_2019_Training_Metadata.csv").write_text("image,lesion_id\nISIC_0000002,L\n")
    dataset = open_dataset(root)
    assert dataset.labels.tolist() == labels
    assert [case.groups for case in dataset] == [(), ("lesion_id=L",)]


@pytest.mark.parametrize(
    "table, options",
    [
        ("img_id,diagnostic,male,female\na,bcc,1,0\nb.1,mel,0,1\n", {}),
        ("image_id,melanoma,seborrheic_keratosis,diagnosis\na,0,0,bcc\nb.1,1,0,mel\n", {}),
        ("image,mel,nv,bkl,diagnosis\na,0,0,0,bcc\nb.1,1,0,0,mel\n", {}),
        ("image,bcc,mel,site\na,1,0,arm\nb.1,0,1,leg\n", {}),
        ("image,bcc,mel,itch\na,1,0,1\nb.1,0,1,0\n", {"label_column": "bcc, mel"}),
    ],
)
def test_yes_or_no_columns_beside_others(open_table, table, options):
    assert open_table(table, **options).labels.tolist() == ["", "bcc", "mel"]


def test_file_names_outrank_row_numbers(create_files):
    root = create_files("1.jpg", "2.jpg", "3.jpg")
    (root / "labels.csv").write_text("id,derm,label\n1,3.jpg,mel\n2,1.jpg,nv\n3,2.jpg,bcc\n")
    assert get_labels(open_dataset(root)) == {"1": "nv", "2": "bcc", "3": "mel"}


@pytest.mark.parametrize("heading", ["Patient No", "Patient #", "subject_id", "PatientID", "MRN"])
def test_headings_of_patients(open_table, heading):
    assert open_table(f"image,{heading},befund\na,P,x\n")[1].groups == ("patient_id=P",)


def test_lesions_numbered_within_each_patient_do_not_join_patients(open_table):
    _, a, b = open_table("image,patient,Lesion No,label\na,P,1,x\nb.1,Q,1,y\n")
    assert a.groups and set(a.groups).isdisjoint(b.groups)


def test_group_column(open_table):
    table = "image,family,befund\na,F,x\nb.1,F,y\n007,,y\n"
    dataset = open_table(table, group_column="Family")
    assert [case.groups for case in dataset] == [(), ("family=F",), ("family=F",)]
    with pytest.raises(InputError, match="`group_column`.*'befund'.*'kin'"):
        open_table(table, group_column="kin", label_column="befund")


@pytest.mark.parametrize("name", ["metadata.csv", "train-metadata.csv"])
def test_metadata_gives_groups_and_is_the_last_source_of_classes(create_files, name):
    root = create_files("images/ISIC_1.jpg", "images/ISIC_2.jpg")
    (root / name).write_text("isic_id,target,patient_id,age\nISIC_1,0,P,5\nISIC_2,1,P,6\n")
    assert open_dataset(root).labels.tolist() == ["0", "1"]
    (root / "ISIC_2024_Training_GroundTruth.csv").write_text("isic_id,dx\nISIC_1,x\nISIC_2,y\n")
    assert [(case.label, case.groups) for case in open_dataset(root)] == [
        ("x", ("patient_id=P",)),
        ("y", ("patient_id=P",)),
    ]


def test_classes_by_lesion_and_two_kinds_of_image(create_files):
    root = create_files("in/ISIC_1.jpg", "in/ISIC_2.jpg", "in/ISIC_3.jpg", "notes.pdf")
    (root / "MILK10k_Training_GroundTruth.csv").write_text(
        "lesion_id,MEL,NV,BKL,SCCKA\nIL_1,0.0,0.0,0.0,1.0\nIL_2,1.0,0.0,0.0,0.0\nIL_3,0,1,0,0\n"
    )
    (root / "MILK10k_Training_Metadata.csv").write_text(
        "lesion_id,image_type,isic_id\nIL_2,dermoscopic,ISIC_1\nIL_2,clinical: close-up,ISIC_2\n"
        "IL_1,dermoscopic,ISIC_3\n"
    )
    dataset = open_dataset(root)
    assert get_labels(dataset) == {"ISIC_1": "MEL", "ISIC_3": "SCCKA"}
    assert dataset.summary().splitlines()[-2:] == [
        "Set aside, clinical close-ups or overviews among dermoscopic images: ISIC_2.jpg",
        "Set aside, neither images nor tables in use: notes.pdf",
    ]


def test_roboflow_export(create_files):
    root = create_files("train/a_jpg.rf.01.jpg", "train/a_jpg.rf.02.jpg", "valid/b_png.rf.03.jpg")
    header = "filename, flat, raised\n"
    (root / "train/_classes.csv").write_text(
        f"{header}a_jpg.rf.01.jpg, 0, 1\na_jpg.rf.02.jpg, 0, 1\n"
    )
    (root / "valid/_classes.csv").write_text(f"{header}b_png.rf.03.jpg, 1, 0\n")
    assert [(case.label, case.split, case.groups) for case in open_dataset(root)] == [
        ("raised", "training", ("source_image=a_jpg",)),
        ("raised", "training", ("source_image=a_jpg",)),
        ("flat", "validation", ("source_image=b_png",)),
    ]


@pytest.mark.parametrize(
    "table",
    [
        "file,label\nleft/1.jpg,x\nright/1.jpg,y\nleft/2.jpg,gone\nright/2.jpg,z\n",
        "file,label\nC:\\all\\left\\1.JPG,x\n./right/1,y\n2.jpg,z\n",
        "file,side,label\n1.jpg,Left,x\n1.jpg,Right,y\n2.jpg,Right,z\n",
    ],
)
def test_rows_find_images_that_share_a_name(create_files, table):
    root = create_files("left/1.jpg", "right/1.jpg", "right/2.jpg")
    (root / "labels.csv").write_text(table)
    assert get_labels(open_dataset(root)) == {"left/1": "x", "right/1": "y", "2": "z"}


def test_ambiguous_image_id_raises(create_files):
    root = create_files("train/1.jpg", "test/1.jpg")
    (root / "train/labels.csv").write_text("file,label\n1.jpg,x\n")
    assert get_labels(open_dataset(root)) == {"train/1": "x", "test/1": None}
    (root / "train/labels.csv").rename(root / "labels.csv")
    with pytest.raises(InputError, match="could be the image 'test/1' or 'train/1'"):
        open_dataset(root)


def test_options_settle_ambiguity(open_table):
    table = "before,after,diagnosis,label\na,b.1,x,p\n"
    with pytest.raises(InputError, match="`id_column`.*'before', 'after'"):
        open_table(table)
    with pytest.raises(InputError, match="`label_column`.*'diagnosis', 'label'"):
        open_table(table, id_column="after")
    with pytest.raises(InputError, match="'dx'.*`label_column`"):
        open_table(table, id_column="after", label_column="dx")
    assert get_labels(open_table(table, id_column="After", label_column="label"))["b.1"] == "p"


@pytest.mark.parametrize(
    "table, message",
    [
        ("", "the file is empty"),
        ("image,label\nz,x\n", "'007'.*'z'.*`labels`"),
        ("image,age,label\nz,7,x\n", "`id_column`.*'image', 'age'"),
        ("image,befund,male,female\na,x,1,0\nb.1,y,0,1\n", "`label_column`.*'befund', 'male'"),
        ("image,befund,left,right\na,x,1,0\nb.1,y,0,1\n", "`label_column`.*'befund', 'left'"),
        ("id,derm,label\n7,a,x\n", "`id_column`.*'id', 'derm'"),
        ("image,age\na,50\n", "`label_column`"),
        ("image,melanoma,seborrheic_keratosis,other\na,0,0,bcc\n", "`label_column`"),
        ("image_id,derm,label\na,007.jpg,x\n", "`id_column`.*'image_id', 'derm'"),
        ("image,label\na,невус\n".encode("cp1251"), "row 2.*UTF-8"),
        (CLEAN.encode("cp1252"), "row 2.*UTF-8"),
        ("image,label\na,痣\n".encode("gbk"), "CSV UTF-8"),
        ("image,label\na,母斑\n".encode("shift_jis"), "CSV UTF-8"),
        ("image,label\na,łagodny\n".encode("cp1250"), "CSV UTF-8"),
        ("image,label\na,黑色素瘤\n".encode("gbk"), "row 2.*UTF-8"),
        ("image,label,age\na,,50\n", "has ids but no classes"),
        ("image,label\na,x\na.jpg,y\n", "a is 'x' in .*row 2, but 'y' in .*row 3"),
        ("image,label\na,x, y\nb.1,x\n", "row 2 has more cells than the header"),
        ('image,label\na,"x\nb.1,y\n', "quotation mark is unmatched"),
        ("image,melanoma,seborrheic_keratosis\na,1,1\n", "row 2: expected a 1 or X"),
        ("image,melanoma,seborrheic_keratosis\na,0,0\nb.1,0.7,0\n", "row 3: expected a 1 or X"),
    ],
)
def test_invalid_or_ambiguous_table_raises(open_table, table, message):
    with pytest.raises(InputError, match=message):
        open_table(table)


def get_splits(dataset):
    return {case.image_id: case.split for case in dataset if case.split}


@pytest.mark.parametrize(
    "table",
    [
        "image,label,partition\na,1,train\nb.1,0,TEST\n007,1,val\n",
        "image,Gruppe,Befund\na,Training set,1\nb.1,test.,0\n007,validation,1\n",
        "TRAIN,gone.png,4\nTRAIN,a.png,1\nTEST,b.1.png,0\nVALIDATION,007.png,1\n",  # MedMNIST
    ],
)
def test_split_column_is_recognised_by_its_values(open_table, table):
    dataset = open_table(table)
    assert get_splits(dataset) == {"a": "training", "b.1": "test", "007": "validation"}
    assert get_labels(dataset) == {"a": "1", "b.1": "0", "007": "1"}


@pytest.mark.parametrize(
    "table",
    [
        "image,label,first,second\na,x,train,test\nb.1,y,test,train\n",
        "image,label,set\na,x,train\nb.1,y,holdout\n",
        "image,label,split\na,x,0\nb.1,y,1\n",
        "image,label,data_split\na,x,0\nb.1,y,1\n",
        "image,label,usage\na,x,dev\nb.1,y,holdout\n",
        "image,label,set\na,x,not_test\nb.1,y,test\n",
        "image,label,test\na,x,False\nb.1,y,True\n",
    ],
)
def test_ambiguous_splits_raise_unless_disabled(open_table, table):
    with pytest.raises(InputError, match="`split_column`"):
        open_table(table)
    assert get_splits(open_table(table, split_column="none")) == {}


@pytest.mark.parametrize(
    "heading, first, second, split_column, expected",
    [
        ("cohort", "internal_train", "external_test", None, "test"),
        ("set", "train_1", "test_1", None, "test"),
        ("in_test_set", "no", "yes", None, "test"),
        ("is_test", "0", "1", "is_test", "test"),
        ("is_train", "True", "False", None, "test"),
        ("is_valid", "False", "True", None, "validation"),
        ("is_train,is_valid", "1,0", "0,1", None, "validation"),
        ("test", "False", "True", "test", "test"),
    ],
)
def test_qualified_and_boolean_splits(open_table, heading, first, second, split_column, expected):
    table = f"image,label,{heading}\na,x,{first}\nb.1,y,{second}\n"
    dataset = open_table(table, split_column=split_column)
    assert get_splits(dataset) == {"a": "training", "b.1": expected}


def test_columns_about_clinical_tests_are_not_splits(open_table):
    table = "image,label,genetic_test,test_date,note\na,x,yes,2024,patch test\nb.1,y,no,2025,\n"
    assert get_splits(open_table(table)) == {}


@pytest.mark.parametrize(
    "cell",
    ["/data/local-files/?d=imgs/a%200.png", "/data/upload/1/1a2b3c4d-a_0.png", "1a2b3c4d-a_0.png"],
)
def test_label_studio_encodings_of_a_file_name(create_files, cell):
    root = create_files("a 0.png", "b.png")
    (root / "labels.csv").write_text(f"image,choice\n{cell},x\n20240101-b.png,y\n")
    assert get_labels(open_dataset(root)) == {"a 0": "x", "b": None}


def test_split_column_selects_one_of_several(open_table):
    table = "image,label,first,second\na,x,train,test\nb.1,y,test,train\n"
    assert get_splits(open_table(table, split_column="Second")) == {"a": "test", "b.1": "training"}
    with pytest.raises(InputError, match="`split_column`.*'third'"):
        open_table(table, split_column="third")


def test_metadata_subdivides_a_training_directory_but_not_a_test_directory(create_files):
    root = create_files("train/x/a.jpg", "train/y/b.jpg", "test/y/c.jpg")
    (root / "metadata.csv").write_text("image,subset\na,train\nb,test\n")
    assert get_splits(open_dataset(root)) == {"a": "training", "b": "test", "c": "test"}
    (root / "metadata.csv").write_text("image,subset\nc,train\n")
    with pytest.raises(InputError, match="`split_column`"):
        open_dataset(root)
    assert get_splits(open_dataset(root, split_column="subset"))["c"] == "training"


def test_image_in_two_splits_raises(open_table):
    with pytest.raises(InputError, match="'training'.*row 2.*'test'.*row 3"):
        open_table("image,label,split\na,x,train\na,x,test\n")


def test_label_studio_export(open_table):
    dataset = open_table(
        "annotation_id,annotator,choice,id,image,lead_time\n"
        "1,1,x,7,/data/upload/1/1a2b3c4d-a.jpg,2.5\n"
        "2,1,y,8,/data/upload/1/00ff00ff-007.jpg,1.5\n"
        "3,1,z,9,/data/local-files/?d=b.1.PNG,3.5\n"
    )
    assert get_labels(dataset) == {"a": "x", "007": "y", "b.1": "z"}


@pytest.mark.parametrize("classes", [("BRAF+", "BRAF-"), ("<1mm", ">1mm"), ("-1", "1"), ("+", "-")])
def test_classes_that_differ_only_in_punctuation_stay_distinct(open_table, classes):
    dataset = open_table("image,label\na,{}\nb.1,{}\n".format(*classes))
    assert dataset.labels.tolist() == ["", *classes]


def test_groups_are_read_where_the_classes_are_ambiguous(open_table):
    table = "image,patient,dx,label\na,P,x,y\n"
    with pytest.raises(InputError, match="`label_column`"):
        open_table(table)
    case = open_table(table, require_labels=False)[1]
    assert (case.label, case.groups) == (None, ("patient_id=P",))
