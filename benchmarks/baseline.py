"""Paper A's features as a user would write them with the usual libraries."""

import numpy as np
import pywt
from arch import arch_model
from PIL import Image
from scipy import ndimage, stats
from skimage.color import rgb2lab
from skimage.feature import local_binary_pattern
from sklearn.cluster import KMeans


def garch(series):
    standardised = (series - series.mean()) / series.std()
    return arch_model(standardised, mean="Zero").fit(disp="off", show_warning=False).params


def lbp(plane):
    return local_binary_pattern(plane, 8, 1)


def features(image):
    lab = rgb2lab(ndimage.uniform_filter(image, (21, 21, 1)))
    labels = KMeans(3, n_init=1, random_state=0).fit_predict(lab[..., 1:].reshape(-1, 2))
    darkest = np.argmin([lab[..., 0].ravel()[labels == k].mean() for k in range(3)])
    pixels = image.reshape(-1, 3)[labels == darkest].astype(float)
    found = [pixels.mean(axis=0), pixels.std(axis=0), stats.skew(pixels), stats.kurtosis(pixels)]
    for plane in np.moveaxis(image, 2, 0):
        found.append(np.bincount(lbp(plane).astype(int).ravel(), minlength=256))
    for level in pywt.wavedec2(image @ [0.299, 0.587, 0.114], "db4", level=3)[1:]:
        found += [garch(band.ravel()) for band in level]
    return np.concatenate(found)


def features_of_file(path):
    return features(np.asarray(Image.open(path).convert("RGB")))
