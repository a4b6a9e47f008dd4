from . import (
    augmentation as augmentation,
    drlbp as drlbp,
    garch as garch,
    kmeans as kmeans,
    metrics as metrics,
    mlp as mlp,
    models as models,
    moments as moments,
    preprocessing as preprocessing,
    replication as replication,
    report as report,
    segmentation as segmentation,
    selection as selection,
    thresholding as thresholding,
    wavelets as wavelets,
)
from .classifiers import (
    Cascade as Cascade,
    logistic_regression as logistic_regression,
    paper_a_pipeline as paper_a_pipeline,
)
from .data import synthetic as synthetic
from .data.dataset import Case as Case, Dataset as Dataset
from .data.folders import (
    open_dataset as open_dataset,
    open_images as open_images,
    open_isic2017 as open_isic2017,
    open_ph2 as open_ph2,
)
from .data.folds import assign_folds as assign_folds
from .data.images import read_image as read_image, read_mask as read_mask
from .errors import InputError as InputError
from .evaluation.arithmetic import check_figures as check_figures
from .evaluation.claims import Claim as Claim
from .evaluation.comparison import compare as compare
from .evaluation.cross_validation import cross_validate as cross_validate
from .evaluation.leakage import review as review
from .evaluation.learning_curves import compute_learning_curve as compute_learning_curve
from .evaluation.mask_scoring import MaskStudy as MaskStudy, score_masks as score_masks
from .evaluation.scoring import score as score
from .evaluation.study import Study as Study
from .evaluation.study_claims import check_claims as check_claims
from .features import FeatureOptions as FeatureOptions, extract as extract
from .metrics import Predictions as Predictions
from .mlp import DeepMLP as DeepMLP
from .models.extraction import (
    FeatureTable as FeatureTable,
    extract_embeddings as extract_embeddings,
    feature_table as feature_table,
)
from .models.fitting import fit as fit
from .models.methods import Method as Method
from .models.model import Model as Model, load_model as load_model
from .models.prediction import explain as explain, predict as predict
from .models.segmenters import segment as segment
from .models.table_features import MetadataFeatures as MetadataFeatures
from .recipe import Recipe as Recipe
from .replication.ledger import recorded as recorded, recorded_seeds as recorded_seeds
from .report.writing import write_report as write_report
from .selection import DominantPatterns as DominantPatterns, TTestSelector as TTestSelector

__version__: str
