"""A label from numeric features: P(label) x P(features | label), with parameters integrated out."""

from streamer.families.classifier.family import Classifier, ClassifierSettings

__all__ = ["Classifier", "ClassifierSettings"]
