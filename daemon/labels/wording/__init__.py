"""Reading a steatosis grade from a radiologist's report.

A grade is taken only from a clause whose every word is known. Unfamiliar wording therefore ends in a review.
"""

from liverd.daemon.labels.wording.phrases import Phrases, load_phrases
from liverd.daemon.labels.wording.reading import Reading, read_report

__all__ = ["Phrases", "Reading", "load_phrases", "read_report"]
