import numpy as np
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from skinnb.classifiers import Cascade, logistic_regression, paper_a_pipeline


@parametrize_with_checks([Cascade(logistic_regression())])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_stage_2_sees_only_the_positives_of_stage_1():
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    y = ["normal", "normal", "benign", "malignant"]
    cascade = Cascade(DecisionTreeClassifier(), order=["normal", "benign", "malignant"]).fit(X, y)
    assert cascade.predict(X).tolist() == y
    assert cascade.stages_[1].predict([[0, 1]]) == 1
    assert cascade.stages_[1].tree_.n_node_samples[0] == 2


def test_dictionary_acts_on_each_drlbp_channel_alone(rng):
    names = ["moments_red_mean", "drlbp_red_0", "drlbp_red_1", "drlbp_blue_0", "drlbp_blue_1"]
    X = rng.uniform(0.99, 1, (8, 5)) * [0.001, 0.95, 0.05, 0.02, 0.98]
    pipeline = paper_a_pipeline(names, dictionary=0.9).fit(X, np.arange(8) % 2)
    assert pipeline[0].get_support().tolist() == [True, True, False, False, True]
