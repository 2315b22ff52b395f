"""The dataset of a study (6.1 to 6.5), built stage by stage and kept in the store."""

from event_panel.dataset.dataset import Dataset
from event_panel.dataset.inputs import Inputs, input_paths, read_inputs
from event_panel.dataset.tables import DATASET_TABLES, dataset_table

__all__ = ["DATASET_TABLES", "Dataset", "Inputs", "dataset_table", "input_paths", "read_inputs"]
