from .eeg import fit_mne as fit_mne
from .eeg import to_mne as to_mne
from .estimator import ICA as ICA
