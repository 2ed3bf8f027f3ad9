"""The labelled data behind `--data`. Nothing here decodes a picture, so cached builds stay quick."""

from npuflow.datasets.read import dataset_files, read_dataset
from npuflow.datasets.records import Box, Dataset, Example, ModelClasses

__all__ = ["Box", "Dataset", "Example", "ModelClasses", "dataset_files", "read_dataset"]
