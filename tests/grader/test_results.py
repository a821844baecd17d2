import numpy as np

from liverd.models.ultrasound.results import grade_of_fat_percent


def test_grades_follow_the_histological_bounds_for_any_kind_of_number():
    percents = [0, 4.9, 5, 33, 33.1, 66, 70]
    for numbers in (percents, np.array(percents)):
        assert [grade_of_fat_percent(number) for number in numbers] == [0, 0, 1, 1, 2, 2, 3]
