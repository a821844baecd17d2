"""What every worker needs. Workers that fork after it share its memory, and a lost one is back at once."""

import gc
import importlib
import warnings

gc.disable()
# Libraries warn of their own deprecations on import. A worker sets up its logs later.
warnings.simplefilter("ignore", FutureWarning)
for module in (
    "liverd.daemon.tasks.analysis",
    "liverd.daemon.tasks.conclusion",
    "liverd.daemon.formats.dicom.decoding",
    "liverd.models.ultrasound.cleaning",
    "liverd.models.ultrasound.anatomy.label_reader",
    "liverd.models.ultrasound.features.extraction",
    "liverd.models.ultrasound.grading.grader",
    "liverd.models.ultrasound.inference.compiled",
    "liverd.dicom_sr.reports",
):
    importlib.import_module(module)
# highdicom reads this 22 MB table for its first report.
importlib.import_module("highdicom._standard_utils").get_module_attribute_map()
# Collecting these objects would write to their pages, and so copy them into every worker.
gc.freeze()
# A report is thousands of small objects, of which few are garbage before it is written.
gc.set_threshold(50_000)
gc.enable()
