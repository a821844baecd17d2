"""Working on stored studies, outside the daemon."""

from liverd.daemon.offline.cohort import Cohort, folder_cohort

__all__ = ["Cohort", "folder_cohort"]
